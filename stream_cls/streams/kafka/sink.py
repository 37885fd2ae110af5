"""Publishing to topics, in a way that can be repeated after an outage."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from stream_cls.batch import Ints, Records, Strings
from stream_cls.errors import StreamError
from stream_cls.streams.interface import Position
from stream_cls.streams.kafka.client import Assignment, Client, MissingTopic, Offsets, Partition, Producer


class Parcel(NamedTuple):
    topic: str
    lane: int | None  # Modulo the topic's partitions, it picks one. None leaves that to each key.
    keys: Sequence[bytes | None]
    values: Sequence[bytes]


class Outbox:
    """Holds records for one cluster until they are known to have arrived.

    A producer that has failed is never used again, since it may commit with records missing, or
    carry an aborted transaction's offsets into the next. The next call sends everything anew.
    """

    def __init__(self, client: Client) -> None:
        self.transactional_id: str | None = None  # If set, only `commit` publishes.
        self.topics: set[str] = set()
        self._client = client
        self._producer: Producer | None = None
        self._parcels: list[Parcel] = []
        self._in_transaction = False

    @property
    def waiting(self) -> bool:
        return bool(self._parcels)

    def add(self, parcel: Parcel) -> None:
        self._parcels.append(parcel)

    def connect(self) -> None:
        """Make sure of the topics. Any earlier transaction under this id is settled when this returns."""
        with self._connected() as producer:
            _count_partitions(producer, self.topics)

    def flush(self) -> None:
        if self._parcels and not self.transactional_id:
            with self._connected() as producer:
                self._send(producer)
                producer.flush()
            self.discard()

    def append(self, records: Sequence[tuple[Partition, bytes | None, bytes]]) -> list[int]:
        """Send records now, with the parcels that wait, and return their offsets. None is ever sent anew."""
        with self._connected() as producer:
            self._begin(producer)
            self._send(producer)
            self.discard()
            receipts = [producer.append(*record) for record in records]
            producer.flush()
            return [receipt() for receipt in receipts]

    def commit(self, group: str | Assignment, offsets: Offsets, note: str) -> None:
        with self._connected() as producer:
            self._begin(producer)
            self._send(producer)
            producer.commit(group, offsets, note)
        self._in_transaction = False
        self.discard()

    def discard(self) -> None:
        self._parcels.clear()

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
            if self._producer is None:
                self._producer = self._client.producer(self.transactional_id)
            yield self._producer
        except StreamError:
            self.close()
            raise

    def _send(self, producer: Producer) -> None:
        counts = _count_partitions(producer, {parcel.topic for parcel in self._parcels})
        for topic, lane, keys, values in self._parcels:
            producer.send(topic, None if lane is None else lane % counts[topic], keys, values)


def _count_partitions(producer: Producer, topics: set[str]) -> dict[str, int]:
    counts = {topic: producer.partitions(topic) for topic in topics}
    if missing := [topic for topic, count in counts.items() if not count]:
        raise MissingTopic(missing[0])
    return counts


class KafkaSink:
    """One topic. A line keeps the key of the record that it answers, and one partition goes to one."""

    def __init__(self, outbox: Outbox, topic: str) -> None:
        self._outbox, self._topic = outbox, topic
        outbox.topics.add(topic)

    def open(self, position: Position | None) -> None:
        pass

    def write(self, lines: Strings, origin: Records | None = None, records: Ints | None = None) -> None:
        values = lines.data[lines.starts[0] : lines.ends[-1]].tobytes().split(b"\n") if lines.size else []
        keys: list[bytes | None] = [None] * len(values)
        if origin and origin.keys and records is not None:
            keys = list(map(origin.keys.__getitem__, records.tolist()))
        self._outbox.add(Parcel(self._topic, origin.partition if origin else 0, keys, values))

    def flush(self) -> None:
        self._outbox.flush()

    def position(self) -> None:
        return None

    def close(self) -> None:
        self._outbox.close()
