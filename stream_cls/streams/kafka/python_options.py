"""Settings, turned into the options of kafka-python."""

import socket
from collections.abc import Mapping, Sequence
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.errors import KafkaConnectionError
from kafka.net.sasl.oauth import AbstractTokenProvider

from stream_cls.errors import SettingsError, StreamClsError
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.kafka.security import sasl_password, tls_context
from stream_cls.streams.kafka.tokens import Tokens, tokens_for

Options = dict[str, Any]


def consumer_options(servers: Sequence[str], settings: KafkaSettings, group: str | None) -> Options:
    tuning = {
        "max_poll_records": 2000,
        "fetch_max_bytes": 16 << 20,
        # A busy partition's next fetch can queue behind that of an idle one on the same broker.
        "fetch_max_wait_ms": 50,
        "allow_auto_create_topics": False,
    }
    fixed = {
        "group_id": group,
        "enable_auto_commit": False,
        "auto_offset_reset": "none",
        "isolation_level": "read_committed",
    }
    given = _checked("consumer_options", settings.consumer_options, KafkaConsumer.DEFAULT_CONFIG, fixed)
    return _connection(servers, settings) | tuning | given | fixed


def member_options(servers: Sequence[str], settings: KafkaSettings, group: str, session: float) -> Options:
    return consumer_options(servers, settings, group) | {
        "client_id": f"stream-cls-{socket.gethostname()}",  # Ranges are dealt out in the order of this.
        "partition_assignment_strategy": [RangePartitionAssignor],
        "session_timeout_ms": int(1000 * session),
        "heartbeat_interval_ms": int(100 * session),
        "max_poll_interval_ms": int(1000 * (session + settings.timeout_seconds)),
        "auto_offset_reset": "latest",
        "isolation_level": "read_uncommitted",  # Or its unused offsets would wait for open transactions.
        "retry_backoff_ms": 100,
    }


def admin_options(servers: Sequence[str], settings: KafkaSettings) -> Options:
    options = _connection(servers, settings)
    return {name: value for name, value in options.items() if name in KafkaAdminClient.DEFAULT_CONFIG}


def producer_options(
    servers: Sequence[str], settings: KafkaSettings, transactional_id: str | None
) -> Options:
    timeout_ms = int(1000 * settings.timeout_seconds)
    tuning = {
        "linger_ms": 20,  # A flush cuts it short.
        "batch_size": 256 << 10,
        "max_request_size": 4 << 20,
        "max_block_ms": timeout_ms * 3 // 4,
        "delivery_timeout_ms": 2 * timeout_ms,
        "transaction_timeout_ms": timeout_ms,
    }
    fixed = {"transactional_id": transactional_id, "enable_idempotence": True, "acks": -1}
    given = _checked("producer_options", settings.producer_options, KafkaProducer.DEFAULT_CONFIG, fixed)
    return _connection(servers, settings) | tuning | given | fixed


def _checked(key: str, given: Options, known: Mapping[str, Any], fixed: Options) -> Options:
    for option, value in given.items():
        if option not in known:
            raise SettingsError(f"unknown setting kafka.{key}.{option}: kafka-python has no such option")
        if option in fixed:
            raise SettingsError(f"kafka.{key}.{option} cannot be set: the guarantees depend on it")
        if isinstance(known[option], int | float) and isinstance(value, str):
            raise SettingsError(f"bad value for kafka.{key}.{option}: expected one like {known[option]}")
    return given


def _connection(servers: Sequence[str], settings: KafkaSettings) -> Options:
    timeout_ms = int(1000 * settings.timeout_seconds)
    options: Options = {
        "bootstrap_servers": list(servers),
        "client_id": "stream-cls",
        "metrics_enabled": False,
        "bootstrap_timeout_ms": timeout_ms // 2,
        "request_timeout_ms": timeout_ms,
        "metadata_max_age_ms": timeout_ms,  # How soon an added partition is noticed.
        "retry_backoff_ms": 5,  # Slept in full between transactions that follow one another.
        "reconnect_backoff_max_ms": 1000,
        "security_protocol": settings.security_protocol,
    }
    if context := tls_context(settings):
        options["ssl_context"] = context
    if (password := sasl_password(settings)) is not None:
        options |= {"sasl_mechanism": settings.sasl_mechanism, "sasl_plain_username": settings.username}
        options["sasl_plain_password"] = password
    if tokens := tokens_for(servers, settings):
        provider = _TokenProvider(tokens, settings.oauth_extensions)
        options |= {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_token_provider": provider}
    return options


def tokens_in(options: Options) -> Tokens | None:
    provider = options.get("sasl_oauth_token_provider")
    return provider.tokens if isinstance(provider, _TokenProvider) else None


class _TokenProvider(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, tokens: Tokens, extensions: dict[str, str]) -> None:
        self.tokens, self._extensions = tokens, extensions

    def token(self) -> str:
        try:
            return self.tokens.current().value
        except StreamClsError as error:
            raise KafkaConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions
