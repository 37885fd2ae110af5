"""How the log is written."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_cls.settings.section import Section


class LogSettings(Section, frozen=True):
    """How the log is written."""

    format: Annotated[
        Literal["text", "json"],
        Meta(description="`json` writes one object a line, with `time`, `level` and `message`."),
    ] = "text"
    level: Annotated[
        Literal["info", "warning", "error"], Meta(description="The least severe message that is written.")
    ] = "info"
