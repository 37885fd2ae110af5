"""Sorts kafka-python's errors into those that waiting may cure and those that it will not."""

import logging
import time
from collections import deque

from kafka import errors

from stream_cls.errors import StreamError
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka import security
from stream_cls.streams.kafka.client import OffsetOutOfRange
from stream_cls.streams.kafka.refusals import Resources, refusal
from stream_cls.streams.kafka.tokens import Tokens

_REFUSALS = (
    errors.AuthorizationError,
    errors.CorruptRecordError,
    errors.IllegalSaslStateError,
    errors.IncompatibleBrokerVersion,
    errors.InconsistentGroupProtocolError,
    errors.InvalidConfigurationError,
    errors.InvalidRecordError,
    errors.InvalidReplicationFactorError,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTimestampError,
    errors.InvalidTopicError,
    errors.InvalidTransactionTimeoutError,
    errors.KafkaConfigurationError,
    errors.MessageSizeTooLargeError,
    errors.PolicyViolationError,
    errors.RecordListTooLargeError,
    errors.UnsupportedCodecError,
    errors.UnsupportedVersionError,
    ValueError,
)
_CONNECTION_FAILURES = (
    OSError,
    errors.InvalidReceiveError,  # What a TLS listener says to a plain client.
    errors.KafkaConnectionError,
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
)


class _ConnectionFailures(logging.Handler):
    """Keeps the reasons why connections failed, which the library logs but does not raise."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._recent: deque[tuple[float, str]] = deque(
            maxlen=64
        )  # An error itself would keep its socket open.

    def emit(self, record: logging.LogRecord) -> None:
        for argument in record.args or ():
            if isinstance(argument, _CONNECTION_FAILURES):
                self._recent.append((time.monotonic(), str(argument)))

    def since(self, start: float) -> str:
        """Return the last, unless signing in failed: the hang-up that follows would hide that."""
        failures = ["", *(failure for when, failure in list(self._recent) if when >= start)]
        return next((failure for failure in failures if "Sasl" in failure), failures[-1])


_failures = _ConnectionFailures()
# The library's own log repeats each failed attempt, and at debug level it holds records and secrets.
logging.getLogger("kafka").addHandler(_failures)
logging.getLogger("kafka").propagate = False


def is_refusal(error: object) -> bool:
    return isinstance(error, _REFUSALS)


def translate(
    error: Exception,
    servers: str,
    used: Resources,
    started: float,
    tokens: Tokens | None,
    *,
    connecting: bool,
) -> StreamError:
    """Explain the failure of a call that began at `started`."""
    cause = _failures.since(started)
    if isinstance(error, errors.OffsetOutOfRangeError | errors.LogTruncationError):
        return OffsetOutOfRange(str(error))
    if errors.UnsupportedSaslMechanismError.__name__ in cause:
        return security.wrong_mechanism(servers)
    if errors.SaslAuthenticationFailedError.__name__ in f"{error} {cause}":
        reason = (cause if "Sasl" in cause else str(error)).rpartition("FailedError: ")[2]
        return tokens.refusal(servers, reason) if tokens else security.wrong_password(servers)
    if "CERTIFICATE_VERIFY_FAILED" in cause:
        return security.untrusted(servers, cause)
    wrapped = error.args if type(error) is errors.KafkaError else ()  # As a send after a refusal does.
    if refused := next(filter(is_refusal, (error, *wrapped)), None):
        return refusal(servers, getattr(refused, "errno", None), str(refused).removesuffix(": None"), used)
    if isinstance(error, TimeoutError | errors.KafkaTimeoutError):
        hung_up = connecting and bool(cause) and "ECONNREFUSED" not in cause
        return security.no_answer(servers, cause, hung_up=hung_up)
    return Outage(f"Kafka at {servers} failed: {error}")
