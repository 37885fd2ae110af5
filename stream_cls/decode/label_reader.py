"""Brings labels to the form of `stream_cls.labels`, and rejects those that cannot be a class."""

from typing import Any

from stream_cls.batch import Strings
from stream_cls.decode.columns import distinct_values, spell, without_faults
from stream_cls.decode.faults import Fault, Faults
from stream_cls.decode.parser import Column
from stream_cls.distinct import distinct
from stream_cls.events import MAX_LABEL_CHARACTERS, MAX_LABELS_PER_EVENT, Reason
from stream_cls.labels import class_id, pack_labels
from stream_cls.settings import Settings


class LabelReader:
    def __init__(self, settings: Settings) -> None:
        self.read_one = self._several if settings.model.multi_label else self._one
        self._role = "labels" if settings.model.multi_label else "label"
        self._allowed = frozenset(map(class_id, settings.model.allowed_labels))

    def read(self, column: Column, faults: Faults, *, only_strings: bool) -> Strings:
        values, codes = distinct(Strings.of(column)) if only_strings else distinct_values(column)
        results = [self._blamed(self.read_one(value)) for value in values]
        return Strings.of(without_faults(results, codes, "", faults)).take(codes)

    def _blamed(self, result: str | Fault) -> str | Fault:
        return result._replace(role=self._role) if isinstance(result, Fault) else result

    def _one(self, value: Any) -> str | Fault:
        if value is None:
            return ""
        if isinstance(value, list):
            return Fault("a label cannot be a list; for several labels a document, set model.multi_label")
        if isinstance(value, dict):
            return Fault("a label cannot be an object; input.label_field can name a field inside it")
        label = spell(value).strip()
        if len(label) > MAX_LABEL_CHARACTERS:
            return Fault(f"a label is longer than {MAX_LABEL_CHARACTERS} characters", Reason.TOO_LARGE)
        if label and self._allowed and class_id(label) not in self._allowed:
            return Fault(f"the label {label!r} is not in model.allowed_labels", Reason.LABEL_NOT_ALLOWED)
        return label

    def _several(self, value: Any) -> str | Fault:
        items = value if isinstance(value, list) else [value]
        if len(items) > MAX_LABELS_PER_EVENT:
            return Fault(f"the event has more than {MAX_LABELS_PER_EVENT} labels", Reason.TOO_LARGE)
        labels: dict[int, str] = {}
        for item in items:
            if isinstance(item, list | dict):
                return Fault("each label must be a string or a number, not a list or an object")
            label = self._one(item)
            if isinstance(label, Fault):
                return label
            if label:
                labels.setdefault(class_id(label), label)
        return pack_labels(labels.values()) if labels or isinstance(value, list) else ""
