"""Reads each record by the format and the mapping of its input."""

from functools import cached_property
from typing import NamedTuple

from stream_cls.batch import Events, Records
from stream_cls.decode.faults import FRAMED_DETAIL, Fault
from stream_cls.decode.mapping import Mapping
from stream_cls.decode.registry import open_registry
from stream_cls.decode.registry.framing import Framing, schema_in_header
from stream_cls.events import VALUE_SCHEMA_HEADER, DeadLetter, Reason, dead_letter_for
from stream_cls.settings import Settings


class Decoded(NamedTuple):
    events: Events
    letters: list[DeadLetter]
    skipped: int  # The records that the mapping passes over. A blank line is none.


class Decoder:
    """What a record becomes depends on the settings, on that record and on the schema that it names.

    A call that needs a schema may raise `RegistryDown`, and can then be made again.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._by_entry = {name: Mapping(settings.for_input(name)) for name in settings.inputs}
        self._default = Mapping(settings)
        self._by_source: dict[str, Mapping] = {}

    def decode(self, records: Records) -> tuple[Events, list[DeadLetter]]:
        """Return the valid events and a dead letter for each other record, unless it is to be skipped.

        A document whose label or weight is refused gives both: an event without them, and a dead letter.
        """
        return self.decode_counting(records)[:2]

    def decode_counting(self, records: Records) -> Decoded:
        """As `decode`, and count the records that were skipped."""
        as_json, events, faults = self._read(records)
        letters, values = [_letter(records, as_json, i, fault) for i, fault in faults.items()], records.values
        if len(events.records) == len(values):
            return Decoded(events, letters, 0)
        unused = (values[i] for i in set(range(len(values))).difference(events.records.tolist(), faults))
        return Decoded(events, letters, sum(value is None or bool(value.strip()) for value in unused))

    def check(self, records: Records) -> tuple[Events, dict[int, Fault]]:
        """As `decode`, but return what is wrong with each record, in order and by its index."""
        return self._read(records)[1:]

    def fetch_schemas(self, records: Records) -> None:
        """Ask the registry now, so that `decode` need not."""
        if self._uses_registry(records):
            self._framing.fetch_schemas(records, keys=self._mapping_for(records.source).input.reads_keys)

    @cached_property
    def _framing(self) -> Framing:
        return Framing(open_registry(self._settings.registry, 'input.format = "registry"'))

    def _mapping_for(self, source: str) -> Mapping:
        if source not in self._by_source:
            entry = self._settings.entry_for(source)
            self._by_source[source] = self._default if entry is None else self._by_entry[entry]
        return self._by_source[source]

    def _uses_registry(self, records: Records) -> bool:
        from_kafka = records.times is not None
        return from_kafka and self._mapping_for(records.source).input.format == "registry"

    def _read(self, records: Records) -> tuple[Records, Events, dict[int, Fault]]:
        mapping = self._mapping_for(records.source)
        if self._uses_registry(records):
            records, unreadable = self._framing.as_json(records, keys=mapping.input.reads_keys)
            return records, *mapping.read(records, unreadable)
        events, faults = mapping.read(records, {})
        for i, fault in faults.items() if records.headers else ():
            if fault.reason == Reason.INVALID_JSON and schema_in_header(records, i, VALUE_SCHEMA_HEADER):
                faults[i] = fault._replace(detail=FRAMED_DETAIL)
        return records, events, faults


def _letter(records: Records, as_json: Records, i: int, fault: Fault) -> DeadLetter:
    return dead_letter_for(
        fault.reason,
        fault.detail,
        f"{records.source}:{records.places[i]}",
        records.values[i],
        shown=as_json.values[i],
        key=records.keys[i] if records.keys else None,
        headers=(records.headers and records.headers[i]) or (),
    )
