"""Topics of one cluster, merged by record time and read from offsets that the caller keeps."""

import contextlib
import logging
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

from stream_cls.batch import Records
from stream_cls.errors import StreamError
from stream_cls.streams.interface import Outage, Position
from stream_cls.streams.kafka.budget import MOST_BYTES
from stream_cls.streams.kafka.client import (
    Client,
    Commit,
    Consumer,
    MissingTopic,
    OffsetOutOfRange,
    Offsets,
    Partition,
)
from stream_cls.streams.kafka.history import History
from stream_cls.streams.kafka.merge import TimeMerge
from stream_cls.streams.kafka.progress import FetchProgress

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1.0
_AWAY_SECONDS = 10.0  # A reader that keeps fetching sees its topic go. One that was away this long may not.
# A batch of one record costs worker and broker about as much as one of ten, so a trickle would fill a core.
_LEAST_SECONDS_A_READ = 0.003


class RecordsLost(StreamError):
    def __init__(self, problem: str, first: int | str) -> None:
        super().__init__(f"{problem}. --skip-ahead goes on from {first}")
        self.problem = problem


class KafkaSource:
    """Reads the partitions of some topics. After an `Outage` the next call connects again, in place.

    With `skip_lost`, a partition that no longer holds the next offset is read from its first record,
    and so is a topic that was made anew. All history is read before any other record, and apart from it.
    """

    finished = False

    def __init__(self, client: Client, topics: Sequence[str], *, skip_lost: bool = False) -> None:
        self.topics = topics
        self.group: str | None = None  # Whose offsets `commit` and `committed` mean. Set it before either.
        self.topic_ids: dict[str, str] | None = None  # If set, the ids that the offsets belong to.
        self.remade: set[str] = set()  # Topics whose offsets were dropped, since their ids had changed.
        self.most_records: int | None = None  # In a read, if that is fewer than in a poll.
        self.on_first: dict[str, Callable[[Records], None]] = {}  # By topic, for the first that is read.
        self.history = History()
        self.history_only = False  # Whether to hold back what follows it.
        self._client, self._skip_lost = client, skip_lost
        self._consumer: Consumer | None = None
        self._is_wanted: Callable[[int], bool] = lambda _: True  # Of a partition's number.
        self._offsets: dict[Partition, int] = {}  # Just after what was returned.
        self._assigned: list[Partition] = []
        self._held = TimeMerge()  # Fetched, but not yet returned.
        self._fetched: FetchProgress
        self._checked_at = self._heard_at = self._read_at = 0.0
        self._lag: dict[tuple[str, int], int] = {}

    def open(self, position: Position | None) -> None:
        self.close()
        self.remade = set()
        self._offsets = {Partition.parse(name): offset for name, offset in (position or {}).items()}

    def connect(self) -> None:
        """Find the partitions now, rather than at the first read."""
        with self._connected():
            pass

    def partitions(self) -> list[Partition]:
        """Return all of the topics' partitions, whether they are read or not."""
        with self._connected() as consumer:
            return self._every_partition(consumer)

    def select(self, is_wanted: Callable[[int], bool], offsets: Offsets) -> None:
        """Read just the partitions with some numbers, from these offsets or else from their first records."""
        self._is_wanted, self._offsets, self._lag = is_wanted, dict(offsets), {}
        with self._connected() as consumer:
            self._assign(consumer, self._partitions(consumer))

    def bounds(self, partition: Partition) -> tuple[int, int]:
        """Return a partition's first offset, and where its committed records end."""
        with self._connected() as consumer:
            return consumer.first_offsets([partition])[partition], consumer.end_offsets([partition])[
                partition
            ]

    def read(self, timeout: float, room: int = MOST_BYTES) -> Sequence[Records]:
        """Return runs of records that take at most `room` bytes, or else a single record."""
        if (early := self._read_at + _LEAST_SECONDS_A_READ - time.monotonic()) > 0:
            time.sleep(min(early, timeout))
        self._read_at = time.monotonic()
        with self._connected() as consumer:
            if time.monotonic() > self._checked_at + _CHECK_SECONDS:
                self._check(consumer)
            batch = min(consumer.records_per_poll, self.most_records or consumer.records_per_poll)
            if self._runs_low(batch):
                self._fetch(consumer, 0 if self._held.can_take(self._behind()) else timeout)
            behind, ends = self._readable()
            runs = self._held.take(behind, batch, room, ends)
            for partition in self._assigned:
                self._offsets[partition] = self._next_offset(partition)
                if (end := consumer.high_watermark(partition)) is not None:
                    self._lag[partition] = max(0, end - self._offsets[partition])
        for records in runs if self.on_first else ():
            if look := self.on_first.pop(Partition.parse(records.source).topic, None):
                look(records)
        return runs

    def put_back(self, runs: Sequence[Records]) -> None:
        """Undo the last read for these, which are the last that it gave of their partitions."""
        for records in reversed(runs):
            self._held.put_back(records)
            self._offsets[Partition.parse(records.source)] = int(records.places[0])

    def is_drained(self) -> bool:
        """Whether the last read left nothing to be read."""
        with self._connected():
            return not (any(map(self._held.count, self._assigned)) or self._behind())

    def next_time(self) -> float:
        """Return the earliest record time that a read can still give, which is infinite once drained."""
        with self._connected():
            behind, ends = self._readable()
            if ends == {}:  # What is held back must not hold up the history that others still read.
                return max(self._held.next_time(self._behind()), self.history.time)
            return self._held.next_time(behind, ends)

    def history_ends(self) -> dict[Partition, int]:
        return self.history.ends_in(self.topic_ids or {})

    def is_history(self, records: Records) -> bool:
        """Whether records that were read here lie before `kafka.start`. They all do, or none does."""
        if records.source not in self.history.ends:
            return False
        return bool(records.places[0] < self.history_ends().get(Partition.parse(records.source), 0))

    def has_history_left(self) -> bool:
        with self._connected():
            return bool(self._readable()[1])

    def read_until(self, partition: Partition, end: int) -> Records | None:
        """Return some of a partition's next records before offset `end`, or None if none came yet."""
        with self._connected() as consumer:
            if not self._held.count(partition):
                self._fetch(consumer, 0.1)
            if not self._held.count(partition):
                self._fetched.pass_markers(partition)
                self._expect_answer(consumer)
        records = self._held.take_before(partition, end) if self._held.count(partition) else None
        self._offsets[partition] = min(end, self._next_offset(partition))
        return records

    def has_reached(self, partition: Partition, offset: int) -> bool:
        """Whether nothing is left to read before the offset. Nothing is, in a topic that is no input."""
        return partition.topic not in self.topics or self._offsets.get(partition, 0) >= offset

    def remade_since(self, ids: Mapping[str, str]) -> set[str]:
        """Return the topics that no longer have these ids. Without `skip_lost`, any such is an error."""
        remade = {topic for topic, id_ in (self.topic_ids or {}).items() if ids.get(topic, id_) != id_}
        for topic in sorted(remade):
            problem = f"the topic {topic} was made anew, so the stored offsets are not its own"
            if not self._skip_lost:
                raise RecordsLost(problem, "its first records")
            log.warning("%s; dropping them", problem)
        return remade

    def offsets(self) -> Offsets:
        return {partition: self._offsets[partition] for partition in self._assigned}

    def offsets_to_publish(self) -> Offsets:
        """A lone worker commits these, so that whoever goes on from its commit publishes no history."""
        ends = self.history_ends()
        return {
            partition: max(offset, ends.get(partition, 0)) for partition, offset in self.offsets().items()
        }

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

    def commit(self, metadata: str) -> None:
        with self._connected() as consumer:
            consumer.commit(self.offsets_to_publish(), metadata)

    def close(self) -> None:
        if self._consumer:
            self._consumer.close()
        self._consumer, self._held = None, TimeMerge()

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
        return [p for p in self._every_partition(consumer) if self._is_wanted(p.number)]

    def _every_partition(self, consumer: Consumer) -> list[Partition]:
        counts = {topic: consumer.partitions(topic) for topic in self.topics}
        if missing := [topic for topic, count in counts.items() if not count]:
            raise MissingTopic(missing[0])
        return [Partition(topic, number) for topic, count in counts.items() for number in range(count)]

    def _assign(self, consumer: Consumer, partitions: list[Partition]) -> None:
        self._check_topic_ids()
        if new := [partition for partition in partitions if partition not in self._offsets]:
            self._offsets |= consumer.first_offsets(new)
        self._assigned, self._held = partitions, TimeMerge()
        consumer.assign(self.offsets())
        self._fetched = FetchProgress(consumer, self.offsets())
        self._heard_at = time.monotonic()

    def _next_offset(self, partition: Partition) -> int:
        held = self._held.next_offset(partition)
        return self._fetched.offsets[partition] if held is None else held

    def _behind(self) -> list[Partition]:
        """Return the partitions that have more to fetch, for which later records must wait."""
        held, fetched = self._held, self._fetched
        return [
            p
            for p in self._assigned
            if (fetched.is_below_watermark(p) if held.count(p) else fetched.is_worth_waiting_for(p))
        ]

    def _readable(self) -> tuple[list[Partition], Offsets | None]:
        """Return the partitions to wait for and, if only history may be read, where what is left ends."""
        behind = self._behind()
        ends = {
            p: end
            for p, end in self.history_ends().items()
            if (self._held.count(p) or p in behind) and self._next_offset(p) < end
        }
        if not (ends or self.history_only):
            return behind, None
        return [p for p in behind if self._fetched.offsets[p] < ends.get(p, 0)], ends

    def _runs_low(self, batch: int) -> bool:
        """Whether a batch could use up all that is held, or a partition for which the others would wait."""
        counts = {partition: self._held.count(partition) for partition in self._assigned}
        wanted = self._held.with_room(self._assigned)
        if counts and not wanted:
            return False
        return sum(counts.values()) < batch or any(
            counts[p] < batch and self._fetched.is_below_watermark(p) for p in wanted
        )

    def _fetch(self, consumer: Consumer, timeout: float) -> None:
        if not self._assigned:
            time.sleep(timeout)
            return
        try:
            fetched = consumer.poll(timeout, self._held.with_room(self._assigned))
        except OffsetOutOfRange as error:
            self._handle_lost_records(consumer, error)
            return
        for records in fetched:
            self._held.add(records)
            self._fetched.note(records)
            self._heard_at = time.monotonic()

    def _check(self, consumer: Consumer) -> None:
        """Catch up with what a poll does not report: markers passed, partitions added, an outage."""
        for partition in self._assigned:
            self._fetched.pass_markers(partition)
        if (partitions := self._partitions(consumer)) != self._assigned:
            log.info("the input now has %d partitions", len(partitions))
            self._assign(consumer, partitions)
        elif (
            time.monotonic() > max(self._checked_at, self._heard_at) + _AWAY_SECONDS
            and self._check_topic_ids()
        ):
            self._assign(consumer, partitions)
        self._expect_answer(consumer)
        self._checked_at = time.monotonic()

    def _check_topic_ids(self) -> bool:
        """Offsets mean nothing in a new topic of the same name. Return whether any were dropped for that."""
        if self.topic_ids is None:
            return False
        with contextlib.closing(self._client.admin()) as admin:
            found = {topic: id_ for topic in self.topics if (id_ := admin.topic_id(topic))}
        known, self.topic_ids = self.topic_ids, self.topic_ids | found
        remade = self.remade_since(known)
        self.remade |= remade
        self._offsets = {p: offset for p, offset in self._offsets.items() if p.topic not in remade}
        return bool(remade)

    def _expect_answer(self, consumer: Consumer) -> None:
        if self._assigned and time.monotonic() > self._heard_at + _CHECK_SECONDS:
            consumer.end_offsets(self._assigned)
            self._heard_at = time.monotonic()

    def _handle_lost_records(self, consumer: Consumer, error: OffsetOutOfRange) -> None:
        firsts, ends = consumer.first_offsets(self._assigned), consumer.end_offsets(self._assigned)
        lost = [
            p
            for p in self._assigned
            if not firsts[p] <= self._offsets[p] <= self._fetched.offsets[p] <= ends[p]
        ]
        if not lost:
            raise Outage(f"Kafka could not serve the next offset: {error}")
        for p in lost:
            problem = f"the next offset of {p} is {self._offsets[p]}, but it holds {firsts[p]} to {ends[p]}"
            if not self._skip_lost:
                raise RecordsLost(f"{problem}: records were deleted", firsts[p])
            log.warning("%s; going on from %d", problem, firsts[p])
            self._offsets[p] = firsts[p]
        self._assign(consumer, self._assigned)
