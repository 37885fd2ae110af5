"""How probabilities become answers, and how answers are judged."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_cls.settings.input import FieldName
from stream_cls.settings.section import Section

Probability = Annotated[float, Meta(gt=0, le=1)]


class PredictionSettings(Section, frozen=True):
    """What a prediction says."""

    top: Annotated[int, Meta(ge=0, le=10_000, description="How many classes `probabilities` lists.")] = 3
    thresholds: Annotated[
        dict[str, Probability],
        Meta(description="For each label, the probability at which it is chosen."),
    ] = {}
    keep_fields: Annotated[
        tuple[FieldName, ...],
        Meta(description="Fields or columns of the event to copy into its prediction. `*` stands for all."),
    ] = ()
    format: Annotated[
        Literal["json", "avro"],
        Meta(description="How it is written to a topic. `avro` needs `registry.url`."),
    ] = "json"


class AbstainSettings(Section, frozen=True):
    """When to answer null."""

    min_confidence: Annotated[float, Meta(ge=0, le=1, description="Abstain below this confidence.")] = 0.0
    target_precision: Annotated[
        float,
        Meta(ge=0, lt=1, description="Abstain so that this share of the answers given is right. 0 is off."),
    ] = 0.0


class ReviewSettings(Section, frozen=True):
    """Which unlabelled documents go to the review queue, and to any `--review` sink."""

    share: Annotated[
        float, Meta(ge=0, le=1, description="Queue at most this share of unlabelled documents.")
    ] = 0.0
    random_share: Annotated[
        float,
        Meta(ge=0, le=1, description="The share of those that is drawn at random."),
    ] = 0.1
    max_mib: Annotated[
        float,
        Meta(gt=0, le=1024, description="The memory for the queue."),
    ] = 64.0


class QualitySettings(Section, frozen=True):
    """How quality is measured."""

    window: Annotated[
        int, Meta(ge=1, le=100_000, description="How many recent labels the quality figures cover.")
    ] = 1000
    confirm_after_seconds: Annotated[
        float,
        Meta(
            ge=0,
            le=3e9,
            description="Count an answer as right if it gets no label for this long. 0 is off.",
        ),
    ] = 0.0
