"""confluent-kafka's consumer, as a reader and as a member of a group."""

from collections.abc import Collection, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from stream_cls.batch import Records
from stream_cls.streams.kafka.client import Assignment, Commit, Listener, Offsets, Partition, topics_of
from stream_cls.streams.kafka.native_handle import Handle, checked, is_refusal, native_offsets
from stream_cls.streams.kafka.native_options import Options

_POLL_BYTES = 4 << 20
_FIRST_HELPING = 16  # Records. The size of those shows how many more a poll can take.
_HELPING = 256  # So few stay in the processor's cache while they are taken apart, and their memory is reused.
_LOOKED_AT = 10_000  # Records, in search of the reason for a failure.


class NativeConsumer(Handle):
    """Pausing drops what was fetched, so it waits until an unwanted record comes, which is held here."""

    def __init__(self, options: Options, timeout: float, most: int, *, has_group: bool) -> None:
        super().__init__(Consumer, options, timeout)
        self.records_per_poll, self._has_group = most, has_group
        self._starts: Offsets = {}
        self._held: dict[Partition, _Held] = {}
        self._paused: set[Partition] = set()

    def first_offsets(self, partitions: Collection[Partition]) -> Offsets:
        return {partition: self._watermarks(partition)[0] for partition in partitions}

    def end_offsets(self, partitions: Collection[Partition]) -> Offsets:
        return {partition: self._watermarks(partition)[1] for partition in partitions}

    def offsets_at(self, partitions: Collection[Partition], time: int) -> Offsets:
        with self._explained(topics_of(partitions)):
            wanted = native_offsets(dict.fromkeys(partitions, time))
            found = checked(self._inner.offsets_for_times(wanted, self._timeout))
        return {Partition(p.topic, p.partition): p.offset for p in found if p.offset >= 0}

    def assign(self, offsets: Offsets) -> None:
        self._used = self._used._replace(topics=topics_of(offsets))
        with self._explained():
            self._resume(set(self._paused))
            self._inner.assign(native_offsets(offsets))
        self._starts, self._held = dict(offsets), {}

    def poll(self, timeout: float, only: Collection[Partition] | None = None) -> list[Records]:
        wanted = set(self._starts if only is None else only)
        with self._explained():
            self._resume(self._paused & wanted)
            if wanted.isdisjoint(self._held):
                self._fetch(timeout)
            if unwanted := self._held.keys() - wanted - self._paused:
                self._inner.pause([TopicPartition(*partition) for partition in unwanted])
                self._paused |= unwanted
        return [self._held.pop(each).records(each) for each in list(self._held) if each in wanted]

    def position(self, partition: Partition) -> int:
        if partition in self._held:
            return int(self._held[partition].offsets[0])
        with self._explained():
            return max(
                self._starts[partition], int(self._inner.position([TopicPartition(*partition)])[0].offset)
            )

    def high_watermark(self, partition: Partition) -> int | None:
        high: int = self._inner.get_watermark_offsets(TopicPartition(*partition), cached=True)[1]
        return high if high >= 0 else None

    def committed(self, partitions: Collection[Partition]) -> Mapping[Partition, Commit]:
        if not partitions:
            return {}
        with self._explained():
            found = checked(self._inner.committed([TopicPartition(*p) for p in partitions], self._timeout))
        return {
            Partition(p.topic, p.partition): Commit(p.offset, p.metadata or "")
            for p in found
            if p.offset >= 0
        }

    def commit(self, offsets: Offsets, metadata: str) -> None:
        with self._explained():
            checked(self._inner.commit(offsets=native_offsets(offsets, metadata), asynchronous=False))

    def _find_cause(self, error: Any) -> Any:
        """A call for a forbidden group times out, while the reason waits among the records."""
        errors = [error, *map(Message.error, self._inner.consume(_LOOKED_AT, 0))]
        return next((each for each in errors if is_refusal(each) and self._matters(each)), None)

    def _matters(self, error: Any) -> bool:
        """The library asks for its group's coordinator even if it will not use it, which needs a right."""
        return self._has_group or error.code() != KafkaError.GROUP_AUTHORIZATION_FAILED

    def _watermarks(self, partition: Partition) -> tuple[int, int]:
        with self._explained([partition.topic]):
            low, high = self._inner.get_watermark_offsets(TopicPartition(*partition), self._timeout)
        return low, high

    def _fetch(self, timeout: float) -> None:
        # `consume` would wait for its full number, so the first record is waited for alone.
        if (first := self._inner.poll(timeout)) is None:
            return
        count, size, helping = 1, self._hold([first]) + 1, _FIRST_HELPING
        while (helping := min(helping, _HELPING, self.records_per_poll - count)) > 0:
            more = self._inner.consume(helping, 0)
            count, size = count + len(more), size + self._hold(more)
            helping = (_POLL_BYTES - size) * count // size if len(more) == helping else 0

    def _hold(self, messages: list[Any]) -> int:
        """Return the size of their values."""
        if errors := list(filter(None, map(Message.error, messages))):
            if error := next(filter(self._matters, errors), None):
                raise KafkaException(error)
            messages = [message for message in messages if not message.error()]
        is_mixed = len(self._used.topics) > 1
        for of_topic in (
            (list(run) for _, run in groupby(messages, Message.topic)) if is_mixed else [messages]
        ):
            for number, run in groupby(of_topic, Message.partition):
                self._held.setdefault(Partition._make((of_topic[0].topic(), number)), _Held()).add(list(run))
        return sum(map(len, messages))

    def _resume(self, partitions: set[Partition]) -> None:
        if partitions:
            self._inner.resume([TopicPartition(*partition) for partition in partitions])
            self._paused -= partitions


class _Held:
    """The records of one partition, in columns."""

    def __init__(self) -> None:
        self.offsets: list[Any] = []
        self._values: list[bytes | None] = []
        self._keys: list[bytes | None] = []
        self._times: list[int] = []
        self._headers: list[Any] = []

    def add(self, messages: list[Any]) -> None:
        self.offsets += map(Message.offset, messages)
        self._values += map(Message.value, messages)
        self._keys += map(Message.key, messages)
        self._times += map(itemgetter(1), map(Message.timestamp, messages))
        self._headers += _headers(messages)

    def records(self, partition: Partition) -> Records:
        return Records(
            source=str(partition),
            values=self._values,
            places=np.fromiter(self.offsets, np.int64, len(self.offsets)),
            keys=self._keys,
            times=np.fromiter(self._times, np.int64, len(self._times)).clip(0),
            partition=partition.number,
            headers=self._headers if any(self._headers) else None,
        )


def _headers(messages: list[Any]) -> list[Any]:
    """Ask each message only once. The library fails on a name that is not UTF-8, and then keeps a list
    with a null pointer in it for the next to ask.
    """
    found: list[Any] = []
    remaining = map(Message.headers, messages)
    while len(found) < len(messages):
        try:
            found.extend(remaining)
        except (SystemError, UnicodeDecodeError):
            found.append(None)
    return found


class NativeMember(Handle):
    def __init__(self, options: Options, timeout: float, topics: Sequence[str], listener: Listener) -> None:
        super().__init__(Consumer, options, timeout)
        self._used = self._used._replace(topics=topics)

        def assigned(consumer: Any, partitions: list[Any]) -> None:
            consumer.assign([])  # The group counts them as this member's all the same.
            numbers = frozenset(partition.partition for partition in partitions)
            listener(Assignment(numbers, consumer.consumer_group_metadata()))

        self._inner.subscribe(list(topics), on_assign=assigned, on_revoke=lambda *_: listener(None))

    def poll(self) -> None:
        with self._explained():
            if (event := self._inner.poll(0.1)) is not None:
                raise KafkaException(event.error())
