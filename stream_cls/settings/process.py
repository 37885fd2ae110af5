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
            description="How many models to keep for rollback.",
        ),
    ] = 5
    keep_every_seconds: Annotated[
        float,
        Meta(ge=0, description="How often a model is kept."),
    ] = 3600.0


class HttpSettings(Section, frozen=True):
    """Who may use the HTTP API."""

    token_from: Annotated[
        str,
        Meta(
            description="Where the API's bearer token is: `env:NAME` or `file:PATH`.",
            pattern="^$|^(env|file):.",
        ),
    ] = ""


class GroupSettings(Section, frozen=True):
    """How the workers of a group work together."""

    checkpoints: Annotated[
        str,
        Meta(description="A path or fsspec URL for shared checkpoints, such as `s3://bucket/models`."),
    ] = ""
    checkpoint_seconds: Annotated[float, Meta(ge=0, description="The time between shared checkpoints.")] = (
        300.0
    )
    initial_state: Annotated[
        str,
        Meta(description="A single worker's state directory, from which a new group starts."),
    ] = ""
    session_seconds: Annotated[
        float,
        Meta(
            ge=1,
            le=300,
            description="How long a worker may be silent before it loses its partitions. Brokers usually "
            "require at least 6.",
        ),
    ] = 10.0
    replication_factor: Annotated[
        int,
        Meta(
            ge=0, description="The replication factor of the group's own topics. 0 takes the inputs' highest."
        ),
    ] = 0


class MetricsSettings(Section, frozen=True):
    """What Prometheus is shown."""

    max_classes: Annotated[
        int,
        Meta(
            ge=0,
            description="How many of the largest classes get their own series.",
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
