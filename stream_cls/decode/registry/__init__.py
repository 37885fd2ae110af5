"""Avro, Protobuf and JSON Schema, in a schema registry's framing. Only `open_registry` needs the extra."""

from importlib.util import find_spec
from typing import TYPE_CHECKING

from stream_cls.errors import SettingsError, StreamError
from stream_cls.settings.registry import RegistrySettings

if TYPE_CHECKING:
    from stream_cls.decode.registry.client import Registry

_PACKAGES = ("confluent_kafka", "authlib", "cachetools", "fastavro", "google")


class RegistryDown(StreamError):
    """An outage of the schema registry. The call that raised it may be made again."""


class UnknownSchema(Exception):
    """The registry answers, and has no such schema."""


def open_registry(settings: RegistrySettings, needed_by: str) -> "Registry":
    """Check the settings, but make no request."""
    if not settings.url:
        raise SettingsError(f"{needed_by} needs registry.url")
    if not all(map(find_spec, _PACKAGES)):
        raise SettingsError(f'{needed_by} needs an extra: pip install ".[registry]"')
    from stream_cls.decode.registry.client import Registry

    return Registry(settings)
