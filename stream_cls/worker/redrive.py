"""Publishes again the records that became dead letters."""

import contextlib
import logging
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import groupby
from pathlib import PurePath
from typing import Any, BinaryIO, NamedTuple

import msgspec

from stream_cls.decode.faults import Faults, past_limits
from stream_cls.decode.fields import FieldReader, Row, column_at
from stream_cls.decode.keys import KeyReader
from stream_cls.errors import SettingsError, StreamError
from stream_cls.events import PAYLOAD_CUT, DeadLetter, Original, Reason
from stream_cls.reading import read_records
from stream_cls.settings import Settings, changed
from stream_cls.settings.input import InputSettings, field_path
from stream_cls.settings.root import partition_of
from stream_cls.streams.files.table_header import put
from stream_cls.streams.kafka.cluster import client_for, is_topic, parse_topic
from stream_cls.streams.kafka.sink import Outbox, ProduceBatch
from stream_cls.streams.kafka.source import KafkaSource
from stream_cls.worker.feeder import refuse_read_only

log = logging.getLogger(__name__)

# Their payloads are not what came.
_REBUILT = (Reason.UNMATCHED_LABEL, Reason.STALE_LABEL, Reason.TOO_MANY_CLASSES)


class _Record(NamedTuple):
    partition: int | None
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]
    source: str


class Redrive:
    """Takes the letters that are there when it starts, so that one which fails again is not fed for ever.

    Without `inputs`, a topic gets the letters of its own records and of files, since another's may be read
    by another mapping.
    """

    def __init__(
        self, letters: str, settings: Settings, inputs: Collection[str] = (), reasons: Collection[str] = ()
    ) -> None:
        if unknown := set(reasons) - set(Reason):
            raise SettingsError(f"there is no reason {min(unknown)!r}; choose from {', '.join(Reason)}")
        self._address, self._settings, self._inputs, self._reasons = letters, settings, inputs, reasons
        self.left = Counter[str]()  # By why, the letters that were asked for and are not fed.

    def to_topic(self, address: str) -> int:
        """Return how many were published. A record keeps its key and its partition."""
        servers, topic = parse_topic(address)
        refuse_read_only(topic, self._settings)
        if is_topic(self._address) and parse_topic(self._address) == (servers, topic):
            raise SettingsError("the dead letters cannot be fed to their own topic")
        records, published = list(self._records(topic)), 0
        with contextlib.closing(Outbox(client_for(servers, self._settings.kafka))) as outbox:
            for partition, run in groupby(records, lambda record: record.partition):
                _, keys, values, headers, _ = zip(*run, strict=True)
                outbox.add(ProduceBatch(topic, partition, keys, values, headers=headers))
                published += len(values)
            try:
                outbox.flush()
            except StreamError as error:
                raise StreamError(f"{error}; some of the letters may have been published") from error
        return published

    def to_lines(self, output: BinaryIO) -> int:
        lines, keyless = [], 0
        for record in self._records(None):
            if record.value is None or record.value.startswith((b"\0", b"\1")) or _has_frame(record):
                self.left["only a topic can take a tombstone or a record in a registry's framing"] += 1
                continue
            value, mapping = record.value, self._settings.for_input(record.source).input
            if record.key and (event := _event_without_id(value, mapping)) is not None:
                if id_ := _id_in(record.key, value, mapping):
                    put(event, field_path(mapping.field_names.get("id", "_id")), id_)
                    value = msgspec.json.encode(event)
                else:
                    keyless += 1
            # Valid JSON has line breaks only as white space.
            lines.append(value.replace(b"\r", b" ").replace(b"\n", b" ") + b"\n")
        if keyless:
            log.warning(
                "%s printed with no id, though their records have keys; if those hold the ids, "
                "set input.id_from_key or input.key_field as the worker does",
                f"{keyless:,}",
            )
        output.writelines(lines)
        output.flush()
        return len(lines)

    def _records(self, topic: str | None) -> Iterator[_Record]:
        for letter in self._letters():
            source = letter.source.rpartition(":")[0]
            name, partition = partition_of(source) or (source, None)
            if self._reasons and letter.reason not in self._reasons:
                continue
            if self._inputs and not {name, PurePath(name).name} & set(self._inputs):
                continue
            if topic and partition is not None and name != topic and not self._inputs:
                self.left[f"they came from {name}; feed them there, or give --from {name}"] += 1
            elif why := self._obstacle(letter, topic if name == topic else None):
                self.left[why] += 1
            else:
                key, value, headers = msgspec.structs.astuple(letter.record or Original())
                if value is msgspec.UNSET:
                    value = letter.payload.encode()
                elif value and partition is None:  # A file's bytes, whose encoding may have been the cause.
                    value = self._in_utf8(value, name)
                yield _Record(
                    None if letter.reason in _REBUILT else partition, key, value, [*headers.items()], name
                )

    def _obstacle(self, letter: DeadLetter, own_topic: str | None) -> str | None:
        """Say why a letter cannot be fed. `own_topic` is its source, if that is where it would go."""
        if letter.detail == "erased":
            return "their documents were erased"
        if letter.reason == Reason.INVALID_ROW:
            return "a row that could not be split must be mended in its file"
        if letter.detail.endswith(PAYLOAD_CUT) and (letter.record or Original()).value is msgspec.UNSET:
            return "their records were too large to keep whole"
        if letter.record and letter.record.value is None and letter.record.key is None:
            return "a tombstone without a key names no document"
        is_rebuilt = letter.reason in _REBUILT
        if own_topic and is_rebuilt and not self._settings.for_input(own_topic).input.takes_labels:
            return f"they were rebuilt, in a form that other readers of {own_topic} may not expect"
        return None

    def _in_utf8(self, value: bytes, source: str) -> bytes:
        with contextlib.suppress(UnicodeError):
            return value.decode(self._settings.for_input(source).input.encoding).encode()
        return value

    def _letters(self) -> Iterator[DeadLetter]:
        for value in self._from_topic() if is_topic(self._address) else self._from_file():
            try:
                fields: dict[str, Any] = msgspec.json.decode(value or b"", type=dict)
                fields |= msgspec.json.decode(fields.pop("other", None) or "{}", type=dict)  # Of a table.
                if isinstance(fields.get("record"), str):
                    fields["record"] = msgspec.json.decode(fields["record"])
                yield msgspec.convert(fields, DeadLetter)
            except (ValueError, TypeError):
                self.left["they are not dead letters"] += 1

    def _from_file(self) -> Iterator[bytes | None]:
        as_events = changed(Settings(), {"input": {"text_field": "payload", "label_field": "reason"}})
        for item in read_records(self._address, as_events):
            yield from [None] if isinstance(item, DeadLetter) else item.values

    def _from_topic(self) -> Iterator[bytes | None]:
        servers, topic = parse_topic(self._address)
        with contextlib.closing(KafkaSource(client_for(servers, self._settings.kafka), [topic])) as source:
            ends = {partition: source.bounds(partition)[1] for partition in source.partitions()}
            for partition, end in ends.items():
                source.select(partition.number.__eq__, {})
                while not source.has_reached(partition, end):
                    if records := source.read_until(partition, end):
                        yield from records.values


def _event_without_id(value: bytes, mapping: InputSettings) -> Row | None:
    """Return the object that a value is, if it has no id."""
    faults = past_limits([value])
    [event] = [{}] if faults else FieldReader(None, msgspec.Raw).rows([value], faults)
    [id_] = column_at([event], field_path(mapping.field_names.get("id", "_id")))
    return event if not faults and id_ in (None, "") else None


def _id_in(key: bytes, value: bytes, mapping: InputSettings) -> str | None:
    if not (mapping.id_from_key or mapping.key_field):
        return None
    faults = Faults()
    [id_] = KeyReader(mapping).ids([key], [value], faults)
    return None if faults else id_


def _has_frame(record: _Record) -> bool:
    return any(name.endswith("_schema_id") for name, _ in record.headers)
