"""How the workers of a group work together."""

from typing import Annotated

from msgspec import Meta

from stream_cls.settings.section import Section


class GroupSettings(Section, frozen=True):
    """How the workers of a group work together."""

    checkpoints: Annotated[
        str,
        Meta(
            description="A folder that all workers reach, as a path or an fsspec URL such as "
            "`s3://bucket/models`. A new worker starts from the checkpoint there, and not from the "
            "beginning of the examples topic."
        ),
    ] = ""
    checkpoint_seconds: Annotated[
        float, Meta(ge=0, description="Least time between two checkpoints put in `group.checkpoints`.")
    ] = 300.0
    initial_state: Annotated[
        str,
        Meta(
            description="A single worker's state directory. A new group starts with its model, and at "
            "its place in the input."
        ),
    ] = ""
    session_seconds: Annotated[
        float,
        Meta(
            ge=1,
            le=300,
            description="How long a worker may be silent before its partitions go to the others. "
            "Brokers usually accept no less than 6.",
        ),
    ] = 10.0
    replication_factor: Annotated[
        int, Meta(ge=0, description="Of the topics that the group creates. 0 takes the inputs' highest.")
    ] = 0
