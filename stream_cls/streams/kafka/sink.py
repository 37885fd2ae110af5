"""Publishing to topics, in a way that can be repeated after an outage."""

import contextlib
import hashlib
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from stream_cls.batch import Ints, Records, Strings
from stream_cls.errors import StreamError
from stream_cls.streams.interface import Outage, Position
from stream_cls.streams.kafka.budget import Budget, count_within
from stream_cls.streams.kafka.client import (
    Assignment,
    Client,
    Headers,
    MissingTopic,
    Offsets,
    Partition,
    Producer,
)
from stream_cls.streams.kafka.compaction import Compaction
from stream_cls.streams.kafka.limits import Limits
from stream_cls.streams.kafka.merge import size_of_headers
from stream_cls.streams.kafka.passing import PassThrough
from stream_cls.streams.kafka.refusals import InvalidRecord, TooLarge

log = logging.getLogger(__name__)

_QUICK_SECONDS = 0.5

Record = tuple[bytes | None, bytes | None]
Shorten = Callable[[bytes, int], bytes]
"""Cuts a value to a number of bytes, as far as it can."""


class ProduceBatch(NamedTuple):
    topic: str
    partition: int | None  # Modulo the topic's partitions, it picks one. None leaves that to each key.
    keys: Sequence[bytes | None]
    values: Sequence[bytes | None]  # None is a tombstone.
    fit: Callable[[Record, int], Record] | None = None  # For a record that takes more than so many bytes.
    may_add_keys: bool = False  # If its topic is compacted.
    headers: Sequence[Headers] | None = None
    times: Sequence[int] | None = None

    def take(self, part: slice) -> "ProduceBatch":
        headers, times = self.headers and self.headers[part], self.times and self.times[part]
        return self._replace(keys=self.keys[part], values=self.values[part], headers=headers, times=times)

    def header_sizes(self) -> list[int]:
        return list(map(size_of_headers, self.headers or ()))


class Outbox:
    """Holds records for one cluster until they are known to have arrived.

    A producer that has failed is never used again, since it may commit with records missing, or
    carry an aborted transaction's offsets into the next. The next call sends everything anew.
    Records are fitted to their topics' limits as they are sent, since a refusal can lower those.
    """

    def __init__(self, client: Client) -> None:
        self.transactional_id: str | None = None  # If set, only `commit` publishes.
        self.topics: set[str] = set()
        self._client = client
        self._producer: Producer | None = None
        self._batches: list[ProduceBatch] = []
        self._in_transaction = False
        self._limits = Limits(client)
        self._compaction = Compaction(client)
        self._budget = Budget(_QUICK_SECONDS)  # For one flush outside a transaction.
        self._overfull: set[str] = set()  # Topics that were sent a record past their limit.
        self._sent_times = self._drops_times = False  # Both last until a batch has arrived.

    @property
    def waiting(self) -> bool:
        return bool(self._batches)

    def add(self, batch: ProduceBatch) -> None:
        self.topics.add(batch.topic)
        self._batches.append(batch)

    def connect(self) -> None:
        """Make sure of the topics. Any earlier transaction under this id is settled when this returns."""
        with self._connected() as producer:
            _count_partitions(producer, self.topics)

    def flush(self) -> None:
        """Outside a transaction, what has arrived is not sent again if a later portion fails."""
        while self._batches and not self.transactional_id:
            portion, rest, size = _split(self._batches, self._budget.bytes)
            with self._connected() as producer:
                began = time.monotonic()
                try:
                    self._send(producer, portion)
                    producer.flush()
                except Outage:
                    self._budget.failed(size)
                    raise
            self._budget.succeeded(size, time.monotonic() - began)
            self._batches, self._sent_times, self._drops_times = rest, False, False

    def append(self, records: Sequence[tuple[Partition, bytes | None, bytes]]) -> list[int]:
        """Send records now, with the batches that wait, and return their offsets. None is ever sent anew."""
        with self._connected() as producer:
            self._begin(producer)
            self._send(producer, self._batches)
            self.discard()
            receipts = [producer.append(*record) for record in records]
            producer.flush()
            return [receipt() for receipt in receipts]

    def commit(self, group: str | Assignment, offsets: Offsets, metadata: str) -> None:
        with self._connected() as producer:
            self._begin(producer)
            self._send(producer, self._batches)
            producer.commit(group, offsets, metadata)
        self._in_transaction = self._sent_times = self._drops_times = False
        self.discard()

    def discard(self) -> None:
        self._batches.clear()

    def close(self) -> None:
        if self._producer:
            self._producer.close()
        self._producer, self._in_transaction = None, False

    def _begin(self, producer: Producer) -> None:
        if self.transactional_id and not self._in_transaction:
            producer.begin()
            self._in_transaction = True

    @contextlib.contextmanager
    def _connected(self) -> Iterator[Producer]:
        try:
            yield self._producer or self._new_producer()
        except StreamError as error:
            self.close()
            if isinstance(error, TooLarge) and self._can_send_less(topics := error.topics & self.topics):
                self._limits.lower(topics)
                limit = self._limits.batch_bytes(topics)
                raise Outage(f"{error}; assuming that it takes {limit:,} bytes at once") from error
            if isinstance(error, InvalidRecord) and self._sent_times:
                self._sent_times, self._drops_times = False, True
                raise Outage(f"{error}; giving a batch the present time, despite kafka.keep_time") from error
            if isinstance(error, InvalidRecord) and self._compaction.explains_refusal(error.topics):
                raise Outage(f"{error}; giving each record a key") from error
            raise

    def _can_send_less(self, topics: set[str]) -> bool:
        return bool(topics) and not topics & self._overfull

    def _new_producer(self) -> Producer:
        batch_bytes = self._limits.batch_bytes(self.topics)
        self._producer = self._client.producer(self.transactional_id, batch_bytes)
        if unknown := self._limits.unknown(self.topics):
            _count_partitions(self._producer, unknown)  # Which may be what creates them.
            self._limits.look_up(unknown)
            if batch_bytes != self._limits.batch_bytes(self.topics):
                self.close()
                return self._new_producer()
        return self._producer

    def _send(self, producer: Producer, batches: list[ProduceBatch]) -> None:
        counts = _count_partitions(producer, {batch.topic for batch in batches})
        self._overfull = set()
        for batch in map(self._fitted, map(self._keyed, batches)):
            partition = None if batch.partition is None else batch.partition % counts[batch.topic]
            times = None if self._drops_times else batch.times
            self._sent_times |= bool(times)
            producer.send(batch.topic, partition, batch.keys, batch.values, batch.headers, times)

    def _keyed(self, batch: ProduceBatch) -> ProduceBatch:
        if not batch.may_add_keys:
            return batch
        return batch._replace(keys=self._compaction.keys_for(batch.topic, batch.keys, batch.values))

    def _fitted(self, batch: ProduceBatch) -> ProduceBatch:
        """What cannot be made to fit is sent all the same, since compression may get it in."""
        room = self._limits.room(batch.topic)
        header_sizes = batch.header_sizes()
        if _longest(batch.keys) + _longest(batch.values) + max(header_sizes, default=0) <= room:
            return batch
        records = list(zip(batch.keys, batch.values, strict=True))
        if batch.fit:
            records = [batch.fit(record, room) if _size(record) > room else record for record in records]
        if max(map(_size, records)) > room:
            self._overfull.add(batch.topic)
        keys, values = zip(*records, strict=True)
        fits = [_size(record) + size <= room for record, size in zip(records, header_sizes, strict=False)]
        if batch.headers and not all(fits):
            log.warning("a record's headers are too long for the topic %s, so they are left out", batch.topic)
            batch = batch._replace(
                headers=[own if ok else [] for own, ok in zip(batch.headers, fits, strict=True)]
            )
        return batch._replace(keys=keys, values=values)


def _split(batches: list[ProduceBatch], room: int) -> tuple[list[ProduceBatch], list[ProduceBatch], int]:
    """Return the leading records that fit, the others, and the size of the first."""
    size = 0
    for i, batch in enumerate(batches):
        header_sizes = batch.header_sizes()
        own = sum(map(len, filter(None, chain(batch.values, batch.keys)))) + sum(header_sizes)
        if size + own > room and batch.values:
            sizes = np.array(list(map(_size, zip(batch.keys, batch.values, strict=True))))
            sizes += header_sizes or 0
            count = count_within(sizes, room - size)
            rest = [batch.take(slice(count, None))] if count < len(sizes) else []
            return (
                [*batches[:i], batch.take(slice(count))],
                rest + batches[i + 1 :],
                size + int(sizes[:count].sum()),
            )
        size += own
    return batches, [], size


def _longest(parts: Sequence[bytes | None]) -> int:
    return max(map(len, filter(None, parts)), default=0)


def _size(record: Record) -> int:
    key, value = record
    return len(key or b"") + len(value or b"")


def _count_partitions(producer: Producer, topics: set[str]) -> dict[str, int]:
    counts = {topic: producer.partitions(topic) for topic in topics}
    if missing := [topic for topic, count in counts.items() if not count]:
        raise MissingTopic(missing[0])
    return counts


class KafkaSink:
    """One topic. A line keeps the key of the record that it answers, and one partition goes to one."""

    def __init__(
        self, outbox: Outbox, topic: str, shorten: Shorten | None = None, passing: PassThrough | None = None
    ) -> None:
        self.shorten = shorten
        self.serialise: Callable[[list[bytes]], list[bytes]] | None = None  # From JSON to another format.
        self._outbox, self._topic, self._passing = outbox, topic, passing
        outbox.topics.add(topic)

    def open(self, position: Position | None) -> None:
        pass

    def write(self, lines: Strings, origin: Records | None = None, records: Ints | None = None) -> None:
        values = lines.data[lines.starts[0] : lines.ends[-1]].tobytes().split(b"\n") if lines.size else []
        if self.serialise:
            values = self.serialise(values)
        keys: list[bytes | None] = [None] * len(values)
        if origin and origin.keys and records is not None:
            keys = list(map(origin.keys.__getitem__, records.tolist()))
        partition = origin.partition if origin else 0
        batch = ProduceBatch(self._topic, partition, keys, values, self._fit, may_add_keys=True)
        if self._passing and origin and records is not None:
            headers, times = self._passing.headers(origin, records), self._passing.times(origin, records)
            batch = batch._replace(headers=headers, times=times)
        self._outbox.add(batch)

    def flush(self) -> None:
        self._outbox.flush()

    def position(self) -> None:
        return None

    def close(self) -> None:
        self._outbox.close()

    def _fit(self, record: Record, room: int) -> Record:
        key, value = record
        if _size(shortened := self._shortened(key, value, room)) <= room or not key:
            return shortened
        digest = hashlib.sha256(key).hexdigest().encode()  # Equal keys stay equal.
        if _size(rekeyed := self._shortened(digest, value, room)) > room:
            return shortened
        log.warning("a key is too long for the topic %s, so its SHA-256 takes its place", self._topic)
        return rekeyed

    def _shortened(self, key: bytes | None, value: bytes | None, room: int) -> Record:
        if self.shorten and value and _size((key, value)) > room:
            return key, self.shorten(value, max(0, room - len(key or b"")))
        return key, value
