"""Settings, turned into the properties of librdkafka."""

import contextlib
import logging
import os
import socket
import ssl
import time
from collections.abc import Sequence
from typing import Any

from confluent_kafka import KafkaException, Producer

from stream_cls.errors import SettingsError, StreamClsError
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.kafka.security import key_password, sasl_password, tls_context
from stream_cls.streams.kafka.tokens import Tokens, tokens_for

Options = dict[str, Any]

RECORDS_PER_POLL = "max_poll_records"  # No property of librdkafka, so the consumer here sees to it.
_LONGEST_SOCKET_TIMEOUT_MS = 300_000
_ALIASES = {"request.required.acks": "acks", "auto.commit.enable": "enable.auto.commit"}

# The library's own log repeats each failed attempt, and would otherwise go straight to standard error.
_library_log = logging.getLogger("librdkafka")
_library_log.disabled = True


def consumer_options(servers: Sequence[str], settings: KafkaSettings, group: str | None) -> Options:
    timeout_ms = int(1000 * settings.timeout_seconds)
    tuning = {
        "session.timeout.ms": timeout_ms,  # This and the next bound a commit, which takes no timeout.
        "socket.timeout.ms": min(timeout_ms + 1000, _LONGEST_SOCKET_TIMEOUT_MS),
        "fetch.max.bytes": 16 << 20,
        "queued.max.messages.kbytes": 16 << 10,
        "fetch.queue.backoff.ms": 10,
        "fetch.wait.max.ms": 50,
        "fetch.error.backoff.ms": 50,
    }
    fixed = {
        "group.id": group or settings.name or "stream-cls",  # It must have one, even if it never uses it.
        "enable.auto.commit": False,
        "auto.offset.reset": "error",
        "isolation.level": "read_committed",
    }
    given = dict(settings.consumer_options)
    if type(count := given.pop(RECORDS_PER_POLL, 1)) is not int or count < 1:
        raise SettingsError(f"bad value for kafka.consumer_options.{RECORDS_PER_POLL}: expected one like 500")
    return connection(servers, settings) | tuning | _checked("consumer_options", given, fixed) | fixed


def member_options(servers: Sequence[str], settings: KafkaSettings, group: str, session: float) -> Options:
    return consumer_options(servers, settings, group) | {
        "client.id": f"stream-cls-{socket.gethostname()}",  # Ranges are dealt out in the order of this.
        "group.protocol": "classic",
        "partition.assignment.strategy": "range",
        "session.timeout.ms": int(1000 * session),
        "heartbeat.interval.ms": int(100 * session),
        "max.poll.interval.ms": int(1000 * (session + settings.timeout_seconds)),
        "auto.offset.reset": "latest",
        "isolation.level": "read_uncommitted",
    }


def producer_options(
    servers: Sequence[str], settings: KafkaSettings, transactional_id: str | None
) -> Options:
    timeout_ms = int(1000 * settings.timeout_seconds)
    tuning = {
        "linger.ms": 20,  # A flush cuts it short.
        "batch.size": 1_000_000,  # Its thread spins while further batches wait for their turn.
        "message.max.bytes": 4 << 20,
        "queue.buffering.max.messages": 0,  # No limit, for the caller sends one batch at a time.
        "message.timeout.ms": timeout_ms,
        "transaction.timeout.ms": timeout_ms,
        "partitioner": "murmur2_random",
    }
    fixed = {"transactional.id": transactional_id, "enable.idempotence": True, "acks": -1}
    options = (
        connection(servers, settings)
        | tuning
        | _checked("producer_options", settings.producer_options, fixed)
    )
    return options | {name: value for name, value in fixed.items() if value}


def connection(servers: Sequence[str], settings: KafkaSettings) -> Options:
    timeout_ms = int(1000 * settings.timeout_seconds)
    options: Options = {
        "bootstrap.servers": ",".join(servers),
        "client.id": "stream-cls",
        "log_level": 0,
        "logger": _library_log,
        "enable.metrics.push": False,
        "socket.nagle.disable": True,
        "topic.metadata.refresh.interval.ms": timeout_ms,
        "retry.backoff.ms": 5,
        "reconnect.backoff.max.ms": 1000,
        "security.protocol": settings.security_protocol,
    }
    if tls_context(settings):
        files = {
            "ssl.ca.location": settings.ca_file or _system_authorities(),
            "ssl.certificate.location": settings.certificate_file,
            "ssl.key.location": settings.key_file or settings.certificate_file,
            "ssl.key.password": key_password(settings),
        }
        options |= {name: value for name, value in files.items() if value}
    if (password := sasl_password(settings)) is not None:
        options |= {"sasl.mechanism": settings.sasl_mechanism, "sasl.username": settings.username}
        options["sasl.password"] = password
    if tokens := tokens_for(servers, settings):
        options |= {
            "sasl.mechanism": "OAUTHBEARER",
            "oauth_cb": _TokenCallback(tokens, settings.oauth_extensions),
        }
    return options


def _system_authorities() -> str | None:
    """Trust what Python does. The library has an OpenSSL of its own, and looks only in the usual places."""
    paths = ssl.get_default_verify_paths()
    if paths.openssl_capath_env in os.environ and paths.openssl_cafile_env not in os.environ:
        return paths.capath or paths.cafile
    return paths.cafile


def tokens_in(options: Options) -> Tokens | None:
    return options["oauth_cb"].tokens if "oauth_cb" in options else None


class _TokenCallback:
    """The library asks again after four fifths of the life that it is told, and ten seconds after an error.

    So tell it a life that has it ask as the token is renewed, and rather give it an old token than an error.
    """

    def __init__(self, tokens: Tokens, extensions: dict[str, str]) -> None:
        self.tokens, self._extensions, self._last = tokens, extensions, "none"

    def __call__(self, _: str | None) -> tuple[str, float, str, dict[str, str]]:
        with contextlib.suppress(StreamClsError):
            self._last = self.tokens.current().value
        now = time.time()
        return self._last, now + max(1.0, (self.tokens.renew_at - now) * 5 / 4), "", self._extensions


def _checked(key: str, given: Options, fixed: Options) -> Options:
    """A dot would nest a setting, so a property is written with underscores."""
    properties = {}
    for option, value in given.items():
        name = option.replace("_", ".")
        if _ALIASES.get(name, name) in fixed:
            raise SettingsError(f"kafka.{key}.{option} cannot be set: the guarantees depend on it")
        try:
            Producer({name: value, "log_level": 0})
        except (KafkaException, TypeError) as error:
            raise SettingsError(f"librdkafka refuses kafka.{key}.{option}: {error}") from None
        properties[name] = value
    return properties
