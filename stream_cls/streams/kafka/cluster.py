"""Where a topic is, written `kafka://host:port[,host:port]/topic`, and a client for those brokers."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from stream_cls.errors import StreamError
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.kafka.client import Client
from stream_cls.streams.kafka.libraries import library_for

_SERVER = r"(?:[\w.-]+|\[[0-9A-Fa-f:.]+\]):\d{1,5}"
_ADDRESS = re.compile(rf"kafka://({_SERVER}(?:,{_SERVER})*)/([A-Za-z0-9._-]{{1,249}})")


class Topic(NamedTuple):
    servers: tuple[str, ...]  # Sorted, so that one cluster has one value.
    name: str

    def __str__(self) -> str:
        return f"kafka://{','.join(self.servers)}/{self.name}"


def is_topic(address: str) -> bool:
    return address.startswith("kafka://")


def parse_topic(address: str) -> Topic:
    if "@" in address:  # Not quoted back, for it may hold a password.
        raise StreamError("a Kafka address takes no credentials; set kafka.username and kafka.password_from")
    if not (match := _ADDRESS.fullmatch(address)):
        raise StreamError(f"{address} is not of the form kafka://host:port[,host:port]/topic")
    return Topic(tuple(sorted(set(match[1].split(",")))), match[2])


def client_for(servers: Sequence[str], settings: KafkaSettings) -> Client:
    if library_for(settings) == "librdkafka":
        from stream_cls.streams.kafka.native_client import NativeClient

        return NativeClient(servers, settings)
    from stream_cls.streams.kafka.python_client import PythonClient

    return PythonClient(servers, settings)
