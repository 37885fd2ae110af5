"""What all of confluent-kafka's objects need around them, and which of their errors waiting may cure."""

import contextlib
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicPartition

from stream_cls.errors import StreamError
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka import security
from stream_cls.streams.kafka.client import OffsetOutOfRange, Partition
from stream_cls.streams.kafka.native_options import Options, tokens_in
from stream_cls.streams.kafka.refusals import Resources, refusal
from stream_cls.streams.kafka.tokens import Tokens
from stream_cls.streams.kafka.watchdog import release_quietly

_OUT_OF_RANGE = ("_AUTO_OFFSET_RESET", "OFFSET_OUT_OF_RANGE", "_LOG_TRUNCATION")
_SILENCES = (
    "_TIMED_OUT",
    "_TIMED_OUT_QUEUE",
    "_MSG_TIMED_OUT",
    "_TRANSPORT",
    "_ALL_BROKERS_DOWN",
    "_WAIT_COORD",
)
_REFUSALS = (
    *("_BAD_COMPRESSION", "_BAD_MSG", "_INVALID_ARG", "_NOT_IMPLEMENTED", "_UNSUPPORTED_FEATURE"),
    *("INCONSISTENT_GROUP_PROTOCOL", "INVALID_MSG", "INVALID_RECORD", "INVALID_REPLICATION_FACTOR"),
    *("INVALID_SESSION_TIMEOUT", "INVALID_TRANSACTION_TIMEOUT", "MSG_SIZE_TOO_LARGE", "POLICY_VIOLATION"),
    *(
        "RECORD_LIST_TOO_LARGE",
        "INVALID_CONFIG",
        "INVALID_TIMESTAMP",
        "TOPIC_EXCEPTION",
        "UNSUPPORTED_VERSION",
    ),
)

_NOT_THERE = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.LEADER_NOT_AVAILABLE)
CLOSING_SECONDS = 1.0  # A process that ends while the library is closing may crash.


def is_refusal(error: Any) -> bool:
    return bool(error) and (error.name() in _REFUSALS or error.name().endswith("AUTHORIZATION_FAILED"))


class Failures:
    """Keeps the last reason why a connection failed, which the library reports only to a callback."""

    def __init__(self, servers: str, tokens: Tokens | None = None) -> None:
        self._servers, self._tokens = servers, tokens
        self._cause = ""
        self._answered = False

    def note(self, error: Any) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._cause = str(error.str())

    @contextlib.contextmanager
    def explained(self, used: Resources, find_cause: Callable[[Any], Any]) -> Iterator[None]:
        """`find_cause` serves the callbacks, and returns the refusal behind an error if there is one."""
        try:
            yield
        except KafkaException as failure:
            error = failure.args[0]
            with contextlib.suppress(KafkaException):
                error = find_cause(error) or error
            raise self._translate(error, used) from failure
        self._cause, self._answered = "", True

    def _translate(self, error: Any, used: Resources) -> StreamError:
        name, servers, cause = error.name(), self._servers, self._cause
        if name in _OUT_OF_RANGE:
            return OffsetOutOfRange(error.str())
        if "Unsupported SASL mechanism" in cause:
            return security.wrong_mechanism(servers)
        if "SASL authentication error" in cause:
            reason = cause.partition("SASL authentication error: ")[2].rpartition(" (after ")[0]
            return self._tokens.refusal(servers, reason) if self._tokens else security.wrong_password(servers)
        if "certificate verify failed" in cause:
            return security.untrusted(servers, cause)
        if is_refusal(error):
            return refusal(servers, error.code(), error.str(), used)
        if name in _SILENCES:
            return security.no_answer(servers, cause, hung_up=not self._answered and "refused" not in cause)
        return Outage(f"Kafka at {servers} failed: {error.str()}")


def timed_out() -> Exception:
    return KafkaException(KafkaError(KafkaError._TIMED_OUT))


class Handle:
    def __init__(self, kind: Any, options: Options, timeout: float) -> None:
        self._timeout = timeout
        self._tokens = tokens_in(options)
        if self._tokens:
            self._tokens.current()  # The library would wait for one, and not say why there is none.
        self._failures = Failures(options["bootstrap.servers"], self._tokens)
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
        if self._tokens:
            self._tokens.accepted = True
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


def native_offsets(offsets: Mapping[Partition, int], metadata: str | None = None) -> list[Any]:
    extra: dict[str, Any] = {} if metadata is None else {"metadata": metadata}
    return [TopicPartition(*partition, offset, **extra) for partition, offset in offsets.items()]


def checked(partitions: list[Any]) -> list[Any]:
    for partition in partitions:
        if partition.error:
            raise KafkaException(partition.error)
    return partitions
