"""How long documents and labels are kept: by the join, and in the examples log."""

from typing import Annotated

from msgspec import Meta

from stream_cls.settings.section import Section

Days = Annotated[float, Meta(gt=0, le=36_500)]


class JoinSettings(Section, frozen=True):
    """How documents and labels wait for each other."""

    max_age_days: Annotated[
        Days | None,
        Meta(
            description="How long a document and its label wait for each other. Unset: 30.",
        ),
    ] = None
    max_mib: Annotated[
        float,
        Meta(
            gt=0,
            le=1e9,
            description="The disk space for remembered documents and waiting labels.",
        ),
    ] = 2048.0
    idle_events: Annotated[
        int,
        Meta(
            ge=1,
            le=10**15,
            description="A silent partition delays expiry until the others have brought this many events "
            "with an id and a time.",
        ),
    ] = 1_000_000

    @property
    def age_limit_days(self) -> float:
        return self.max_age_days or 30.0


class ExamplesSettings(Section, frozen=True):
    """The examples log, from which `undo`, `rebuild` and `erase` make the model again."""

    max_mib: Annotated[
        float,
        Meta(
            ge=0,
            le=1e9,
            description="The disk space for the log. 0 is off.",
        ),
    ] = 2048.0
    max_age_days: Annotated[
        Days | None,
        Meta(
            description="How long the log keeps a label. Unset: `join.max_age_days` if you set that, or "
            "else no limit."
        ),
    ] = None
    erase_within_seconds: Annotated[
        float,
        Meta(ge=0, description="How long the worker collects `erase` events before it carries them out."),
    ] = 3600.0


def examples_age_ms(examples: ExamplesSettings, join: JoinSettings) -> int | None:
    """Whoever has limited how long documents are remembered does not expect the log to keep them longer."""
    days = examples.max_age_days or join.max_age_days
    return max(round(days * 86_400_000), 1) if days else None
