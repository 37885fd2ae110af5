"""Which language model is asked about doubtful documents, and how often."""

from typing import Annotated, Any
from urllib.parse import urlsplit

from msgspec import Meta

from stream_cls.settings.section import Section

_USUAL_SHARE = 0.1
_OWN_OPTIONS = ("model", "messages", "stream")


class TeacherSettings(Section, frozen=True):
    """The language model that `run` asks about doubtful documents."""

    url: Annotated[
        str,
        Meta(description="The base of an OpenAI-compatible API, up to `/v1`. Unset: nothing is sent."),
    ] = ""
    model: Annotated[str, Meta(description="The model's name there.")] = ""
    key_from: Annotated[
        str,
        Meta(description="Where the API key is: `env:NAME` or `file:PATH`.", pattern="^$|^(env|file):."),
    ] = ""
    share: Annotated[
        Annotated[float, Meta(ge=0, le=1)] | None,
        Meta(
            description="Ask about at most this share of unlabelled documents, the most doubtful ones. "
            "Unset: 0.1, or 1 with `below_confidence`."
        ),
    ] = None
    below_confidence: Annotated[
        float,
        Meta(ge=0, le=1, description="Ask only where the model's own confidence is below this. 0 is off."),
    ] = 0.0
    calls_per_hour: Annotated[
        int,
        Meta(
            ge=1, le=10**9, description="The most calls in any hour, through restarts and in a whole group."
        ),
    ] = 10_000
    instructions: Annotated[
        str, Meta(description="Added to the prompt: what the documents are, and how to choose a class.")
    ] = ""
    examples: Annotated[
        int, Meta(ge=0, le=100, description="How many documents that people labelled are shown in a prompt.")
    ] = 6
    max_characters: Annotated[int, Meta(ge=1, description="A longer document is not sent.")] = 20_000
    options: Annotated[
        dict[str, Any],
        Meta(
            description="More members of each request, such as `max_tokens`. `temperature` is 0 unless set."
        ),
    ] = {}
    concurrency: Annotated[
        int, Meta(ge=1, le=256, description="How many calls one worker makes at a time.")
    ] = 8
    timeout_seconds: Annotated[
        float, Meta(gt=0, le=600, description="How long a call may take before the model answers alone.")
    ] = 30.0
    ca_file: Annotated[str, Meta(description="PEM certificates to trust, in place of the system's.")] = ""
    proxy: Annotated[
        str, Meta(description="An HTTP proxy to go through. Those of the environment are not used.")
    ] = ""

    def __post_init__(self) -> None:
        for name, address in ("url", self.url), ("proxy", self.proxy):
            if address:
                _check_address(name, address)
        if self.url and not self.model:
            raise ValueError("the url needs teacher.model")
        if urlsplit(self.url).path.rstrip("/").endswith("/chat/completions"):
            raise ValueError("the url must end before /chat/completions")
        if taken := [name for name in _OWN_OPTIONS if name in self.options]:
            raise ValueError(f"options cannot set {taken[0]}")

    @property
    def most_share(self) -> float:
        if self.share is not None:
            return self.share
        return 1.0 if self.below_confidence else _USUAL_SHARE


def _check_address(name: str, address: str) -> None:
    parts = urlsplit(address)
    if "@" in parts.netloc:
        raise ValueError(f"the {name} cannot hold a password; an API key goes in teacher.key_from")
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(f"the {name} must begin with http://HOST or https://HOST")
