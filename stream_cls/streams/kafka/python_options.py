"""Settings, turned into the options of kafka-python."""

import socket
import ssl
from collections.abc import Mapping, Sequence
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.coordinator.assignors.range import RangePartitionAssignor

from stream_cls.errors import SettingsError
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.kafka.secrets import read_secret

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
    if "SSL" in settings.security_protocol:
        options["ssl_context"] = _tls_context(settings)
    elif settings.ca_file or settings.certificate_file:
        raise SettingsError("certificates are used only when kafka.security_protocol is SSL or SASL_SSL")
    if "SASL" in settings.security_protocol:
        if not (settings.username and settings.password_from):
            raise SettingsError(f"{settings.security_protocol} needs kafka.username and kafka.password_from")
        options["sasl_mechanism"] = settings.sasl_mechanism
        options["sasl_plain_username"] = settings.username
        options["sasl_plain_password"] = read_secret("kafka.password_from", settings.password_from)
    elif settings.username or settings.password_from:
        raise SettingsError(
            "a user is signed in only when kafka.security_protocol is SASL_SSL or SASL_PLAINTEXT"
        )
    return options


def _tls_context(settings: KafkaSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.ca_file or None)
    except OSError as error:
        raise SettingsError(f"cannot load kafka.ca_file {settings.ca_file}: {error}") from None
    if settings.certificate_file:
        password = read_secret("kafka.key_password_from", settings.key_password_from)
        try:
            context.load_cert_chain(settings.certificate_file, settings.key_file or None, password)
        except OSError as error:
            raise SettingsError(
                f"cannot load kafka.certificate_file with kafka.key_file and kafka.key_password_from: {error}"
            ) from None
    return context
