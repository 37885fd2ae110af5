"""Decides which event, if any, each record is."""

import logging
from itertools import compress, repeat
from operator import is_not

import numpy as np

from stream_cls.batch import (
    DOCUMENT,
    LABEL,
    RETRACTION,
    Bytes,
    Documents,
    Events,
    Flags,
    Ints,
    Records,
    Strings,
)
from stream_cls.decode.columns import as_further_field, as_strings, as_switches, as_times, as_weights
from stream_cls.decode.faults import Fault, Faults
from stream_cls.decode.label_reader import LabelReader
from stream_cls.decode.parser import Column, Parsed, Parser, without_nulls
from stream_cls.events import MAX_ID_BYTES, MAX_LABEL_CHARACTERS, DeadLetter, Reason, payload_of
from stream_cls.settings import Settings

_USUAL_ROLES = ("id", "title", "text", "label", "labeller")

logger = logging.getLogger(__name__)


class Decoder:
    """What a record becomes depends on the settings and on that record alone."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._names = settings.input.field_names
        self._further_fields = settings.event_fields
        self._label_reader = LabelReader(settings)
        self._warned_of: set[str] = set()
        usual = [name for role, name in self._names.items() if role in _USUAL_ROLES]
        rare = [name for role, name in self._names.items() if role not in _USUAL_ROLES]
        self._parser = Parser([*usual, *self._further_fields], rare)

    def decode(self, records: Records) -> tuple[Events, list[DeadLetter]]:
        """Return the valid events and a dead letter for each other record but tombstones and blanks.

        A document whose label or weight is refused gives both: an event without them, and a dead letter.
        """
        events, faults = self.check(records)
        return events, [
            DeadLetter(
                fault.reason,
                fault.detail,
                f"{records.source}:{records.places[i]}",
                payload_of(records.values[i] or b""),
            )
            for i, fault in faults.items()
        ]

    def check(self, records: Records) -> tuple[Events, dict[int, Fault]]:
        """As `decode`, but return what is wrong with each record, in order and by its index."""
        parsed = self._parser.parse(records.values)
        size, faults = len(parsed.rows), parsed.faults
        ids = self._ids(parsed, records)
        documents, is_document = self._documents(parsed)
        refusals: Faults = {}
        labels = self._labels(parsed, refusals)
        labellers, weight = self._labellers(parsed), self._column(parsed, "weight")
        weights = as_weights(weight, refusals) if weight else np.zeros(size, np.float32)
        if refusals:
            refused = list(refusals)
            labels.ends[refused], weights[refused] = labels.starts[refused], 0
            faults |= {i: refusals[i] for i in refused if not is_document[i] and i not in faults}
        erasures = self._switch(parsed, "erase")
        retracts = self._switch(parsed, "retract") | erasures
        kinds = self._kinds(is_document & ~erasures, retracts, ids, labels, faults)
        if retracts.any():
            labels = labels._replace(ends=np.where(retracts, labels.starts, labels.ends))

        places, times = records.places, self._times(parsed, records)
        events = Events(
            records.source, np.arange(size), places, kinds, ids, documents, labels, weights, times, labellers
        )
        if erasures.any():  # A change stream's delete may bring the text along.
            events.erasures = erasures
            documents.ends[erasures] = documents.starts[erasures]
        if faults:
            events = events.take(np.delete(events.records, list(faults)))
        return events, {i: fault for i, fault in sorted((refusals | faults).items()) if fault}

    def _column(self, parsed: Parsed, role: str) -> Column | None:
        if parsed.plain and role not in _USUAL_ROLES:
            return None
        return parsed.column(self._names.get(role))

    def _strings(self, parsed: Parsed, role: str) -> Column | None:
        column = self._column(parsed, role)
        return as_strings(column, role, parsed.faults) if column and not parsed.plain else column

    def _switch(self, parsed: Parsed, role: str) -> Flags:
        column = self._column(parsed, role)
        return as_switches(column, role, parsed.faults) if column else np.zeros(len(parsed.rows), np.bool_)

    def _labellers(self, parsed: Parsed) -> Strings | None:
        """Any value will do, since no label should be lost over who gave it. A long one is cut."""
        column = self._column(parsed, "labeller")
        if not column:
            return None
        names = column if parsed.plain else as_further_field(column)
        labellers = Strings.of(names)
        if (labellers.ends - labellers.starts).max() > MAX_LABEL_CHARACTERS:
            return Strings.of([name and name[:MAX_LABEL_CHARACTERS] for name in names])
        return labellers

    def _ids(self, parsed: Parsed, records: Records) -> Strings:
        column = self._strings(parsed, "id")
        if self._settings.input.id_from_key and records.keys is not None:
            keys = map(bytes.decode, without_nulls(records.keys), repeat("utf-8"), repeat("backslashreplace"))
            column = _filled(column, list(keys), (None, ""))
        if not column:
            return _empty_strings(len(parsed.rows))
        ids = Strings.of(column)
        too_long = Fault(f"the id is longer than {MAX_ID_BYTES} bytes", Reason.TOO_LARGE, "id")
        _blame(ids.ends - ids.starts > MAX_ID_BYTES, too_long, parsed.faults)
        return ids

    def _documents(self, parsed: Parsed) -> tuple[Documents, Flags]:
        """Return each record's parts, and whether it has a title or a text, even an empty one."""
        size = len(parsed.rows)
        parts = [self._strings(parsed, "title"), self._strings(parsed, "text")]
        for name in self._further_fields:
            column = parsed.column(name)
            parts.append(as_further_field(column) if column and not parsed.plain else column)
        documents = _documents_of(parts, size)
        is_document = (
            documents.ends[:, 0] + documents.ends[:, 1] > documents.starts[:, 0] + documents.starts[:, 1]
        )
        if not is_document.all():
            for column in filter(None, parts[:2]):
                is_document |= np.fromiter(map(is_not, column, repeat(None)), np.bool_, size)
        return documents, is_document

    def _labels(self, parsed: Parsed, refusals: Faults) -> Strings:
        column, lists = self._column(parsed, "label"), self._column(parsed, "labels")
        if self._settings.model.multi_label:
            column = _filled(lists, column, (None,))
        else:
            column = _filled(column, lists, (None, ""))
        if not column:
            return _empty_strings(len(parsed.rows))
        return self._label_reader.read(column, refusals, only_strings=parsed.plain)

    def _times(self, parsed: Parsed, records: Records) -> Ints:
        if records.times is not None:
            return np.maximum(records.times, 0)  # Kafka writes -1 for none.
        column = self._column(parsed, "time")
        if not column:
            return np.zeros(len(parsed.rows), np.int64)
        times = as_times(column)
        if any(compress(column, (times == 0).tolist())):
            self._warn_once(
                "time", "where it is neither ISO 8601, such as 2024-03-14T12:00Z, nor a Unix time"
            )
        return times

    def _warn_once(self, role: str, why: str) -> None:
        if role not in self._warned_of:
            self._warned_of.add(role)
            logger.warning("the field %r is ignored %s", self._names[role], why)

    def _kinds(
        self, is_document: Flags, retracts: Flags, ids: Strings, labels: Strings, faults: Faults
    ) -> Bytes:
        if is_document.all() and not retracts.any():
            return np.full(len(is_document), DOCUMENT, np.uint8)
        names = self._settings.input
        no_text = f"the event has no {names.text_field!r} or {names.title_field!r} (see input.text_field)"
        has_id, has_label = ids.ends > ids.starts, labels.ends > labels.starts
        for wrong, role, detail in (
            (retracts & is_document, "retract", "a retraction cannot have a text or a title"),
            (retracts & ~has_id, "id", f"a retraction or an erasure needs an {names.id_field!r}"),
            (~is_document & ~retracts & ~has_label, "text", f"{no_text}, and no label"),
            (~is_document & ~has_id, "id", f"{no_text}, and no {names.id_field!r} for its label"),
        ):
            _blame(wrong, Fault(detail, role=role), faults)
        return np.where(is_document, DOCUMENT, np.where(retracts, RETRACTION, LABEL)).astype(np.uint8)


def _blame(wrong: Flags, fault: Fault, faults: Faults) -> None:
    for i in np.flatnonzero(wrong).tolist():
        faults.setdefault(i, fault)


def _filled(column: Column | None, spare: Column | None, gaps: tuple[object, ...]) -> Column | None:
    """Fill the gaps in a column from a spare one."""
    if not column or not spare:
        return column or spare
    return list(map(tuple.__getitem__, zip(column, spare, strict=True), map(gaps.__contains__, column)))


def _empty_strings(size: int) -> Strings:
    return Strings(np.zeros(1, np.uint8), np.zeros(size, np.int64), np.zeros(size, np.int64))


def _documents_of(parts: list[Column | None], size: int) -> Documents:
    """Pack only the parts that some record has."""
    given = {p: part for p, part in enumerate(parts) if part}
    starts, ends = np.zeros((2, size, len(parts)), np.int64)
    if not given:
        return Documents(np.zeros(1, np.uint8), starts, ends)
    packed = Documents.of(*given.values())
    for column, p in enumerate(given):
        starts[:, p], ends[:, p] = packed.starts[:, column], packed.ends[:, column]
    return Documents(packed.data, starts, ends)
