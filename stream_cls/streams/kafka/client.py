"""All that is asked of a Kafka client library.

Every call ends within about `kafka.timeout_seconds`. It raises `Outage` if waiting may help, and
`StreamError` if not. After either, the consumer or producer is fit only to be closed.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from stream_cls.batch import Records
from stream_cls.errors import StreamError
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.interface import Outage


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}/{self.number}"

    @staticmethod
    def parse(text: str) -> "Partition":
        topic, _, number = text.partition("/")
        return Partition(topic, int(number))


Offsets = Mapping[Partition, int]


class Commit(NamedTuple):
    offset: int
    note: str  # Kafka's "offset metadata".


class OffsetOutOfRange(StreamError):
    """A partition does not hold the offset that was asked for."""


class MissingTopic(Outage):
    def __init__(self, topic: str) -> None:
        super().__init__(f"the topic {topic} does not exist")


class Consumer(Protocol):
    """Reads committed records from assigned partitions."""

    def partitions(self, topic: str) -> int:
        """Count a topic's partitions as of a few seconds ago. A missing topic has none."""

    def first_offsets(self, partitions: Collection[Partition]) -> Offsets: ...

    def end_offsets(self, partitions: Collection[Partition]) -> Offsets:
        """Ask the brokers where the committed records end."""

    def assign(self, offsets: Offsets) -> None:
        """Read just these partitions, from these offsets on."""

    def poll(self, timeout: float, only: Partition | None = None) -> list[Records]:
        """Return a bounded number of records. An outage may look like silence."""

    def position(self, partition: Partition) -> int:
        """Return the next offset, which also moves past transaction markers and aborted records."""

    def high_watermark(self, partition: Partition) -> int | None:
        """Return the partition's end as of the last fetch, if there was one."""

    def committed(self, partitions: Collection[Partition]) -> Mapping[Partition, Commit]:
        """Return the group's commits, once no open transaction can change them."""

    def commit(self, offsets: Offsets, note: str) -> None: ...

    def close(self) -> None:
        """Let go of the connections, without waiting and without fail."""


class Producer(Protocol):
    def partitions(self, topic: str) -> int:
        """Count a topic's partitions, having it created if the brokers do that. A missing one has none."""

    def send(
        self, topic: str, partition: int | None, keys: Sequence[bytes | None], values: Sequence[bytes]
    ) -> None:
        """Queue records. Without a partition, each goes where Java's murmur2 partitioner puts it."""

    def flush(self) -> None:
        """Return only if the brokers have acknowledged every record sent."""

    def begin(self) -> None: ...

    def commit(self, group: str, offsets: Offsets, note: str) -> None:
        """Flush, then commit the transaction with these offsets. After an error the outcome is unknown."""

    def close(self) -> None:
        """Let go of the connections, without waiting and without fail."""


class Client(Protocol):
    def consumer(self, group: str | None) -> Consumer: ...

    def producer(self, transactional_id: str | None) -> Producer:
        """Connect. With an id, first fence its earlier holder and settle that one's transaction."""


def client_for(servers: Sequence[str], settings: KafkaSettings) -> Client:
    from stream_cls.streams.kafka.python_client import PythonClient

    return PythonClient(servers, settings)
