"""What all of confluent-kafka's objects need around them."""

import contextlib
import time
from collections.abc import Collection, Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from stream_cls.streams.kafka.client import Partition
from stream_cls.streams.kafka.native_errors import Failures
from stream_cls.streams.kafka.native_options import Options
from stream_cls.streams.kafka.refusals import Resources
from stream_cls.streams.kafka.watchdog import release_quietly

_NOT_THERE = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.LEADER_NOT_AVAILABLE)
CLOSING_SECONDS = 1.0  # A process that ends while the library is closing may crash.


class Handle:
    def __init__(self, kind: Any, options: Options, timeout: float) -> None:
        self._timeout = timeout
        self._failures = Failures(options["bootstrap.servers"])
        self._counts: dict[str, tuple[int, float]] = {}
        self._used = Resources((), options.get("group.id"), options.get("transactional.id"))
        with Failures(options["bootstrap.servers"]).explained(self._used, lambda _: None):
            self._inner: Any = kind(options | {"error_cb": self._failures.note})

    def partitions(self, topic: str) -> int:
        count, asked_at = self._counts.get(topic, (0, 0.0))
        if not count or time.monotonic() > asked_at + self._timeout:
            self._counts[topic] = (count := len(self.replicas(topic))), time.monotonic()
        return count

    def replicas(self, topic: str) -> list[int]:
        with self._explained([topic]):
            found = self._inner.list_topics(topic, timeout=self._timeout).topics[topic]
            if found.error and found.error.code() not in _NOT_THERE:
                raise KafkaException(found.error)
        return [len(partition.replicas) for partition in found.partitions.values()]

    def close(self) -> None:
        release_quietly(self._release).join(CLOSING_SECONDS)

    def _explained(self, topics: Collection[str] = ()) -> contextlib.AbstractContextManager[None]:
        used = self._used._replace(topics=topics) if topics else self._used
        return self._failures.explained(used, self._find_cause)

    def _find_cause(self, error: Any) -> Any:
        self._inner.poll(0)

    def _release(self) -> None:
        self._inner.close()


def places(offsets: Mapping[Partition, int], note: str | None = None) -> list[Any]:
    noted: dict[str, Any] = {} if note is None else {"metadata": note}
    return [TopicPartition(*partition, offset, **noted) for partition, offset in offsets.items()]


def checked(partitions: list[Any]) -> list[Any]:
    for partition in partitions:
        if partition.error:
            raise KafkaException(partition.error)
    return partitions
