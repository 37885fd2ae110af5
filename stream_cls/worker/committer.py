"""From topic to topic: ties the state directory to the offsets that Kafka holds.

Each commit carries metadata that no other commit has, and the same is first put in the journal.
So the metadata that Kafka shows says how far the journal must be replayed, whether a commit whose answer
was lost has happened, and whether someone else has committed.
"""

import logging
import secrets
import time
from collections.abc import Iterator, Mapping
from functools import partial

import msgspec

from stream_cls.batch import Records
from stream_cls.errors import SettingsError, StateError
from stream_cls.settings import Settings
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.state.checkpoint import Checkpoint, LastCommit
from stream_cls.state.directory import StateDirectory
from stream_cls.state.journal import Entry, Journal, Read
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka.client import Commit, Offsets, Partition, topics_of
from stream_cls.streams.kafka.cluster import is_topic, parse_topic
from stream_cls.streams.kafka.sink import Outbox
from stream_cls.streams.kafka.source import KafkaSource
from stream_cls.worker.job import Job
from stream_cls.worker.retry import Retry
from stream_cls.worker.streams import Streams

log = logging.getLogger(__name__)

_PLAIN_COMMIT_SECONDS = 5.0  # Kafka's own default. No reader waits for it, but the next batch does.
_RELEARN_READ_SECONDS = 0.1
_ATTEMPTS = 2  # An outage fails one. The next is made only once the brokers answer again.


class BatchFailed(Exception):
    """The brokers answer, but a batch keeps failing and was not committed. A smaller one may get through."""


class OffsetCommitter:
    def __init__(
        self,
        job: Job,
        source: KafkaSource,
        outbox: Outbox,
        journal: Journal,
        last_commit: LastCommit,
        retry: Retry,
    ) -> None:
        self.last_commit = last_commit
        self.transactional = outbox.transactional_id is not None
        self._job, self._source, self._outbox = job, source, outbox
        self._journal, self._retry = journal, retry
        self._run_id = secrets.token_hex(4)  # Tells apart workers on copies of one state directory.
        self._reads: list[Read] = []
        self._committed: Offsets = {}
        self._committed_at = 0.0
        self._failures = 0  # Of the commit in hand, which may have happened all the same.
        self._adopted = False

    def recover(self) -> Iterator[Records]:
        """Yield the records committed since the checkpoint, in the order in which they were read."""
        commits = self._retry.call(self._settled_commits)
        # A topic's commits are deleted with it, so any for one that was made anew are not this state's.
        entries = None if topics_of(commits) & self._source.remade else self._committed_entries(commits)
        if entries is None:
            yield from self._adopt(commits)
        elif entries:
            log.info("replaying %d records", sum(read.records for entry in entries for read in entry.reads))
            for entry in entries:
                for read in entry.reads:
                    yield from self._replay(read)
                self._advance(entry.metadata)
        self._committed = self._source.offsets()

    def has_read(self, records: Records) -> None:
        self._reads.append(Read(records.source, int(records.places[-1]) + 1, len(records.places)))

    def due(self, urgent: bool) -> bool:
        waited = time.monotonic() > self._committed_at + _PLAIN_COMMIT_SECONDS
        moved = self._source.offsets() != self._committed  # Transaction markers do that without a read.
        return (bool(self._reads) or moved) and (urgent or waited or self.transactional)

    def write_journal(self) -> None:
        self._journal.append(Entry(self.last_commit.number + 1, self._next_metadata(), self._reads))

    def commit(self) -> None:
        """Commit what the journal's last entry says. Under transactions, that publishes its output."""
        metadata = self._next_metadata()
        self._retry.call(partial(self._attempt_commit, metadata))
        self._advance(metadata)
        self._reads, self._committed, self._committed_at = [], self._source.offsets(), time.monotonic()

    def claim(self) -> None:
        """Once adopted offsets are in a checkpoint, commit them again under this state's own metadata."""
        if self._adopted:
            self._retry.call(partial(self._attempt_commit, self.last_commit.metadata))
            self._adopted = False

    def trim(self, after: int) -> None:
        """Keep in the journal only what was committed since the commit of this number."""
        self._journal.keep(after, self.last_commit.number)

    def _next_metadata(self) -> str:
        return f"{self.last_commit.state_id}:{self._run_id}:{self.last_commit.number + 1}"

    def _advance(self, metadata: str) -> None:
        self.last_commit = msgspec.structs.replace(
            self.last_commit, number=self.last_commit.number + 1, metadata=metadata
        )

    def _attempt_commit(self, metadata: str) -> None:
        if self.transactional and self._failures:
            if self._has_happened(metadata):
                self._outbox.discard()
                self._failures = 0
                return
            if self._failures >= _ATTEMPTS and sum(read.records for read in self._reads) > 1:
                raise BatchFailed
        try:
            if self.transactional:
                self._outbox.commit(self.last_commit.group, self._source.offsets_to_publish(), metadata)
            else:
                self._source.commit(metadata)
        except Outage:
            self._failures += 1
            self._retry.status.failed_commits += 1
            raise
        self._failures = 0

    def _has_happened(self, metadata: str) -> bool:
        found = {commit.metadata for commit in self._settled_commits().values()}
        if found - {metadata, self.last_commit.metadata} and not self._adopted:
            raise StateError(
                f"another worker has taken over the Kafka group {self.last_commit.group}, so this one stops; "
                "give each worker its own kafka.name"
            )
        return metadata in found

    def _settled_commits(self) -> Mapping[Partition, Commit]:
        self._outbox.connect()
        return self._source.committed()

    def _committed_entries(self, commits: Mapping[Partition, Commit]) -> list[Entry] | None:
        """Return the part of the journal that was committed, or None if the commits are not this state's."""
        entries = self._journal.entries(after=self.last_commit.number)
        if not commits:  # There never was one, or they have expired. Only the last entry can be in doubt.
            if entries and entries[-1].number > 1:
                log.warning(
                    "the group %s has lost its offsets; one batch may be repeated", self.last_commit.group
                )
            return entries[:-1]
        known = [self.last_commit.metadata or None, *(entry.metadata for entry in entries)]
        metadata, *others = {commit.metadata for commit in commits.values()}
        return entries[: known.index(metadata)] if metadata in known and not others else None

    def _replay(self, read: Read) -> Iterator[Records]:
        partition, count = Partition.parse(read.partition), 0
        while partition.topic not in self._source.remade and not self._source.has_reached(
            partition, read.end
        ):
            if records := self._read_until(partition, read.end):
                count += len(records.places)
                yield records
        if count != read.records:
            log.warning("%s gave %d records for replay, where it once had %d", partition, count, read.records)

    def _adopt(self, commits: Mapping[Partition, Commit]) -> Iterator[Records]:
        """Move to offsets that this state did not commit, if a flag allows it."""
        if not (self._job.relearn or self._job.skip_ahead):
            raise StateError(self._explain_mismatch(commits))
        log.warning("going on from the offsets that the group %s has committed", self.last_commit.group)
        position = self._source.position()
        if self._job.relearn:
            yield from self._relearn({partition: commit.offset for partition, commit in commits.items()})
        self._source.open(position | {str(p): commit.offset for p, commit in commits.items()})
        self._retry.call(self._source.connect)
        self._advance(self._next_metadata())
        self._adopted = True

    def _relearn(self, ends: dict[Partition, int]) -> Iterator[Records]:
        """Read as a worker does, and leave out what lies past the offsets."""
        while not all(self._source.has_reached(partition, end) for partition, end in ends.items()):
            self._retry.give_up_if_stopping()
            for records in self._retry.call(partial(self._source.read, _RELEARN_READ_SECONDS)):
                end = ends.get(Partition.parse(records.source), 0)
                if count := int(records.places.searchsorted(end)):
                    yield records.take(slice(count))

    def _read_until(self, partition: Partition, end: int) -> Records | None:
        self._retry.give_up_if_stopping()
        return self._retry.call(partial(self._source.read_until, partition, end))

    def _explain_mismatch(self, commits: Mapping[Partition, Commit]) -> str:
        ours = all(commit.metadata.startswith(self.last_commit.state_id) for commit in commits.values())
        author = "another copy of this state, or a later one" if ours else "another state directory or a tool"
        return (
            f"the offsets of the Kafka group {self.last_commit.group} do not match {self._job.state_folder}: "
            f"they were committed by {author}. Use --relearn to learn silently from the records up to those "
            "offsets, or --skip-ahead to start there with the model as it is, which in a new directory is "
            "blank. A separate worker needs its own kafka.name"
        )


def group_of(job: Job, settings: KafkaSettings, checkpoint: Checkpoint | None) -> str:
    """Name the consumer group that holds a job's offsets."""
    stored = checkpoint.commit.group if checkpoint and checkpoint.commit else ""
    return job.group or settings.name or stored or f"stream-cls.{job.name}"


def require_committable(job: Job, settings: KafkaSettings) -> None:
    if job.group and (settings.guarantee != "exactly_once" or settings.name not in ("", job.group)):
        raise SettingsError("kafka.guarantee and kafka.name cannot be set with --group")
    if not (job.reads_kafka and is_topic(job.output) and settings.guarantee == "exactly_once"):
        return
    if parse_topic(job.output).servers != parse_topic(job.inputs[0]).servers:
        raise SettingsError(
            "a transaction cannot span clusters: write --input and --output with the same brokers, "
            "or set kafka.guarantee=at_least_once"
        )


def committer_for(
    job: Job,
    settings: Settings,
    streams: Streams,
    directory: StateDirectory | None,
    checkpoint: Checkpoint | None,
    retry: Retry,
) -> OffsetCommitter | None:
    """Set up commits for a job from topics to a topic. Any other job goes back to its checkpoint."""
    if not (isinstance(streams.source, KafkaSource) and is_topic(job.output) and directory):
        return None
    require_committable(job, settings.kafka)
    group = group_of(job, settings.kafka, checkpoint)
    last_commit = (checkpoint and checkpoint.commit) or LastCommit(group, state_id=secrets.token_hex(8))
    if group != last_commit.group:
        if checkpoint and checkpoint.commit and not checkpoint.clean:
            raise StateError(
                f"kafka.name can change only after a clean stop under the name {last_commit.group}"
            )
        last_commit = msgspec.structs.replace(last_commit, group=group)
    streams.source.group = last_commit.group
    outbox = streams.outboxes[parse_topic(job.output).servers]
    if settings.kafka.guarantee == "exactly_once":
        outbox.transactional_id = last_commit.group
    return OffsetCommitter(job, streams.source, outbox, Journal(directory.journal_path), last_commit, retry)
