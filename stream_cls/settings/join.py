"""How documents and labels wait for each other."""

from typing import Annotated

from msgspec import Meta

from stream_cls.settings.section import Section


class JoinSettings(Section, frozen=True):
    """How documents and labels wait for each other."""

    max_age_days: Annotated[
        float,
        Meta(
            gt=0,
            le=36_500,
            description="How long a document waits for a label or correction, and a label for its document, "
            "measured on the events' own times.",
        ),
    ] = 30.0
    max_mib: Annotated[
        float,
        Meta(
            gt=0,
            le=1e9,
            description="The disk space for remembered documents and waiting labels, in MiB. "
            "Beyond it, the oldest are forgotten.",
        ),
    ] = 2048.0
    idle_events: Annotated[
        int,
        Meta(
            ge=1,
            le=10**15,
            description="A silent partition or file holds back expiry by age until the others have "
            "brought this many events with an id and a time.",
        ),
    ] = 1_000_000
