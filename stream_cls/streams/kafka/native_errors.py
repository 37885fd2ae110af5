"""Sorts librdkafka's errors into those that waiting may cure and those that it will not."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from stream_cls.errors import StreamError
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka import security
from stream_cls.streams.kafka.client import OffsetOutOfRange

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
    *("RECORD_LIST_TOO_LARGE", "TOPIC_EXCEPTION", "UNSUPPORTED_VERSION"),
)


class Failures:
    """Keeps the last reason why a connection failed, which the library reports only to a callback."""

    def __init__(self, servers: str) -> None:
        self._servers = servers
        self._cause = ""
        self._answered = False

    def note(self, error: Any) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._cause = str(error.str())

    @contextlib.contextmanager
    def explained(self, serve_callbacks: Callable[[], object]) -> Iterator[None]:
        try:
            yield
        except KafkaException as failure:
            with contextlib.suppress(KafkaException):
                serve_callbacks()
            raise self._translate(failure.args[0]) from failure
        self._cause, self._answered = "", True

    def _translate(self, error: Any) -> StreamError:
        name, servers, cause = error.name(), self._servers, self._cause
        if name in _OUT_OF_RANGE:
            return OffsetOutOfRange(error.str())
        if "Unsupported SASL mechanism" in cause:
            return security.wrong_mechanism(servers)
        if "SASL authentication error" in cause:
            return security.wrong_password(servers)
        if "certificate verify failed" in cause:
            return security.untrusted(servers, cause)
        if name in _REFUSALS or name.endswith("AUTHORIZATION_FAILED"):
            return StreamError(f"Kafka at {servers} cannot be used: {error.str()}")
        if name in _SILENCES:
            return security.no_answer(servers, cause, hung_up=not self._answered and "refused" not in cause)
        return Outage(f"Kafka at {servers} failed: {error.str()}")


def timed_out() -> Exception:
    return KafkaException(KafkaError(KafkaError._TIMED_OUT))
