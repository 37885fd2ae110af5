"""What a group's worker commits, and how it comes to stand where its tasks were last committed."""

import contextlib
import logging
from collections.abc import Collection, Sequence
from functools import partial

import msgspec

from stream_cls.batch import Records
from stream_cls.errors import StateError, StreamError
from stream_cls.group.entries import Origin
from stream_cls.group.examples_topic import Reader
from stream_cls.group.handover import hand_over, handover_of
from stream_cls.group.repartition import Repartitioner
from stream_cls.group.tasks import Task, Tasks, TaskSnapshot
from stream_cls.group.topics import Topics
from stream_cls.settings import Settings, changed
from stream_cls.streams.kafka.client import Assignment, Client, Offsets, Partition
from stream_cls.streams.kafka.sink import Outbox
from stream_cls.streams.kafka.source import KafkaSource, RecordsLost
from stream_cls.worker.retry import Retry

log = logging.getLogger(__name__)

_MOST_UNCOMMITTED = 1000  # Offsets of the repartition topic. Watermarks alone are seldom worth a commit.


class GroupCommitter:
    """Its journal is the documents topic. A failed commit is not repeated: the tasks go back instead."""

    transactional = True

    def __init__(
        self,
        client: Client,
        topics: Topics,
        source: KafkaSource,
        outbox: Outbox,
        tasks: Tasks,
        retry: Retry,
    ) -> None:
        self.assignment: Assignment | None = None  # For which the tasks and the source stand ready.
        self._client, self._topic, self._retry = client, topics.documents, retry
        self._repartition, self._forwarded = topics.repartition, KafkaSource(client, [topics.repartition])
        self.task_count = 1  # Of the group's tasks.
        self.repartitioner = Repartitioner({}, self.task_count, {}, (), "")
        self._source, self._outbox, self._tasks = source, outbox, tasks
        source.topic_ids = {}
        self._reader = Reader(client, topics.documents, retry)
        self._read: set[int] = set()
        self._committed: Offsets = {}
        self._starts: Offsets = {}  # In the repartition topic, as of the last take-over.
        self._lost_from: Offsets | None = None
        self._journalled: dict[int, tuple[TaskSnapshot, int, int]] = {}
        self._trimmed: dict[Partition, int] = {}

    def abandon(self) -> None:
        """Abort whatever is in hand, so that it holds up no reader."""
        self.assignment, self._read = None, set()
        self._outbox.discard()
        self._outbox.close()
        self._retry.call(self._outbox.connect)

    def take_over(self, assignment: Assignment, count: int, origin: Origin, settings: Settings) -> None:
        """Restore the tasks, of which the group has `count`, and turn to where they were committed."""
        retry, numbers = self._retry.call, assignment.numbers
        self._tasks.keep(numbers)
        self.task_count, self._read, self._source.history = count, set(), origin.history
        inputs = [p for p in retry(self._source.partitions) if p.number % count in numbers]
        # This waits for any transaction of an earlier owner that can still commit.
        commits = retry(partial(self._source.committed, inputs))
        share = changed(settings, {"join.max_mib": settings.join.max_mib / count})
        offsets = {Partition.parse(name): offset for name, offset in origin.offsets.items()}
        for number, end in retry(partial(self._ends, self._topic, numbers)).items():
            snapshot = self._restore(number, end, share).last_commit
            self._deal_out(number, settings)
            for name, offset in snapshot.offsets.items():
                offsets[Partition.parse(name) if "/" in name else Partition(name, number)] = offset
            for topic in self._source.remade_since(
                snapshot.topic_ids if snapshot.offsets else origin.topic_ids
            ):
                offsets = {
                    p: at for p, at in offsets.items() if (p.topic, p.number % count) != (topic, number)
                }
                self._read.add(number)  # So that the new id is committed, even with no record to read.
        offsets |= {partition: commit.offset for partition, commit in commits.items()}
        retry(partial(self._source.select, lambda number: number % count in numbers, offsets))

        owned, ends = self._tasks.owned, retry(partial(self._ends, self._repartition, numbers))
        self.repartitioner = Repartitioner(owned, count, ends, settings.event_fields, origin.seed)
        self._starts = {Partition(self._repartition, n): task.inbox.read_to for n, task in owned.items()}
        retry(partial(self._forwarded.select, numbers.__contains__, self._starts))
        self.assignment, self._committed = assignment, self._source.offsets()

    def receive(self, room: int) -> int:
        """Take in what was forwarded to these tasks, and return its bytes."""
        try:
            runs: Sequence[Records] = self._retry.call(partial(self._forwarded.read, 0, room))
        except RecordsLost as error:
            if self._starts == self._lost_from:
                raise StateError(f"{error.problem}, and the group still needs them") from None
            # A later owner may have joined and trimmed them while this worker stalled. Its commits will say.
            self.assignment, self._lost_from = None, self._starts
            return 0
        self.repartitioner.receive(runs, {p.number: at for p, at in self._forwarded.offsets().items()})
        return sum(len(value or b"") for run in runs for value in run.values)

    def lag(self) -> dict[tuple[str, int], int]:
        """Messages that wait for their turn count as not yet read."""
        tasks = self._tasks.owned
        lag = self._forwarded.lag().items()
        return {p: count + len(tasks[p[1]].inbox) for p, count in lag if p[1] in tasks}

    def has_read(self, records: Records) -> None:
        self._read.add(records.partition % self.task_count)

    def due(self, urgent: bool) -> bool:
        return self.assignment is not None and (bool(self._moved()) or self._outbox.waiting)

    def write_journal(self) -> None:
        offsets, snapshots, records = self._source.offsets(), {}, []
        for number in self._moved():
            task, ids = self._tasks.owned[number], dict(self._source.topic_ids or {})
            own = {str(p): at for p, at in offsets.items() if p.number % self.task_count == number}
            snapshots[number] = msgspec.structs.replace(
                task.ahead,
                join=task.join.snapshot(),
                offsets=own,
                topic_ids=ids,
                tasks=self.task_count,
                inbox=task.inbox.position(),
            )
            records += [
                (Partition(self._topic, number), None, each) for each in task.pieces(snapshots[number])
            ]
        places: dict[int, list[int]] = {number: [] for number in snapshots}
        for (partition, _, _), offset in zip(records, self._outbox.append(records), strict=True):
            places[partition.number].append(offset)
        self._journalled = {n: (snapshot, places[n][0], places[n][-1]) for n, snapshot in snapshots.items()}

    def commit(self) -> None:
        assert self.assignment
        offsets = {
            p: offset
            for p, offset in self._source.offsets().items()
            if p.number % self.task_count in self._journalled
        }
        self._outbox.commit(self.assignment, offsets, "")
        for number, journalled in self._journalled.items():
            self._tasks.committed(number, *journalled)
        self._read, self._committed = set(), self._source.offsets()

    def trim(self) -> None:
        """If Kafka does not delete them now, the next time will do."""
        try:
            self.delete_done_with()
        except StreamError as error:
            log.warning("cannot delete the records that the group is done with: %s", error)

    def delete_done_with(self) -> None:
        """Have Kafka delete expired and rewritten documents, and joined events."""
        needed = {Partition(self._topic, n): task.first_needed() for n, task in self._tasks.owned.items()}
        for number, task in self._tasks.owned.items():
            needed[Partition(self._repartition, number)] = task.last_commit.inbox.first_needed
        if due := {p: offset for p, offset in needed.items() if offset > self._trimmed.get(p, 0)}:
            with contextlib.closing(self._client.admin()) as admin:
                admin.delete_before(due)
            self._trimmed |= due

    def close(self) -> None:
        self._reader.close()
        self._forwarded.close()

    def _moved(self) -> set[int]:
        """Return the tasks to commit. Transaction markers move an offset without a record being read."""
        offsets = self._source.offsets().items()
        return {
            *self._read,
            *(p.number % self.task_count for p, at in offsets if at != self._committed.get(p, at)),
            *(
                number
                for number, task in self._tasks.owned.items()
                if task.stale or task.inbox.read_to > task.last_commit.inbox.offset + _MOST_UNCOMMITTED
            ),
        }

    def _ends(self, topic: str, numbers: Collection[int]) -> dict[int, int]:
        """A commit reaches its partitions one by one, so the last stable offset may not yet include it."""
        if not numbers:
            return {}
        with contextlib.closing(self._client.consumer(None, committed_only=False)) as consumer:
            ends = consumer.end_offsets([Partition(topic, number) for number in numbers])
        return {partition.number: end for partition, end in sorted(ends.items())}

    def _deal_out(self, number: int, settings: Settings) -> None:
        """Send a task's documents to the tasks of their ids, unless they are there."""
        task = self._tasks.owned[number]
        join, count = task.last_commit.join, task.last_commit.tasks
        if count not in (0, self.task_count):
            raise StateError(
                f"{self._repartition} has {self.task_count} partitions, but the group has {count} tasks"
            )
        if not count and any(join["held"]):
            log.info("dealing out the documents of %s by their ids", Partition(self._topic, number))
            batches = partial(handover_of, task.join.store, join, self.task_count, settings.answer_width)
            self._retry.call(lambda: hand_over(self._client, self._repartition, batches()))
            task.join.clear()
            task.stale = True

    def _restore(self, number: int, end: int, settings: Settings) -> Task:
        task = self._tasks.owned.get(number)
        while True:
            if task is None or task.offset is None or task.has_lost_its_commit:
                task = self._tasks.renew(number, settings)
            start = self._reader.bounds(number)[0] if task.offset is None else task.offset
            try:
                self._reader.seek(start, number)
                for records in self._reader.read_until(end):
                    task.take_in(records)
            except RecordsLost:  # Another owner has trimmed the topic past this copy.
                task = None
            else:
                task.settle(settings, max(start, end))
                return task
