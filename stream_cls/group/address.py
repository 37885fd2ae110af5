"""`group.json`, by which a command finds the group that a state directory belongs to."""

from pathlib import Path

import msgspec

from stream_cls.errors import StateError, explained
from stream_cls.group.entries import FORMAT, refuse_if_newer
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.state.directory import GROUP_FILE
from stream_cls.state.durable import replacing


class Address(msgspec.Struct):
    """How to reach a group. Its workers leave this in their state directories."""

    group: str
    servers: tuple[str, ...]
    kafka: KafkaSettings
    format: int = FORMAT

    def write(self, folder: Path) -> None:
        with explained(f"cannot write to {folder}"), replacing(folder / GROUP_FILE) as file:
            file.write(msgspec.json.format(msgspec.json.encode(self)))

    @staticmethod
    def read(folder: Path) -> "Address":
        path = folder / GROUP_FILE
        try:
            content = path.read_bytes()
            refuse_if_newer(content, msgspec.json.decode, str(path))
            return msgspec.json.decode(content, type=Address)
        except (OSError, ValueError) as error:
            raise StateError(f"cannot read {path}: {error}") from None
