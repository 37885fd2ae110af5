"""What a group's worker commits, and how it comes to stand where its lanes were last committed."""

import contextlib
import logging
from collections.abc import Collection
from functools import partial

from stream_cls.batch import Records
from stream_cls.errors import StreamError
from stream_cls.group.entries import Origin
from stream_cls.group.lanes import Lane, Lanes, Standing
from stream_cls.group.log import Reader
from stream_cls.settings import Settings, changed
from stream_cls.streams.kafka.client import Assignment, Client, Offsets, Partition
from stream_cls.streams.kafka.sink import Outbox
from stream_cls.streams.kafka.source import KafkaSource, RecordsLost
from stream_cls.worker.patience import Patience

log = logging.getLogger(__name__)


class GroupLedger:
    """Its journal is the documents topic. A failed commit is not repeated: the lanes go back instead."""

    transactional = True

    def __init__(
        self,
        client: Client,
        topic: str,
        source: KafkaSource,
        outbox: Outbox,
        lanes: Lanes,
        patience: Patience,
    ) -> None:
        self.assignment: Assignment | None = None  # For which the lanes and the source stand ready.
        self._client, self._topic, self._patience = client, topic, patience
        self._source, self._outbox, self._lanes = source, outbox, lanes
        source.topic_ids = {}
        self._reader = Reader(client, topic, patience)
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

    def take_over(self, assignment: Assignment, partitions: int, origin: Origin, settings: Settings) -> None:
        """Restore the lanes, and turn the source to where they were committed."""
        numbers = sorted(assignment.numbers)
        self._lanes.keep(numbers)
        inputs = [Partition(topic, number) for topic in self._source.topics for number in numbers]
        # This waits for any transaction of an earlier owner that can still commit.
        commits = self._patience.persist(partial(self._source.committed, inputs))
        share = changed(settings, {"join.max_mib": settings.join.max_mib / partitions})
        ends = self._patience.persist(partial(self._ends, numbers)) if numbers else {}
        offsets = {Partition.parse(name): offset for name, offset in origin.offsets.items()}
        self._read = set()
        for (_, number), end in ends.items():
            standing = self._restore(number, end, share).standing
            offsets |= {Partition(topic, number): offset for topic, offset in standing.offsets.items()}
            for topic in self._source.remade_since(
                standing.topic_ids if standing.offsets else origin.topic_ids
            ):
                offsets.pop(Partition(topic, number), None)
                self._read.add(number)  # So that the new id is committed, even with no record to read.
        offsets |= {partition: commit.offset for partition, commit in commits.items()}
        self._patience.persist(partial(self._source.select, assignment.numbers, offsets))
        self.assignment, self._committed = assignment, self._source.offsets()

    def has_read(self, records: Records) -> None:
        self._read.add(records.partition)

    def due(self, urgent: bool) -> bool:
        return self.assignment is not None and (bool(self._moved()) or self._outbox.waiting)

    def write_journal(self) -> None:
        offsets, standings, records = self._source.offsets(), {}, []
        for number in self._moved():
            lane, own = (
                self._lanes.owned[number],
                {p.topic: at for p, at in offsets.items() if p.number == number},
            )
            standings[number] = Standing(
                lane.join.snapshot(), own, lane.answered, dict(self._source.topic_ids or {})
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
        offsets = {p: offset for p, offset in self._source.offsets().items() if p.number in self._journalled}
        self._outbox.commit(self.assignment, offsets, "")
        for number, journalled in self._journalled.items():
            self._lanes.committed(number, *journalled)
        self._read, self._committed = set(), self._source.offsets()

    def trim(self) -> None:
        """Have Kafka delete the documents that have expired. If it does not, the next time will do."""
        needed = {Partition(self._topic, n): lane.first_needed() for n, lane in self._lanes.owned.items()}
        if due := {p: offset for p, offset in needed.items() if offset > self._trimmed.get(p, 0)}:
            try:
                with contextlib.closing(self._client.admin()) as admin:
                    admin.delete_before(due)
                self._trimmed |= due
            except StreamError as error:
                log.warning("cannot delete expired documents from %s: %s", self._topic, error)

    def close(self) -> None:
        self._reader.close()

    def _moved(self) -> set[int]:
        """Return the lanes to commit. Transaction markers move an offset without a record being read."""
        offsets = self._source.offsets().items()
        return self._read | {p.number for p, offset in offsets if offset != self._committed.get(p, offset)}

    def _ends(self, numbers: Collection[int]) -> Offsets:
        """A commit reaches its partitions one by one, so the last stable offset may not yet include it."""
        with contextlib.closing(self._client.consumer(None, committed_only=False)) as consumer:
            return consumer.end_offsets([Partition(self._topic, number) for number in numbers])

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
