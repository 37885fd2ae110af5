"""Looks at all that a job would use, and changes none of it."""

from collections.abc import Iterator

from stream_cls.cli.checking import registry, teacher
from stream_cls.cli.checking.cluster import ClusterCheck
from stream_cls.cli.checking.findings import Finding, Verdict, guarded
from stream_cls.cli.checking.local import check_files, stored_state
from stream_cls.cli.checking.samples import check_file_sample
from stream_cls.engine.compatibility import check_compatible
from stream_cls.group.topics import with_own_topics
from stream_cls.settings import Settings
from stream_cls.settings.stored import Configure, recall
from stream_cls.streams.kafka.cluster import is_topic, parse_topic
from stream_cls.worker import Job
from stream_cls.worker.committer import require_committable
from stream_cls.worker.inputs import check_formats
from stream_cls.worker.streams import Streams

__all__ = ["Finding", "Verdict", "findings_for"]


def findings_for(job: Job, configure: Configure) -> Iterator[Finding]:
    return guarded("settings", _findings(job, configure))


def _findings(job: Job, configure: Configure) -> Iterator[Finding]:
    job = with_own_topics(job) if job.group else job
    finding, stored = stored_state(job)
    yield finding
    settings = configure(Settings())
    if stored:
        settings = recall(stored.remembered, stored.model_settings(), configure, quiet=True)
        check_compatible(stored.model_settings(everything=True), settings)
    Streams(job, settings, None).close()
    check_formats(job, settings)
    require_committable(job, settings.kafka)
    yield from check_files(job)
    yield from guarded(registry.SUBJECT, registry.check_registry(job, settings))
    yield from guarded(teacher.SUBJECT, teacher.check_teacher(settings, stored))
    addresses = filter(None, (*job.inputs, job.output, job.review, job.dead_letter))
    for servers in dict.fromkeys(parse_topic(address).servers for address in addresses if is_topic(address)):
        yield from guarded("connection", ClusterCheck(servers, job, settings, stored).findings())
    if not job.reads_kafka:
        yield from guarded(f"input {job.inputs[0]}", check_file_sample(job.inputs[0], settings))
