"""kafka-python behind the client interface, with guards for the ways in which it hangs or loses records."""

import contextlib
import time
import uuid
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import chain, repeat
from typing import Any, TypeVar

import numpy as np
from kafka import (
    ConsumerRebalanceListener,
    KafkaAdminClient,
    KafkaConsumer,
    KafkaProducer,
    OffsetAndMetadata,
    TopicPartition,
    errors,
)
from kafka.admin import ConfigResource, ConfigResourceType

from stream_cls.batch import Records
from stream_cls.errors import StreamError
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.kafka.client import (
    Assignment,
    Commit,
    Headers,
    Listener,
    MissingTopic,
    Offsets,
    Partition,
    Receipt,
    TopicLayout,
    topics_of,
)
from stream_cls.streams.kafka.python_errors import is_refusal, translate
from stream_cls.streams.kafka.python_options import (
    Options,
    admin_options,
    consumer_options,
    member_options,
    producer_options,
    tokens_in,
)
from stream_cls.streams.kafka.python_patches import end_abandoned_waits, keep_last_reply, never_split_batches
from stream_cls.streams.kafka.refusals import Resources, blaming_the_coordinator
from stream_cls.streams.kafka.watchdog import Watchdog

T = TypeVar("T")

# confluent-kafka writes this after the metadata, and reads on through memory until it finds one.
_END_OF_METADATA = "\0"


class PythonClient:
    def __init__(self, servers: Sequence[str], settings: KafkaSettings) -> None:
        self._servers, self._settings = servers, settings
        consumer_options(servers, settings, None)  # A bad option is refused before anything is read.
        producer_options(servers, settings, None)

    def consumer(self, group: str | None, *, committed_only: bool = True) -> "PythonConsumer":
        options = consumer_options(self._servers, self._settings, group)
        if not committed_only:
            options["isolation_level"] = "read_uncommitted"
        return PythonConsumer(options, self._settings.timeout_seconds)

    def member(self, group: str, topics: Sequence[str], session: float, listener: Listener) -> "PythonMember":
        options = member_options(self._servers, self._settings, group, session)
        return PythonMember(options, self._settings.timeout_seconds + session, topics, listener)

    def admin(self) -> "PythonAdmin":
        options = admin_options(self._servers, self._settings)
        return PythonAdmin(KafkaAdminClient, options, self._settings.timeout_seconds)

    def producer(self, transactional_id: str | None, batch_bytes: int | None = None) -> "PythonProducer":
        options = producer_options(self._servers, self._settings, transactional_id)
        if batch_bytes:
            options["batch_size"] = min(options["batch_size"], batch_bytes)
        return PythonProducer(options, self._settings.timeout_seconds)


class _Guarded:
    """One of the library's objects. Several of their calls take no timeout, so a watchdog makes them."""

    def __init__(self, kind: Any, options: Options, timeout: float) -> None:
        self._servers = ",".join(options["bootstrap_servers"])
        self._timeout = timeout
        self._used = Resources((), options.get("group_id"), options.get("transactional_id"))
        self._tokens = tokens_in(options)
        if self._tokens:
            self._tokens.current()  # The library would only log why there is none.
        self._watchdog = Watchdog(timeout)
        self._inner: Any = None
        self._network: Any = None

        def keep_network(**config: Any) -> Any:
            # A constructor that fails leaves its thread and sockets open, so keep a way to close them.
            self._network = kind.DEFAULT_CONFIG["kafka_client"](**config)
            keep_last_reply(self._network)
            return self._network

        def connect() -> None:
            self._inner = kind(**options, kafka_client=keep_network)

        try:
            self._call(connect)
        except Exception:
            self.close()
            raise
        if self._tokens:
            self._tokens.accepted = True

    def close(self) -> None:
        self._watchdog.close(lambda: self._release() if self._inner else self._network.close())

    def _call(self, function: Callable[[], T], topics: Collection[str] = ()) -> T:
        started = time.monotonic()
        try:
            return self._watchdog.call(function)
        except Exception as error:
            raise self._explain(error, topics, started) from error

    def _explain(self, error: Exception, topics: Collection[str], started: float) -> StreamError:
        used = self._used._replace(topics=topics or self._used.topics)
        return translate(error, self._servers, used, started, self._tokens, connecting=self._inner is None)

    def _release(self) -> None:
        raise NotImplementedError


class PythonConsumer(_Guarded):
    def __init__(self, options: Options, timeout: float) -> None:
        super().__init__(KafkaConsumer, options, timeout)
        self.records_per_poll = int(options["max_poll_records"])

    def partitions(self, topic: str) -> int:
        return len(self._call(lambda: self._inner.partitions_for_topic(topic), [topic]))

    def first_offsets(self, partitions: Collection[Partition]) -> Offsets:
        return self._look_up(self._inner.beginning_offsets, partitions)

    def end_offsets(self, partitions: Collection[Partition]) -> Offsets:
        return self._look_up(self._inner.end_offsets, partitions)

    def offsets_at(self, partitions: Collection[Partition], time: int) -> Offsets:
        wanted = {TopicPartition(*partition): time for partition in partitions}
        found = self._call(lambda: self._inner.offsets_for_times(wanted), topics_of(partitions))
        return {Partition(*partition): first.offset for partition, first in found.items() if first}

    def assign(self, offsets: Offsets) -> None:
        self._used = self._used._replace(topics=topics_of(offsets))
        self._inner.assign([TopicPartition(*partition) for partition in offsets])
        for partition, offset in offsets.items():
            self._inner.seek(TopicPartition(*partition), offset)

    def poll(self, timeout: float, only: Collection[Partition] | None = None) -> list[Records]:
        unwanted = {p for p in self._inner.assignment() if only is not None and Partition(*p) not in only}
        if unwanted != (paused := self._inner.paused()):
            self._inner.resume(*paused - unwanted)
            self._inner.pause(*unwanted)
        fetched = self._call(lambda: self._inner.poll(timeout_ms=1000 * timeout))
        return [_records(Partition(*partition), messages) for partition, messages in fetched.items()]

    def position(self, partition: Partition) -> int:
        return int(self._call(lambda: self._inner.position(TopicPartition(*partition))))

    def high_watermark(self, partition: Partition) -> int | None:
        offset: int | None = self._inner.highwater(TopicPartition(*partition))
        return offset

    def committed(self, partitions: Collection[Partition]) -> Mapping[Partition, Commit]:
        def commit_of(partition: Partition) -> Any:
            return self._call(lambda: self._inner.committed(TopicPartition(*partition), metadata=True))

        return {
            partition: Commit(found.offset, (found.metadata or "").removesuffix(_END_OF_METADATA))
            for partition in partitions
            if (found := commit_of(partition))
        }

    def commit(self, offsets: Offsets, metadata: str) -> None:
        self._call(
            lambda: self._inner.commit(_with_metadata(offsets, metadata), timeout_ms=1000 * self._timeout)
        )

    def _look_up(self, method: Any, partitions: Collection[Partition]) -> Offsets:
        found = self._call(lambda: method([TopicPartition(*p) for p in partitions]), topics_of(partitions))
        return {Partition(*partition): offset for partition, offset in found.items()}

    def _release(self) -> None:
        self._inner.close(autocommit=False, timeout_ms=0)


class PythonProducer(_Guarded):
    def __init__(self, options: Options, timeout: float) -> None:
        super().__init__(KafkaProducer, options, timeout)
        self._unconfirmed: dict[str, list[Any]] = {}  # The records' futures, by topic.
        never_split_batches(self._inner)
        end_abandoned_waits(self._inner, lambda: self._watchdog.closed)
        if options["transactional_id"]:
            self._init_transactions()

    def partitions(self, topic: str) -> int:
        def count() -> int:
            try:
                return len(self._inner.partitions_for(topic))
            except (errors.KafkaTimeoutError, errors.UnknownTopicOrPartitionError):
                return 0  # It waits for a missing topic until its time is up.

        return self._call(count, [topic])

    def send(
        self,
        topic: str,
        partition: int | None,
        keys: Sequence[bytes | None],
        values: Sequence[bytes | None],
        headers: Sequence[Headers] | None = None,
        times: Sequence[int] | None = None,
    ) -> None:
        stamps = [time or None for time in times] if times else repeat(None)
        columns = repeat(topic), values, keys, headers or repeat(None), repeat(partition), stamps
        futures = self._unconfirmed.setdefault(topic, [])
        self._sending(lambda: futures.extend(map(self._inner.send, *columns)))

    def append(self, partition: Partition, key: bytes | None, value: bytes) -> Receipt:
        self.send(partition.topic, partition.number, [key], [value])
        future = self._unconfirmed[partition.topic][-1]
        return lambda: int(future.value.offset)

    def flush(self) -> None:
        self._sending(self._confirm)

    def begin(self) -> None:
        self._call(self._inner.begin_transaction)

    def commit(self, group: str | Assignment, offsets: Offsets, metadata: str) -> None:
        def commit() -> None:
            self._confirm()
            if offsets:
                committer = group.generation if isinstance(group, Assignment) else group
                self._inner.send_offsets_to_transaction(_with_metadata(offsets, metadata), committer)
            self._inner.commit_transaction()

        self._used = self._used._replace(group=group if isinstance(group, str) else None)
        self._sending(commit)

    def _sending(self, function: Callable[[], None]) -> None:
        """One refused record fails others too, so look for it behind any failure."""
        started = time.monotonic()
        try:
            self._call(function, self._unconfirmed)
        except StreamError:
            sent = ((topic, each) for topic, futures in self._unconfirmed.items() for each in futures)
            if refused := {topic: each.exception for topic, each in sent if is_refusal(each.exception)}:
                cause = next(iter(refused.values()))
                raise self._explain(cause, refused, started) from cause
            raise

    def _confirm(self) -> None:
        """Check every record: `flush` returns, and a transaction commits, even if some have failed."""
        self._inner.flush(self._timeout)
        for future in chain.from_iterable(self._unconfirmed.values()):
            if not future.succeeded():
                future.get(self._timeout)
        self._unconfirmed.clear()

    def _init_transactions(self) -> None:
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            with blaming_the_coordinator(self._servers):  # The library has just connected.
                self._call(self._inner.init_transactions)
            on_failure.pop_all()

    def _release(self) -> None:
        try:
            self._inner.close(timeout=0)
        except errors.KafkaTimeoutError:  # It stays open while records wait, so let those expire.
            self._inner.flush()
            self._inner.close(timeout=0)


class PythonMember(_Guarded):
    def __init__(self, options: Options, timeout: float, topics: Sequence[str], listener: Listener) -> None:
        super().__init__(KafkaConsumer, options, timeout)
        self._inner.subscribe(list(topics), listener=_Rebalances(self._inner, listener))
        self._unknown, self._used = list(topics), self._used._replace(topics=topics)

    def poll(self) -> None:
        while self._unknown:  # As the group's leader, it would hand out no partition of such a topic.
            self._call(lambda: self._inner.partitions_for_topic(self._unknown.pop()))
        self._call(lambda: self._inner.poll(timeout_ms=500))

    def close(self) -> None:
        self._watchdog.close(lambda: self._release() if self._inner else self._network.close()).join(1)

    def _release(self) -> None:
        self._inner.close(autocommit=False, timeout_ms=1000)


class _Rebalances(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(self, consumer: Any, listener: Listener) -> None:
        self._consumer, self._listener = consumer, listener

    def on_partitions_assigned(self, assigned: Collection[Any]) -> None:
        self._consumer.pause(*assigned)
        numbers = frozenset(partition.partition for partition in assigned)
        self._listener(Assignment(numbers, self._consumer.group_metadata()))

    def on_partitions_revoked(self, revoked: Collection[Any]) -> None:
        self._listener(None)


class PythonAdmin(_Guarded):
    def brokers(self) -> int:
        return len(self._call(self._inner.describe_cluster)["brokers"])

    def replicas(self, topic: str) -> list[int]:
        def describe() -> list[int]:
            [found] = self._inner.describe_topics([topic])
            if found["error_code"] not in (0, errors.UnknownTopicOrPartitionError.errno):
                raise errors.for_code(found["error_code"])(topic)
            return [len(partition["replica_nodes"]) for partition in found["partitions"]]

        return self._call(describe, [topic])

    def layout(self, topic: str) -> TopicLayout | None:
        if not (count := len(self.replicas(topic))):
            return None

        def describe() -> TopicLayout:
            resource = ConfigResource(ConfigResourceType.TOPIC, topic)
            configs = self._inner.describe_configs([resource], config_filter="all")["topic"][topic]
            if not configs:  # The library drops this request's error.
                raise errors.TopicAuthorizationFailedError(f"cannot read the configuration of {topic}")
            return TopicLayout(count, {name: each["value"] for name, each in configs.items()})

        return self._call(describe, [topic])

    def topic_id(self, topic: str) -> str | None:
        [found] = self._call(lambda: self._inner.describe_topics([topic]), [topic])
        if found["error_code"]:
            raise MissingTopic(topic)
        number = uuid.UUID(str(found.get("topic_id") or uuid.UUID(int=0))).int
        return f"{number:032x}" if number else None

    def create(self, topic: str, layout: TopicLayout, replicas: int | None, *, trial: bool = False) -> None:
        def create() -> None:
            wanted = {"num_partitions": layout.partitions, "replication_factor": replicas or -1}
            request = {topic: wanted | {"configs": layout.configs}}
            [found] = self._inner.create_topics(request, validate_only=trial, raise_errors=False)["topics"]
            if found["error_code"] not in (0, errors.TopicAlreadyExistsError.errno):
                raise errors.for_code(found["error_code"])(found.get("error_message"))

        self._call(create, [topic])

    def delete_before(self, offsets: Offsets) -> None:
        wanted = {TopicPartition(*partition): offset for partition, offset in offsets.items()}
        self._call(lambda: self._inner.delete_records(wanted), topics_of(offsets))

    def _release(self) -> None:
        self._inner.close()


def _records(partition: Partition, messages: list[Any]) -> Records:
    headers = [message.headers for message in messages]
    return Records(
        source=str(partition),
        values=[message.value for message in messages],
        places=np.array([message.offset for message in messages], np.int64),
        keys=[message.key for message in messages],
        times=np.array([message.timestamp for message in messages], np.int64).clip(0),
        partition=partition.number,
        headers=headers if any(headers) else None,
    )


def _with_metadata(offsets: Offsets, metadata: str) -> dict[Any, Any]:
    return {
        TopicPartition(*p): OffsetAndMetadata(at, metadata + _END_OF_METADATA, -1)
        for p, at in offsets.items()
    }
