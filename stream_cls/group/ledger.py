"""What a group's worker commits, and how it comes to stand where its lanes were last committed."""

import contextlib
import logging
from collections.abc import Collection, Sequence
from functools import partial

from stream_cls.batch import Records
from stream_cls.errors import StateError, StreamError
from stream_cls.group.entries import Origin
from stream_cls.group.handover import hand_over, handover_of
from stream_cls.group.lanes import Lane, Lanes, Standing
from stream_cls.group.log import Reader
from stream_cls.group.repartition import Repartitioner
from stream_cls.group.topics import Topics
from stream_cls.settings import Settings, changed
from stream_cls.streams.kafka.client import Assignment, Client, Offsets, Partition
from stream_cls.streams.kafka.sink import Outbox
from stream_cls.streams.kafka.source import KafkaSource, RecordsLost
from stream_cls.worker.patience import Patience

log = logging.getLogger(__name__)

_MOST_UNCOMMITTED = 1000  # Offsets of the repartition topic. Watermarks alone are seldom worth a commit.


class GroupLedger:
    """Its journal is the documents topic. A failed commit is not repeated: the lanes go back instead."""

    transactional = True

    def __init__(
        self,
        client: Client,
        topics: Topics,
        source: KafkaSource,
        outbox: Outbox,
        lanes: Lanes,
        patience: Patience,
    ) -> None:
        self.assignment: Assignment | None = None  # For which the lanes and the source stand ready.
        self._client, self._topic, self._patience = client, topics.documents, patience
        self._repartition, self._forwarded = topics.repartition, KafkaSource(client, [topics.repartition])
        self._count = 1  # Of the group's lanes.
        self.repartitioner = Repartitioner({}, self._count, {}, (), "")
        self._source, self._outbox, self._lanes = source, outbox, lanes
        source.topic_ids = {}
        self._reader = Reader(client, topics.documents, patience)
        self._read: set[int] = set()
        self._committed: Offsets = {}
        self._journalled: dict[int, tuple[Standing, int, int]] = {}
        self._trimmed: dict[Partition, int] = {}

    def abandon(self) -> None:
        """Abort whatever is in hand, so that it holds up no reader."""
        self.assignment, self._read = None, set()
        self._outbox.discard()
        self._outbox.close()
        self._patience.persist(self._outbox.connect)

    def take_over(self, assignment: Assignment, count: int, origin: Origin, settings: Settings) -> None:
        """Restore the lanes, of which the group has `count`, and turn to where they were committed."""
        persist, numbers = self._patience.persist, assignment.numbers
        self._lanes.keep(numbers)
        self._count, self._read = count, set()
        inputs = [p for p in persist(self._source.partitions) if p.number % count in numbers]
        # This waits for any transaction of an earlier owner that can still commit.
        commits = persist(partial(self._source.committed, inputs))
        share = changed(settings, {"join.max_mib": settings.join.max_mib / count})
        offsets = {Partition.parse(name): offset for name, offset in origin.offsets.items()}
        for number, end in persist(partial(self._ends, self._topic, numbers)).items():
            standing = self._restore(number, end, share).standing
            self._deal_out(number, settings)
            for name, offset in standing.offsets.items():
                offsets[Partition.parse(name) if "/" in name else Partition(name, number)] = offset
            for topic in self._source.remade_since(
                standing.topic_ids if standing.offsets else origin.topic_ids
            ):
                offsets = {
                    p: at for p, at in offsets.items() if (p.topic, p.number % count) != (topic, number)
                }
                self._read.add(number)  # So that the new id is committed, even with no record to read.
        offsets |= {partition: commit.offset for partition, commit in commits.items()}
        persist(partial(self._source.select, lambda number: number % count in numbers, offsets))

        owned, ends = self._lanes.owned, persist(partial(self._ends, self._repartition, numbers))
        self.repartitioner = Repartitioner(owned, count, ends, settings.event_fields, origin.seed)
        starts = {Partition(self._repartition, n): lane.inbox.read_to for n, lane in owned.items()}
        persist(partial(self._forwarded.select, numbers.__contains__, starts))
        self.assignment, self._committed = assignment, self._source.offsets()

    def receive(self, room: int) -> int:
        """Take in what was forwarded to these lanes, and return its bytes."""
        try:
            runs: Sequence[Records] = self._patience.persist(partial(self._forwarded.read, 0, room))
        except RecordsLost as error:
            raise StateError(f"{error.problem}, and the group still needs them") from None
        self.repartitioner.receive(runs, {p.number: at for p, at in self._forwarded.offsets().items()})
        return sum(len(value or b"") for run in runs for value in run.values)

    def lag(self) -> dict[tuple[str, int], int]:
        """Messages that wait for their turn count as not yet read."""
        lanes = self._lanes.owned
        lag = self._forwarded.lag().items()
        return {p: count + len(lanes[p[1]].inbox) for p, count in lag if p[1] in lanes}

    def has_read(self, records: Records) -> None:
        self._read.add(records.partition % self._count)

    def due(self, urgent: bool) -> bool:
        return self.assignment is not None and (bool(self._moved()) or self._outbox.waiting)

    def write_journal(self) -> None:
        offsets, standings, records = self._source.offsets(), {}, []
        for number in self._moved():
            lane, ids = self._lanes.owned[number], dict(self._source.topic_ids or {})
            own = {str(p): at for p, at in offsets.items() if p.number % self._count == number}
            standings[number] = Standing(
                lane.join.snapshot(),
                own,
                ids,
                self._count,
                lane.inbox.position(),
                lane.reported,
            )
            records += [
                (Partition(self._topic, number), None, each) for each in lane.pieces(standings[number])
            ]
        places: dict[int, list[int]] = {number: [] for number in standings}
        for (partition, _, _), offset in zip(records, self._outbox.append(records), strict=True):
            places[partition.number].append(offset)
        self._journalled = {n: (standing, places[n][0], places[n][-1]) for n, standing in standings.items()}

    def commit(self) -> None:
        assert self.assignment
        offsets = {
            p: offset
            for p, offset in self._source.offsets().items()
            if p.number % self._count in self._journalled
        }
        self._outbox.commit(self.assignment, offsets, "")
        for number, journalled in self._journalled.items():
            self._lanes.committed(number, *journalled)
        self._read, self._committed = set(), self._source.offsets()

    def trim(self) -> None:
        """Have Kafka delete expired documents and joined events. If it does not, the next time will do."""
        needed = {Partition(self._topic, n): lane.first_needed() for n, lane in self._lanes.owned.items()}
        for number, lane in self._lanes.owned.items():
            needed[Partition(self._repartition, number)] = lane.standing.inbox.first_needed
        if due := {p: offset for p, offset in needed.items() if offset > self._trimmed.get(p, 0)}:
            try:
                with contextlib.closing(self._client.admin()) as admin:
                    admin.delete_before(due)
                self._trimmed |= due
            except StreamError as error:
                log.warning("cannot delete the records that the group is done with: %s", error)

    def close(self) -> None:
        self._reader.close()
        self._forwarded.close()

    def _moved(self) -> set[int]:
        """Return the lanes to commit. Transaction markers move an offset without a record being read."""
        offsets = self._source.offsets().items()
        return {
            *self._read,
            *(p.number % self._count for p, at in offsets if at != self._committed.get(p, at)),
            *(
                number
                for number, lane in self._lanes.owned.items()
                if lane.stale or lane.inbox.read_to > lane.standing.inbox.offset + _MOST_UNCOMMITTED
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
        """Send a lane's documents to the lanes of their ids, unless they are there."""
        lane = self._lanes.owned[number]
        join, count = lane.standing.join, lane.standing.lanes
        if count not in (0, self._count):
            raise StateError(
                f"{self._repartition} has {self._count} partitions, but the group has {count} lanes"
            )
        if not count and any(join["held"]):
            log.info("dealing out the documents of %s by their ids", Partition(self._topic, number))
            batches = partial(handover_of, lane.join.store, join, self._count, settings.answer_width)
            self._patience.persist(lambda: hand_over(self._client, self._repartition, batches()))
            lane.join.clear()
            lane.stale = True

    def _restore(self, number: int, end: int, settings: Settings) -> Lane:
        lane = self._lanes.owned.get(number)
        while True:
            if lane is None or lane.offset is None:
                lane = self._lanes.renew(number, settings)
            start = self._reader.bounds(number)[0] if lane.offset is None else lane.offset
            try:
                self._reader.seek(start, number)
                for records in self._reader.read_until(end):
                    lane.take_in(records)
            except RecordsLost:  # Another owner has trimmed the topic past this copy.
                lane = None
            else:
                lane.settle(settings, max(start, end))
                return lane
