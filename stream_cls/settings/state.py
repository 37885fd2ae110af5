"""How state is stored."""

from typing import Annotated

from msgspec import Meta

from stream_cls.settings.section import Section


class StateSettings(Section, frozen=True):
    """How state is stored."""

    checkpoint_seconds: Annotated[
        float,
        Meta(gt=0, description="Time between checkpoints. A restart replays the events since the last."),
    ] = 30.0
    keep_models: Annotated[
        int,
        Meta(
            ge=0,
            description="How many models to keep for rollback, at widening intervals. Each is a checkpoint.",
        ),
    ] = 5
    keep_every_seconds: Annotated[
        float,
        Meta(ge=0, description="Least time between kept models. One is also kept at each clean stop."),
    ] = 3600.0
