"""All that is asked of a Kafka client library.

Every call ends within about `kafka.timeout_seconds`. It raises `Outage` if waiting may help, and
`StreamError` if not. After either, the consumer or producer is fit only to be closed.
"""

import contextlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from stream_cls.batch import Records
from stream_cls.errors import StreamError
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
Headers = list[tuple[str, bytes]]


def topics_of(partitions: Collection[Partition]) -> set[str]:
    return {partition.topic for partition in partitions}


class Commit(NamedTuple):
    offset: int
    metadata: str


class Assignment(NamedTuple):
    """What a consumer group gave a member in one of its generations."""

    numbers: frozenset[int]  # These partitions of each topic.
    generation: object  # The library's proof of it. A later generation refuses a commit that shows this.


class TopicLayout(NamedTuple):
    partitions: int
    configs: Mapping[str, str]


Receipt = Callable[[], int]
"""Gives a record's offset, once its producer has been flushed."""


class OffsetOutOfRange(StreamError):
    """A partition does not hold the offset that was asked for."""


class MissingTopic(Outage):
    def __init__(self, topic: str) -> None:
        super().__init__(f"the topic {topic} does not exist")


class Consumer(Protocol):
    """Reads from assigned partitions."""

    records_per_poll: int

    def partitions(self, topic: str) -> int:
        """Count a topic's partitions as of a few seconds ago. A missing topic has none."""

    def first_offsets(self, partitions: Collection[Partition]) -> Offsets: ...

    def end_offsets(self, partitions: Collection[Partition]) -> Offsets:
        """Ask the brokers where the records that this consumer may read end."""

    def offsets_at(self, partitions: Collection[Partition], time: int) -> Offsets:
        """Find each partition's first record of this time, in milliseconds, or later. One may have none."""

    def assign(self, offsets: Offsets) -> None:
        """Read just these partitions, from these offsets on."""

    def poll(self, timeout: float, only: Collection[Partition] | None = None) -> list[Records]:
        """Return a bounded amount, from all partitions or some. An outage may look like silence."""

    def position(self, partition: Partition) -> int:
        """Return the next offset, which also moves past transaction markers and aborted records."""

    def high_watermark(self, partition: Partition) -> int | None:
        """Return the partition's end as of the last fetch, if there was one."""

    def committed(self, partitions: Collection[Partition]) -> Mapping[Partition, Commit]:
        """Return the group's commits, once no open transaction can change them."""

    def commit(self, offsets: Offsets, metadata: str) -> None: ...

    def close(self) -> None:
        """Let go of the connections, within a second and without fail."""


class Producer(Protocol):
    def partitions(self, topic: str) -> int:
        """Count a topic's partitions, having it created if the brokers do that. A missing one has none."""

    def send(
        self,
        topic: str,
        partition: int | None,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        headers: Sequence[Headers] | None = None,
        times: Sequence[int] | None = None,
    ) -> None:
        """Queue records. Without a partition, each goes where Java's murmur2 partitioner puts it.

        A time of 0 stands for the present.
        """

    def append(self, partition: Partition, key: bytes | None, value: bytes) -> Receipt:
        """Queue one record whose offset matters."""

    def flush(self) -> None:
        """Wait until the brokers have every record. In a transaction, a failure may show only at `commit`."""

    def begin(self) -> None: ...

    def commit(self, group: str | Assignment, offsets: Offsets, metadata: str) -> None:
        """Flush, then commit the transaction with these offsets. After an error the outcome is unknown."""

    def close(self) -> None:
        """Let go of the connections, within a second and without fail."""


class Member(Protocol):
    """Holds a place in a consumer group, and reads nothing. Topics are assigned by range."""

    def poll(self) -> None:
        """Take part for a moment. Call it again at once, for a rebalance makes progress only meanwhile."""

    def close(self) -> None:
        """Leave the group, if that can be done quickly, and without fail."""


Listener = Callable[[Assignment | None], None]
"""Is told, on any thread, of each assignment and of its end. The rebalance waits until it returns."""


class Admin(Protocol):
    def brokers(self) -> int:
        """Count them, which takes no right."""

    def replicas(self, topic: str) -> list[int]:
        """Count the replicas of each partition, which takes only Describe. A missing topic has none."""

    def layout(self, topic: str) -> TopicLayout | None:
        """Describe a topic, if it exists. That takes DescribeConfigs."""

    def topic_id(self, topic: str) -> str | None:
        """Return what tells a topic from an earlier one of its name. Brokers before 2.8 have nothing."""

    def create(self, topic: str, layout: TopicLayout, replicas: int | None, *, trial: bool = False) -> None:
        """Create a topic, unless it exists by now. A trial only asks, and may follow a `ConfigRefused`."""

    def delete_before(self, offsets: Offsets) -> None: ...

    def close(self) -> None:
        """Let go of the connections, within a second and without fail."""


class Client(Protocol):
    def consumer(self, group: str | None, *, committed_only: bool = True) -> Consumer: ...

    def member(self, group: str, topics: Sequence[str], session: float, listener: Listener) -> Member: ...

    def admin(self) -> Admin: ...

    def producer(self, transactional_id: str | None, batch_bytes: int | None = None) -> Producer:
        """Connect. With an id, first fence its earlier holder and settle that one's transaction.

        A batch of several records takes at most `batch_bytes`.
        """


def stated_configs(client: Client, topics: Collection[str], name: str) -> dict[str, str]:
    """Return one setting of each topic for which the brokers tell it. That takes DescribeConfigs."""
    stated = {}
    for topic in topics:  # An admin that has failed is fit only to be closed.
        with contextlib.suppress(StreamError), contextlib.closing(client.admin()) as admin:
            if (layout := admin.layout(topic)) and layout.configs.get(name):
                stated[topic] = layout.configs[name]
    return stated
