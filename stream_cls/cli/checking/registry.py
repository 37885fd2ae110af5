"""Whether the schema registry answers, with requests that register nothing."""

import contextlib
from collections.abc import Iterator

import msgspec

from stream_cls.cli.checking.findings import Finding, Verdict
from stream_cls.decode.registry import UnknownSchema, open_registry
from stream_cls.errors import StreamError
from stream_cls.settings import Settings
from stream_cls.streams.kafka.cluster import parse_topic
from stream_cls.worker import Job

SUBJECT = "schema registry"


def check_registry(job: Job, settings: Settings) -> Iterator[Finding]:
    read_only = msgspec.structs.replace(settings.registry, auto_register=False)
    if any(settings.for_input(topic).input.format == "registry" for topic in job.topics):
        with contextlib.suppress(UnknownSchema):  # Which only a registry says.
            open_registry(read_only, "an input").schema(0)
        yield Finding(Verdict.OK, SUBJECT, f"{read_only.url} answers for schemas")
    if settings.prediction.format == "avro":
        from stream_cls.worker.avro_predictions import SCHEMA_TEXT

        subject = f"{parse_topic(job.output).name}-value"
        try:
            id_ = open_registry(read_only, "the output").id_for(subject, SCHEMA_TEXT)
        except StreamError as error:
            if not (settings.registry.auto_register and str(error).endswith(SCHEMA_TEXT)):  # It is not there.
                raise
            yield Finding(
                Verdict.OK, SUBJECT, f"{read_only.url} answers; a worker will try to register {subject}"
            )
        else:
            yield Finding(Verdict.OK, SUBJECT, f"{subject} has the schema of predictions, with the id {id_}")
