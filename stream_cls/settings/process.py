"""The settings of a process, which bear on no result. Those for Kafka's clients have a file of their own."""

from typing import Annotated, Literal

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


class HttpSettings(Section, frozen=True):
    """Who may use the HTTP API."""

    token_from: Annotated[
        str,
        Meta(
            description="Where the API's bearer token is: `env:NAME` or `file:PATH`. "
            "Without one, the API answers only on a loopback address.",
            pattern="^$|^(env|file):.",
        ),
    ] = ""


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


class MetricsSettings(Section, frozen=True):
    """What Prometheus is shown."""

    max_classes: Annotated[
        int,
        Meta(
            ge=0,
            description="How many classes get series of their own: those with the most labels learned or, "
            "in `stream_cls_class_predictions_total`, the most predictions.",
        ),
    ] = 100


class LogSettings(Section, frozen=True):
    """How the log is written."""

    format: Annotated[
        Literal["text", "json"],
        Meta(description="`json` writes one object a line, with `time`, `level` and `message`."),
    ] = "text"
    level: Annotated[
        Literal["info", "warning", "error"], Meta(description="The least severe message that is written.")
    ] = "info"
