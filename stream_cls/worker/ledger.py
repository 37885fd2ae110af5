"""From topic to topic: ties the state directory to the offsets that Kafka holds.

Each commit carries a note that no other commit has, and the same note is first put in the journal.
So the note that Kafka shows says how far the journal must be replayed, whether a commit whose answer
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
from stream_cls.state.checkpoint import Checkpoint, LastCommit
from stream_cls.state.directory import StateDirectory
from stream_cls.state.journal import Entry, Journal, Read
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka.client import Commit, Offsets, Partition, topics_of
from stream_cls.streams.kafka.cluster import is_topic, parse_topic
from stream_cls.streams.kafka.sink import Outbox
from stream_cls.streams.kafka.source import KafkaSource
from stream_cls.worker.job import Job
from stream_cls.worker.patience import Patience
from stream_cls.worker.streams import Streams

log = logging.getLogger(__name__)

_PLAIN_COMMIT_SECONDS = 5.0  # Kafka's own default. No reader waits for it, but the next batch does.
_RELEARN_READ_SECONDS = 0.1
_ATTEMPTS = 2  # An outage fails one. The next is made only once the brokers answer again.


class BatchFailed(Exception):
    """The brokers answer, but a batch keeps failing and was not committed. A smaller one may get through."""


class Ledger:
    def __init__(
        self,
        job: Job,
        source: KafkaSource,
        outbox: Outbox,
        journal: Journal,
        mark: LastCommit,
        patience: Patience,
    ) -> None:
        self.mark = mark
        self.transactional = outbox.transactional_id is not None
        self._job, self._source, self._outbox = job, source, outbox
        self._journal, self._patience = journal, patience
        self._run_id = secrets.token_hex(4)  # Tells apart workers on copies of one state directory.
        self._reads: list[Read] = []
        self._committed: Offsets = {}
        self._committed_at = 0.0
        self._failures = 0  # Of the commit in hand, which may have happened all the same.
        self._adopted = False

    def recover(self) -> Iterator[Records]:
        """Yield the records committed since the checkpoint, in the order in which they were read."""
        commits = self._patience.persist(self._settled_commits)
        # A topic's commits are deleted with it, so any for one that was made anew are not this state's.
        entries = None if topics_of(commits) & self._source.remade else self._committed_entries(commits)
        if entries is None:
            yield from self._adopt(commits)
        elif entries:
            log.info("replaying %d records", sum(read.records for entry in entries for read in entry.reads))
            for entry in entries:
                for read in entry.reads:
                    yield from self._replay(read)
                self._advance(entry.note)
        self._committed = self._source.offsets()

    def has_read(self, records: Records) -> None:
        self._reads.append(Read(records.source, int(records.places[-1]) + 1, len(records.places)))

    def due(self, urgent: bool) -> bool:
        waited = time.monotonic() > self._committed_at + _PLAIN_COMMIT_SECONDS
        moved = self._source.offsets() != self._committed  # Transaction markers do that without a read.
        return (bool(self._reads) or moved) and (urgent or waited or self.transactional)

    def write_journal(self) -> None:
        self._journal.append(Entry(self.mark.number + 1, self._next_note(), self._reads))

    def commit(self) -> None:
        """Commit what the journal's last entry says. Under transactions, that publishes its output."""
        note = self._next_note()
        self._patience.persist(partial(self._attempt_commit, note))
        self._advance(note)
        self._reads, self._committed, self._committed_at = [], self._source.offsets(), time.monotonic()

    def claim(self) -> None:
        """Once adopted offsets are in a checkpoint, commit them again under this state's own note."""
        if self._adopted:
            self._patience.persist(partial(self._attempt_commit, self.mark.note))
            self._adopted = False

    def trim(self, after: int) -> None:
        """Keep in the journal only what was committed since the commit of this number."""
        self._journal.keep(after, self.mark.number)

    def _next_note(self) -> str:
        return f"{self.mark.state_id}:{self._run_id}:{self.mark.number + 1}"

    def _advance(self, note: str) -> None:
        self.mark = msgspec.structs.replace(self.mark, number=self.mark.number + 1, note=note)

    def _attempt_commit(self, note: str) -> None:
        if self.transactional and self._failures:
            if self._has_happened(note):
                self._outbox.discard()
                self._failures = 0
                return
            if self._failures >= _ATTEMPTS and sum(read.records for read in self._reads) > 1:
                raise BatchFailed
        try:
            if self.transactional:
                self._outbox.commit(self.mark.group, self._source.offsets(), note)
            else:
                self._source.commit(note)
        except Outage:
            self._failures += 1
            self._patience.status.failed_commits += 1
            raise
        self._failures = 0

    def _has_happened(self, note: str) -> bool:
        notes = {commit.note for commit in self._settled_commits().values()}
        if notes - {note, self.mark.note} and not self._adopted:
            raise StateError(
                f"another worker has taken over the Kafka group {self.mark.group}, so this one stops; "
                "give each worker its own kafka.name"
            )
        return note in notes

    def _settled_commits(self) -> Mapping[Partition, Commit]:
        self._outbox.connect()
        return self._source.committed()

    def _committed_entries(self, commits: Mapping[Partition, Commit]) -> list[Entry] | None:
        """Return the part of the journal that was committed, or None if the commits are not this state's."""
        entries = self._journal.entries(after=self.mark.number)
        if not commits:  # There never was one, or they have expired. Only the last entry can be in doubt.
            if entries and entries[-1].number > 1:
                log.warning("the group %s has lost its offsets; one batch may be repeated", self.mark.group)
            return entries[:-1]
        known = [self.mark.note or None, *(entry.note for entry in entries)]
        note, *others = {commit.note for commit in commits.values()}
        return entries[: known.index(note)] if note in known and not others else None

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
        log.warning("going on from the offsets that the group %s has committed", self.mark.group)
        position = self._source.position()
        if self._job.relearn:
            yield from self._relearn({partition: commit.offset for partition, commit in commits.items()})
        self._source.open(position | {str(p): commit.offset for p, commit in commits.items()})
        self._patience.persist(self._source.connect)
        self._advance(self._next_note())
        self._adopted = True

    def _relearn(self, ends: dict[Partition, int]) -> Iterator[Records]:
        """Read as a worker does, and leave out what lies past the offsets."""
        while not all(self._source.has_reached(partition, end) for partition, end in ends.items()):
            self._patience.give_up_if_stopping()
            for records in self._patience.persist(partial(self._source.read, _RELEARN_READ_SECONDS)):
                end = ends.get(Partition.parse(records.source), 0)
                if count := int(records.places.searchsorted(end)):
                    yield records.take(slice(count))

    def _read_until(self, partition: Partition, end: int) -> Records | None:
        self._patience.give_up_if_stopping()
        return self._patience.persist(partial(self._source.read_until, partition, end))

    def _explain_mismatch(self, commits: Mapping[Partition, Commit]) -> str:
        ours = all(commit.note.startswith(self.mark.state_id) for commit in commits.values())
        author = "another copy of this state, or a later one" if ours else "another state directory or a tool"
        return (
            f"the offsets of the Kafka group {self.mark.group} do not match {self._job.state_folder}: "
            f"they were committed by {author}. Use --relearn to learn silently from the records up to those "
            "offsets, or --skip-ahead to start there with the model as it is, which in a new directory is "
            "blank. A separate worker needs its own kafka.name"
        )


def ledger_for(
    job: Job,
    settings: Settings,
    streams: Streams,
    directory: StateDirectory | None,
    checkpoint: Checkpoint | None,
    patience: Patience,
) -> Ledger | None:
    """Set up commits for a job from topics to a topic. Any other job goes back to its checkpoint."""
    if not (isinstance(streams.source, KafkaSource) and is_topic(job.output) and directory):
        return None
    blank = LastCommit(group=f"stream-cls.{job.name}", state_id=secrets.token_hex(8))
    mark = (checkpoint and checkpoint.commit) or blank
    if settings.kafka.name not in ("", mark.group):
        if checkpoint and checkpoint.commit and not checkpoint.clean:
            raise StateError(f"kafka.name can change only after a clean stop under the name {mark.group}")
        mark = msgspec.structs.replace(mark, group=settings.kafka.name)
    streams.source.group = mark.group
    servers = parse_topic(job.output).servers
    outbox = streams.outboxes[servers]
    if settings.kafka.guarantee == "exactly_once":
        if servers != parse_topic(job.inputs[0]).servers:
            raise SettingsError(
                "a transaction cannot span clusters: write --input and --output with the same brokers, "
                "or set kafka.guarantee=at_least_once"
            )
        outbox.transactional_id = mark.group
    return Ledger(job, streams.source, outbox, Journal(directory.journal_path), mark, patience)
