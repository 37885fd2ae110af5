"""Sorts librdkafka's errors into those that waiting may cure and those that it will not."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from confluent_kafka import KafkaError, KafkaException

from stream_cls.errors import StreamError
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka import security
from stream_cls.streams.kafka.client import OffsetOutOfRange
from stream_cls.streams.kafka.refusals import Resources, refusal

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


def is_refusal(error: Any) -> bool:
    return bool(error) and (error.name() in _REFUSALS or error.name().endswith("AUTHORIZATION_FAILED"))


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
            return security.wrong_password(servers)
        if "certificate verify failed" in cause:
            return security.untrusted(servers, cause)
        if is_refusal(error):
            return refusal(servers, error.code(), error.str(), used)
        if name in _SILENCES:
            return security.no_answer(servers, cause, hung_up=not self._answered and "refused" not in cause)
        return Outage(f"Kafka at {servers} failed: {error.str()}")


def timed_out() -> Exception:
    return KafkaException(KafkaError(KafkaError._TIMED_OUT))
