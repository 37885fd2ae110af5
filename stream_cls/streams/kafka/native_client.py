"""confluent-kafka, and so librdkafka, behind the client interface."""

import contextlib
import time
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from itertools import repeat
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicCollection
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, ResourceType  # type: ignore[attr-defined]

from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.kafka.client import (
    Assignment,
    Headers,
    Listener,
    Offsets,
    Partition,
    Receipt,
    TopicLayout,
    topics_of,
)
from stream_cls.streams.kafka.native_consumer import NativeConsumer, NativeMember
from stream_cls.streams.kafka.native_handle import (
    CLOSING_SECONDS,
    Handle,
    is_refusal,
    native_offsets,
    timed_out,
)
from stream_cls.streams.kafka.native_options import (
    RECORDS_PER_POLL,
    Options,
    connection,
    consumer_options,
    member_options,
    producer_options,
)
from stream_cls.streams.kafka.refusals import blaming_the_coordinator
from stream_cls.streams.kafka.watchdog import Watchdog

_BY_KEY = -1
_AFTERMATHS = ("_STATE", "_PURGE_QUEUE", "_PURGE_INFLIGHT", "_INVALID_DIFFERENT_RECORD")
_CREATION_SECONDS = 1.0  # For a topic that the brokers make when it is first asked for.


class NativeClient:
    def __init__(self, servers: Sequence[str], settings: KafkaSettings) -> None:
        self._servers, self._settings, self._timeout = servers, settings, settings.timeout_seconds
        consumer_options(servers, settings, None)  # A bad option is refused before anything is read.
        producer_options(servers, settings, None)

    def consumer(self, group: str | None, *, committed_only: bool = True) -> NativeConsumer:
        options = consumer_options(self._servers, self._settings, group)
        if not committed_only:
            options["isolation.level"] = "read_uncommitted"
        most = int(self._settings.consumer_options.get(RECORDS_PER_POLL, 10_000))
        return NativeConsumer(options, self._timeout, most, has_group=group is not None)

    def member(self, group: str, topics: Sequence[str], session: float, listener: Listener) -> NativeMember:
        options = member_options(self._servers, self._settings, group, session)
        return NativeMember(options, self._timeout, topics, listener)

    def admin(self) -> "NativeAdmin":
        options = connection(self._servers, self._settings) | {"allow.auto.create.topics": False}
        return NativeAdmin(AdminClient, options, self._timeout)

    def producer(self, transactional_id: str | None, batch_bytes: int | None = None) -> "NativeProducer":
        options = producer_options(self._servers, self._settings, transactional_id)
        if batch_bytes:
            options["batch.size"] = min(int(options["batch.size"]), batch_bytes)
        return NativeProducer(options, self._timeout)


class NativeProducer(Handle):
    def __init__(self, options: Options, timeout: float) -> None:
        super().__init__(Producer, options, timeout)
        self._watchdog = Watchdog(timeout + 1)
        self._errors: list[tuple[str, Any]] = []  # With their topics.
        self._topics: set[str] = set()  # Those that a refusal may be about.
        self._used = self._used._replace(topics=self._topics)
        self._groups: dict[str, object] = {}
        self._transactional = "transactional.id" in options
        if self._transactional:
            with contextlib.ExitStack() as on_failure:
                on_failure.callback(self.close)
                self._guarded("cluster_id")  # Any broker can answer this.
                with blaming_the_coordinator(options["bootstrap.servers"]):
                    self._guarded("init_transactions")
                on_failure.pop_all()

    def partitions(self, topic: str) -> int:
        deadline = time.monotonic() + _CREATION_SECONDS
        while not (count := super().partitions(topic)) and time.monotonic() < deadline:
            time.sleep(_CREATION_SECONDS / 20)
        return count

    def send(
        self,
        topic: str,
        partition: int | None,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        headers: Sequence[Headers] | None = None,
        times: Sequence[int] | None = None,
    ) -> None:
        # The library itself fails a transaction that lacks a record, which spares a callback for each.
        callback = None if self._transactional else self._delivered
        further: list[Iterable[object]] = [repeat(callback)] if callback else []
        if headers or times:  # The callback has two names, and so two places.
            further = [repeat(callback), repeat(None), times or repeat(0), headers or repeat(None)]
        partitions = repeat(_BY_KEY if partition is None else partition)
        self._topics.add(topic)
        with self._explained():
            deque(map(self._inner.produce, repeat(topic), values, keys, partitions, *further), maxlen=0)

    def append(self, partition: Partition, key: bytes | None, value: bytes) -> Receipt:
        offsets: list[int] = []

        def delivered(error: Any, message: Any) -> None:
            self._delivered(error, message)
            offsets.append(message.offset())

        self._topics.add(partition.topic)
        with self._explained():
            self._inner.produce(partition.topic, value, key, partition.number, delivered)
        return lambda: offsets[0]

    def flush(self) -> None:
        with self._explained():
            if self._inner.flush(self._timeout):
                raise timed_out()
            if self._errors:
                raise KafkaException(self._errors[0][1])

    def begin(self) -> None:
        with self._explained():
            self._inner.begin_transaction()

    def commit(self, group: str | Assignment, offsets: Offsets, metadata: str) -> None:
        self.flush()
        self._used = self._used._replace(group=group if isinstance(group, str) else None)
        if offsets:
            committer = group.generation if isinstance(group, Assignment) else self._outsider(group)
            self._guarded("send_offsets_to_transaction", native_offsets(offsets, metadata), committer)
        self._guarded("commit_transaction")

    def _guarded(self, method: str, *arguments: object) -> None:
        """After a broker's restart, a call for a transaction has been seen to ignore its timeout.

        The method goes by name, since a traceback that held it would keep the library's threads alive.
        """
        with self._explained():
            try:
                self._watchdog.call(lambda: getattr(self._inner, method)(*arguments, self._timeout))
            except TimeoutError:
                raise timed_out() from None

    def close(self) -> None:
        self._watchdog.close(self._release).join(CLOSING_SECONDS)

    def _delivered(self, error: Any, message: Any) -> None:
        if error:
            self._errors.append((message.topic(), error))

    def _find_cause(self, error: Any) -> Any:
        """One refused record fails others too, and every later call of its transaction."""
        self._inner.poll(0)
        if refused := {topic: cause for topic, cause in self._errors if is_refusal(cause)}:
            self._topics.intersection_update(refused)
            return next(iter(refused.values()))
        if self._transactional and error.name() in _AFTERMATHS:
            try:  # In a failed transaction, this raises what failed it.
                self._watchdog.call(lambda: self._inner.begin_transaction())
            except (KafkaException, TimeoutError) as failure:
                return next(filter(is_refusal, failure.args), None)
        return None

    def _outsider(self, group: str) -> object:
        """Return the metadata of one who commits for a group without being a member."""
        if group not in self._groups:
            with contextlib.closing(Consumer({"group.id": group, "log_level": 0})) as unconnected:
                self._groups[group] = unconnected.consumer_group_metadata()
        return self._groups[group]

    def _release(self) -> None:
        inner, self._inner = self._inner, None  # Its `close` would wait to abort a transaction.
        inner.purge()


class NativeAdmin(Handle):
    def brokers(self) -> int:
        with self._explained():
            return len(self._inner.describe_cluster(request_timeout=self._timeout).result().nodes)

    def layout(self, topic: str) -> TopicLayout | None:
        if not (count := self.partitions(topic)):
            return None
        resources = [ConfigResource(ResourceType.TOPIC, topic)]
        futures = self._inner.describe_configs(resources, request_timeout=self._timeout)
        [configs] = self._results(futures, [topic])
        return TopicLayout(count, {name: entry.value for name, entry in configs.items()})

    def topic_id(self, topic: str) -> str | None:
        futures = self._inner.describe_topics(TopicCollection([topic]), request_timeout=self._timeout)
        id_ = self._results(futures, [topic])[0].topic_id
        high, low = id_.get_most_significant_bits() % 2**64, id_.get_least_significant_bits() % 2**64
        return f"{high:016x}{low:016x}" if high or low else None

    def create(self, topic: str, layout: TopicLayout, replicas: int | None, *, trial: bool = False) -> None:
        wanted = NewTopic(topic, layout.partitions, replicas or -1, config=dict(layout.configs))
        with self._explained([topic]):
            try:
                self._inner.create_topics([wanted], request_timeout=self._timeout, validate_only=trial)[
                    topic
                ].result()
            except KafkaException as failure:
                if failure.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise

    def delete_before(self, offsets: Offsets) -> None:
        futures = self._inner.delete_records(native_offsets(offsets), request_timeout=self._timeout)
        self._results(futures, topics_of(offsets))

    def _results(self, futures: dict[Any, Any], topics: Collection[str]) -> list[Any]:
        with self._explained(topics):
            return [future.result() for future in futures.values()]

    def _release(self) -> None:
        self._inner = None
