"""Decides which event, if any, each JSON record of one input is."""

import logging
from collections.abc import Sequence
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
from stream_cls.decode.conditions import Conditions
from stream_cls.decode.faults import Fault, Faults
from stream_cls.decode.kept import KeptFields
from stream_cls.decode.keys import KeyReader
from stream_cls.decode.label_reader import LabelReader
from stream_cls.decode.parser import Column, Parsed, Parser
from stream_cls.events import MAX_ID_BYTES, MAX_LABEL_CHARACTERS, Reason
from stream_cls.labels.condition import is_condition
from stream_cls.settings import Settings
from stream_cls.spans import empty_strings

_USUAL_ROLES = ("id", "title", "text", "label", "labeller")
_BAD_CONDITION = Fault("if_unchanged is not one that the review queue wrote", role="if_unchanged")
_NO_LABEL = Fault("the label is blank, or among input.missing_labels", role="label")

logger = logging.getLogger(__name__)


class Mapping:
    def __init__(self, settings: Settings) -> None:
        self._settings, self.input = settings, settings.input
        self._names, self._more_texts = self.input.field_names, self.input.text_fields[1:]
        self._further_fields = list(map(self.input.within, settings.event_fields))
        self._label_reader, self._key_reader = LabelReader(settings), KeyReader(self.input)
        self._conditions = Conditions(self.input) if self.input.conditions else None
        self._kept = KeptFields(settings) if settings.prediction.keep_fields else None
        self._warned_of: set[str] = set()
        usual = [name for role, name in self._names.items() if role in _USUAL_ROLES]
        rare = [name for role, name in self._names.items() if role not in _USUAL_ROLES]
        self._parser = Parser([*usual, *self._more_texts, *self._further_fields], rare)

    def read(self, records: Records, unreadable: Faults) -> tuple[Events, dict[int, Fault]]:
        """Return the events, and what is wrong with each record, in order and by its index."""
        parsed = self._parser.parse(records.values, unreadable)
        size, faults = len(parsed.rows), parsed.faults
        title, text = self._text(parsed, "title"), self._text(parsed, "text", self._more_texts)
        kept = self._kept.members(parsed) if self._kept else None
        ruled = self._rulings(parsed, records, title, text)
        ids = self._ids(parsed, records)
        partial = self._has_placeholder(parsed) if self.input.missing_texts else None
        if partial is not None:  # The rest of such a document would pass for another one.
            title, text = _without(partial, title), _without(partial, text)
        documents, is_document = self._documents(parsed, title, text)
        refusals: Faults = {}
        labels = self._labels(parsed, refusals)
        labellers, weight = self._labellers(parsed), self._column(parsed, "weight")
        weights = as_weights(weight, refusals) if weight else np.zeros(size, np.float32)
        erasures, retracts = self._switch(parsed, "erase"), self._switch(parsed, "retract")
        if "erase" in ruled:
            erasures |= ruled["erase"]
        bare = erasures | ruled["retract"] if "retract" in ruled else erasures  # They may bring a text along.
        retracts |= bare
        if conditions := self._label_conditions(parsed):
            conditional = conditions.ends > conditions.starts
            is_document &= ~conditional | retracts  # Its text is only what its labeller saw.
        if refusals:
            refused = list(refusals)
            labels.ends[refused], weights[refused] = labels.starts[refused], 0
            refusals = {i: fault for i, fault in refusals.items() if not bare[i]}
            faults |= {i: fault for i, fault in refusals.items() if not is_document[i] and i not in faults}
        if partial is not None:
            _blame(partial & ~retracts & (labels.ends == labels.starts), None, faults)
        if conditions:
            _blame(conditional & ~retracts & (labels.ends == labels.starts), _NO_LABEL, faults)
        kinds = self._kinds(is_document & ~bare, retracts, ids, labels, faults)
        if retracts.any():
            labels = labels._replace(ends=np.where(retracts, labels.starts, labels.ends))
            documents.ends[bare] = documents.starts[bare]

        places, times = records.places, self._times(parsed, records)
        events = Events(
            records.source, np.arange(size), places, kinds, ids, documents, labels, weights, times, labellers
        )
        events.erasures = erasures if erasures.any() else None
        events.kept, events.conditions = kept, conditions
        if "skip" in ruled:
            faults |= dict.fromkeys(np.flatnonzero(ruled["skip"]).tolist())
        if faults:
            events = events.take(np.delete(events.records, list(faults)))
        return events, {i: fault for i, fault in sorted((refusals | faults).items()) if fault}

    def _rulings(
        self, parsed: Parsed, records: Records, title: Column | None, text: Column | None
    ) -> dict[str, Flags]:
        """Return the records that are to "skip", "retract" or "erase", for each action that has a rule."""
        ruled = self._conditions.test(parsed, title, text) if self._conditions else {}
        if (action := self.input.tombstones) != "skip":
            for i in parsed.unparsed:
                if records.values[i] is None:
                    ruled.setdefault(action, np.zeros(len(parsed.rows), np.bool_))[i] = True
        for chosen in ruled.values():  # What is wrong with their texts does not matter.
            for i in [i for i in parsed.faults if chosen[i]]:
                del parsed.faults[i]
        return ruled

    def _column(self, parsed: Parsed, role: str) -> Column | None:
        return parsed.column(self._names.get(role))

    def _strings(self, parsed: Parsed, role: str) -> Column | None:
        column = self._column(parsed, role)
        return as_strings(column, role, parsed.faults) if column and not parsed.plain else column

    def _text(self, parsed: Parsed, role: str, more: Sequence[str] = ()) -> Column | None:
        first = self._strings(parsed, role)
        if not more:
            return first
        given = [first] if first else []
        given += [as_further_field(column) for column in map(parsed.column, more) if column]
        if len(given) < 2:
            return given[0] if given else None
        return [
            None if parts.count(None) == len(parts) else "\n".join(filter(None, parts))
            for parts in zip(*given, strict=True)
        ]

    def _has_placeholder(self, parsed: Parsed) -> Flags:
        found = np.zeros(len(parsed.rows), np.bool_)
        for column in filter(None, map(parsed.column, (self._names.get("title"), *self.input.text_fields))):
            found |= np.fromiter(map(self.input.missing_texts.__contains__, column), np.bool_, len(column))
        return found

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

    def _label_conditions(self, parsed: Parsed) -> Strings | None:
        if not (column := self._column(parsed, "if_unchanged")):
            return None
        valid = [value if is_condition(value) else None for value in column]
        _blame(
            np.array([bool(value) and not own for value, own in zip(column, valid, strict=True)]),
            _BAD_CONDITION,
            parsed.faults,
        )
        return Strings.of(valid)

    def _ids(self, parsed: Parsed, records: Records) -> Strings:
        column = self._strings(parsed, "id")
        if self.input.reads_keys and records.keys is not None:
            keys = records.keys
            if not (self.input.id_from_key or self.input.key_field):  # Only those of tombstones, then.
                keys = [
                    key if value is None else None for key, value in zip(keys, records.values, strict=True)
                ]
            if column:
                keys = [None if id_ else key for key, id_ in zip(keys, column, strict=True)]
            column = _filled(column, self._key_reader.ids(keys, records.values, parsed.faults), (None, ""))
        if not column:
            return empty_strings(len(parsed.rows))
        ids = Strings.of(column)
        too_long = Fault(f"the id is longer than {MAX_ID_BYTES} bytes", Reason.TOO_LARGE, "id")
        _blame(ids.ends - ids.starts > MAX_ID_BYTES, too_long, parsed.faults)
        return ids

    def _documents(
        self, parsed: Parsed, title: Column | None, text: Column | None
    ) -> tuple[Documents, Flags]:
        """Return each record's parts, and whether it has a title or a text, even an empty one."""
        size = len(parsed.rows)
        parts = [title, text]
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
            return empty_strings(len(parsed.rows))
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
        text, title, id_ = (self._names.get(role, role) for role in ("text", "title", "id"))
        no_text = f"the event has no {text!r} or {title!r} (see input.text_field)"
        has_id, has_label = ids.ends > ids.starts, labels.ends > labels.starts
        for wrong, role, detail in (
            (retracts & is_document, "retract", "a retraction cannot have a text or a title"),
            (retracts & ~has_id, "id", f"a retraction or an erasure needs an {id_!r}"),
            (~is_document & ~retracts & ~has_label, "text", f"{no_text}, and no label"),
            (~is_document & ~has_id, "id", f"{no_text}, and no {id_!r} for its label"),
        ):
            _blame(wrong, Fault(detail, role=role), faults)
        return np.where(is_document, DOCUMENT, np.where(retracts, RETRACTION, LABEL)).astype(np.uint8)


def _blame(wrong: Flags, fault: Fault | None, faults: Faults) -> None:
    for i in np.flatnonzero(wrong).tolist():
        faults.setdefault(i, fault)


def _filled(column: Column | None, spare: Column | None, gaps: tuple[object, ...]) -> Column | None:
    """Fill the gaps in a column from a spare one."""
    if not column or not spare:
        return column or spare
    return list(map(tuple.__getitem__, zip(column, spare, strict=True), map(gaps.__contains__, column)))


def _without(rows: Flags, column: Column | None) -> Column | None:
    return column and [None if gone else value for gone, value in zip(rows.tolist(), column, strict=True)]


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
