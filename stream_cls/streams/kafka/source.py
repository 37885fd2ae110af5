"""Topics of one cluster, read from offsets that the caller keeps."""

import contextlib
import logging
import time
from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np

from stream_cls.batch import Records
from stream_cls.errors import StreamError
from stream_cls.streams.interface import Outage, Position
from stream_cls.streams.kafka.client import (
    Client,
    Commit,
    Consumer,
    MissingTopic,
    OffsetOutOfRange,
    Offsets,
    Partition,
)

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1.0
# A batch of one record costs worker and broker about as much as one of ten, so a trickle would fill a core.
_LEAST_SECONDS_A_READ = 0.003


class RecordsLost(StreamError):
    def __init__(self, problem: str, first: int) -> None:
        super().__init__(f"{problem}. --skip-ahead goes on from {first}")
        self.problem = problem


class KafkaSource:
    """Reads the partitions of some topics. After an `Outage` the next call connects again, in place.

    With `skip_lost`, a partition that no longer holds the next offset is read from its first record.
    """

    finished = False

    def __init__(self, client: Client, topics: Sequence[str], *, skip_lost: bool = False) -> None:
        self.topics = topics
        self.group: str | None = None  # Whose offsets `commit` and `committed` mean. Set it before either.
        self._client, self._skip_lost = client, skip_lost
        self._consumer: Consumer | None = None
        self._numbers: Collection[int] | None = None  # The partitions to read, if not all.
        self._offsets: dict[Partition, int] = {}  # Just after what was returned.
        self._assigned: list[Partition] = []
        self._ahead: dict[str, Records] = {}  # Fetched by `read_until`, but not yet asked for.
        self._checked_at = self._heard_at = self._read_at = 0.0
        self._lag: dict[tuple[str, int], int] = {}

    def open(self, position: Position | None) -> None:
        self.close()
        self._offsets = {Partition.parse(name): offset for name, offset in (position or {}).items()}

    def connect(self) -> None:
        """Find the partitions now, rather than at the first read."""
        with self._connected():
            pass

    def select(self, numbers: Collection[int], offsets: Offsets) -> None:
        """Read just these partitions of each topic, from these offsets or else from their first records."""
        self._numbers, self._offsets, self._lag = numbers, dict(offsets), {}
        with self._connected() as consumer:
            self._assign(consumer, self._partitions(consumer))

    def bounds(self, partition: Partition) -> tuple[int, int]:
        """Return a partition's first offset, and where its committed records end."""
        with self._connected() as consumer:
            return consumer.first_offsets([partition])[partition], consumer.end_offsets([partition])[
                partition
            ]

    def read(self, timeout: float) -> Sequence[Records]:
        if (early := self._read_at + _LEAST_SECONDS_A_READ - time.monotonic()) > 0:
            time.sleep(min(early, timeout))
        self._read_at = time.monotonic()
        with self._connected() as consumer:
            if self._ahead:
                fetched, self._ahead = list(self._ahead.values()), {}
            else:
                if time.monotonic() > self._checked_at + _CHECK_SECONDS:
                    self._check(consumer)
                fetched = self._poll(consumer, timeout)
            self._offsets |= dict([_next_offset(consumer, records) for records in fetched])
            for partition in self._assigned:
                if (end := consumer.high_watermark(partition)) is not None:
                    self._lag[partition] = max(0, end - self._offsets[partition])
        return fetched

    def read_until(self, partition: Partition, end: int) -> Records | None:
        """Return some of a partition's next records before offset `end`, or None if none came yet."""
        with self._connected() as consumer:
            name = str(partition)
            if name not in self._ahead:
                self._ahead |= {records.source: records for records in self._poll(consumer, 0.1, partition)}
            if name not in self._ahead:
                self._offsets[partition] = min(end, consumer.position(partition))
                self._expect_answer(consumer)
                return None
        records = self._ahead.pop(name)
        count = int(np.searchsorted(records.places, end))
        if count < len(records.places):
            self._ahead[name] = records.take(slice(count, None))
        self._offsets[partition] = end if name in self._ahead else int(records.places[-1]) + 1
        return records.take(slice(count)) if count else None

    def has_reached(self, partition: Partition, offset: int) -> bool:
        """Whether nothing is left to read before the offset. Nothing is, in a topic that is no input."""
        return partition.topic not in self.topics or self._offsets.get(partition, 0) >= offset

    def offsets(self) -> Offsets:
        return {partition: self._offsets[partition] for partition in self._assigned}

    def position(self) -> Position:
        return {str(partition): offset for partition, offset in self._offsets.items()}

    def progress(self) -> None:
        return None

    def lag(self) -> dict[tuple[str, int], int]:
        return dict(self._lag)

    def committed(self, partitions: Collection[Partition] | None = None) -> Mapping[Partition, Commit]:
        self.connect()
        try:
            with self._connected() as consumer:
                return consumer.committed(self._assigned if partitions is None else partitions)
        except Outage as outage:
            self.connect()  # To a client, offsets that a transaction holds look like brokers that are away.
            raise Outage(
                f"Kafka withholds the offsets of the group {self.group} ({outage}); "
                "if that lasts, look for a hanging transaction with kafka-transactions.sh, "
                "and check that the cluster has as many brokers as its offsets.topic.replication.factor"
            ) from outage

    def commit(self, note: str) -> None:
        with self._connected() as consumer:
            consumer.commit(self.offsets(), note)

    def close(self) -> None:
        if self._consumer:
            self._consumer.close()
        self._consumer, self._ahead = None, {}

    @contextlib.contextmanager
    def _connected(self) -> Iterator[Consumer]:
        try:
            if self._consumer is None:
                self._consumer = self._client.consumer(self.group)
                self._assign(self._consumer, self._partitions(self._consumer))
            yield self._consumer
        except StreamError:
            self.close()
            raise

    def _partitions(self, consumer: Consumer) -> list[Partition]:
        counts = {topic: consumer.partitions(topic) for topic in self.topics}
        if missing := [topic for topic, count in counts.items() if not count]:
            raise MissingTopic(missing[0])
        every = (Partition(topic, number) for topic, count in counts.items() for number in range(count))
        return [
            partition for partition in every if self._numbers is None or partition.number in self._numbers
        ]

    def _assign(self, consumer: Consumer, partitions: list[Partition]) -> None:
        if new := [partition for partition in partitions if partition not in self._offsets]:
            self._offsets |= consumer.first_offsets(new)
        self._assigned, self._ahead = partitions, {}
        consumer.assign(self.offsets())
        self._heard_at = time.monotonic()

    def _poll(self, consumer: Consumer, timeout: float, only: Partition | None = None) -> list[Records]:
        if not self._assigned:
            time.sleep(timeout)
            return []
        try:
            fetched = consumer.poll(timeout, only)
        except OffsetOutOfRange as error:
            self._handle_lost_records(consumer, error)
            return []
        if fetched:
            self._heard_at = time.monotonic()
        return fetched

    def _check(self, consumer: Consumer) -> None:
        """Catch up with what a poll does not report: markers passed, partitions added, an outage."""
        self._offsets |= {partition: consumer.position(partition) for partition in self._assigned}
        if (partitions := self._partitions(consumer)) != self._assigned:
            log.info("the input now has %d partitions", len(partitions))
            self._assign(consumer, partitions)
        self._expect_answer(consumer)
        self._checked_at = time.monotonic()

    def _expect_answer(self, consumer: Consumer) -> None:
        if self._assigned and time.monotonic() > self._heard_at + _CHECK_SECONDS:
            consumer.end_offsets(self._assigned)
            self._heard_at = time.monotonic()

    def _handle_lost_records(self, consumer: Consumer, error: OffsetOutOfRange) -> None:
        firsts, ends = consumer.first_offsets(self._assigned), consumer.end_offsets(self._assigned)
        lost = [p for p in self._assigned if not firsts[p] <= self._offsets[p] <= ends[p]]
        if not lost:
            raise Outage(f"Kafka could not serve the next offset: {error}")
        for p in lost:
            problem = f"the next offset of {p} is {self._offsets[p]}, but it holds {firsts[p]} to {ends[p]}"
            if not self._skip_lost:
                raise RecordsLost(f"{problem}: records were deleted", firsts[p])
            log.warning("%s; going on from %d", problem, firsts[p])
            self._offsets[p] = firsts[p]
        self._assign(consumer, self._assigned)


def _next_offset(consumer: Consumer, records: Records) -> tuple[Partition, int]:
    """Pass the markers after the records too. Once retention took those, an offset before them would fail."""
    partition, after = Partition.parse(records.source), int(records.places[-1]) + 1
    at_end = consumer.high_watermark(partition) == after
    return partition, after if at_end else max(after, consumer.position(partition))
