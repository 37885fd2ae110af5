"""The sentence encoder that `features.encoder` names."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_cls.settings.section import Section

Pooling = Literal["mean", "first", "last", "max"]


class EncoderSettings(Section, frozen=True):
    """The sentence encoder that `features.encoder` names."""

    revision: Annotated[
        str,
        Meta(description="The branch, tag or commit to fetch. Unset: the stored commit, or else the newest."),
    ] = ""
    file: Annotated[
        str,
        Meta(
            description="The ONNX file within the model. "
            "Unset: `model_quantized.onnx` or else `model.onnx`, in `onnx/` or at the top."
        ),
    ] = ""
    pooling: Annotated[
        Pooling | None,
        Meta(description="How tokens become one vector. Unset: as the model says, or else the mean."),
    ] = None
    max_tokens: Annotated[
        Annotated[int, Meta(ge=8)] | None,
        Meta(
            description="Read at most this many tokens, if that is less than the model's own limit. "
            "Unset: 512, or more if the stored model learned with more."
        ),
    ] = None
    prefix: Annotated[
        str, Meta(description="Put before each text, for a model that expects it, such as E5's `query: `.")
    ] = ""
    threads: Annotated[int, Meta(ge=1, le=256, description="The threads that encode one document.")] = 1
    budget: Annotated[
        float,
        Meta(
            gt=0,
            le=1,
            description="Encode at most this share of documents: those that the words leave most in doubt.",
        ),
    ] = 1.0
    descriptions: Annotated[
        dict[str, Annotated[str, Meta(pattern=r"\S")]],
        Meta(description="By label, a line that describes the class, to answer from before it has labels."),
    ] = {}
