"""Says what Kafka has refused. The client libraries often give the reason alone."""

import contextlib
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from stream_cls.errors import StreamError
from stream_cls.streams.interface import Outage

# The protocol's error codes, which both libraries pass on.
_OF_THE_GROUP = (23, 26, 30)  # INCONSISTENT_GROUP_PROTOCOL, INVALID_SESSION_TIMEOUT, GROUP_AUTHORIZATION_…
_OF_THE_TRANSACTION = (50, 53)  # INVALID_TRANSACTION_TIMEOUT, TRANSACTIONAL_ID_AUTHORIZATION_FAILED
_OF_THE_CONFIGS = (40, 44)  # INVALID_CONFIG, POLICY_VIOLATION
_TOO_LARGE = (10, 18)  # MESSAGE_TOO_LARGE, RECORD_LIST_TOO_LARGE
_CLUSTER_AUTHORIZATION_FAILED, _INVALID_TIMESTAMP, _INVALID_RECORD = 31, 32, 87


class RecordRefused(StreamError):
    """One of some topics has refused a record."""

    def __init__(self, message: str, topics: Collection[str]) -> None:
        super().__init__(message)
        self.topics = set(topics)


class TooLarge(RecordRefused):
    """It, or its batch, is past the topic's limit."""


class InvalidRecord(RecordRefused):
    """It may lack a key, or have a time that is too far from the present."""


class ConfigRefused(StreamError):
    """The brokers would not create a topic with these settings, but may with others."""


class Resources(NamedTuple):
    """What a call was about."""

    topics: Collection[str] = ()
    group: str | None = None
    transactional_id: str | None = None


def refusal(servers: str, code: int | None, reason: str, used: Resources) -> StreamError:
    topics = sorted(set(used.topics) & set(re.findall(r"[\w.-]+", reason)) or set(used.topics))
    if code in _OF_THE_GROUP:
        subject = f"the consumer group {used.group}" if used.group else "the consumer group"
    elif code in _OF_THE_TRANSACTION:
        subject = f"the transactional id {used.transactional_id}"
    elif topics and code != _CLUSTER_AUTHORIZATION_FAILED:
        subject = f"the topic {' or '.join(topics)}"
    else:
        return StreamError(f"Kafka at {servers} cannot be used: {reason}")
    message = f"Kafka at {servers} refused a request for {subject}: {reason}"
    if code == _INVALID_TIMESTAMP or (code == _INVALID_RECORD and "Timestamp" in reason):
        return InvalidRecord(message, topics)
    if code == _INVALID_RECORD:
        return InvalidRecord(
            f"{message}; if the topic is compacted, it takes no record without a key", topics
        )
    if code in _OF_THE_CONFIGS:
        return ConfigRefused(message)
    return TooLarge(message, topics) if code in _TOO_LARGE else StreamError(message)


@contextlib.contextmanager
def blaming_the_coordinator(servers: str) -> Iterator[None]:
    """Explain a failure to start transactions on brokers that have just answered."""
    try:
        yield
    except Outage as outage:
        raise Outage(
            f"Kafka at {servers} answers, but its transaction coordinator does not; with fewer than three "
            "brokers, lower their transaction.state.log.replication.factor, transaction.state.log.min.isr "
            "and offsets.topic.replication.factor"
        ) from outage
