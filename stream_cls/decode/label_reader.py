"""Brings labels to the form of `stream_cls.labels`, and rejects those that cannot be a class."""

from typing import Any

from stream_cls.batch import Strings
from stream_cls.decode.columns import distinct_values, spell, without_faults
from stream_cls.decode.faults import Fault, Faults
from stream_cls.decode.parser import Column
from stream_cls.distinct import distinct
from stream_cls.events import MAX_LABEL_CHARACTERS, MAX_LABELS_PER_EVENT, Reason
from stream_cls.labels import class_id, pack_labels, parse_printed, trimmed
from stream_cls.settings import Settings

_SEVERAL = Fault("the event has several labels; to learn them all, set model.multi_label")
_OBJECT = Fault(
    'a label cannot be an object, other than {"choices": [...]}; in JSON, input.label_field can name a '
    "field inside it"
)
_NESTED = Fault("each label in a list must be a string or a number")


class LabelReader:
    """With `literal`, a string is always a label: never a printed list, nor a spelling of none."""

    def __init__(self, settings: Settings, *, literal: bool = False) -> None:
        self._multi_label, self._literal = settings.model.multi_label, literal
        self._role = "labels" if self._multi_label else "label"
        self._allowed = frozenset(map(class_id, settings.model.allowed_labels))
        missing = () if literal else settings.input.missing_labels
        self._missing = frozenset(map(class_id, missing)) - self._allowed

    def read(self, column: Column, faults: Faults, *, only_strings: bool) -> Strings:
        values, codes = distinct(Strings.of(column)) if only_strings else distinct_values(column)
        results = [self._blamed(self.read_one(value)) for value in values]
        return Strings.of(without_faults(results, codes, "", faults)).take(codes)

    def read_one(self, value: Any) -> str | Fault:
        if isinstance(value, str) and not self._literal and not self._is_allowed(value):
            try:
                value = parse_printed(value.strip())
            except ValueError as error:
                return Fault(str(error))
        if isinstance(value, dict):
            if list(value) != ["choices"]:  # As Label Studio exports them.
                return _OBJECT
            value = value["choices"]
        items = value if isinstance(value, list) else [value]
        if len(items) > MAX_LABELS_PER_EVENT:
            return Fault(f"the event has more than {MAX_LABELS_PER_EVENT} labels", Reason.TOO_LARGE)
        labels: dict[int, str] = {}
        for item in items:
            label = self._label(item)
            if isinstance(label, Fault):
                return label
            if label:
                labels.setdefault(class_id(label), label)
        known = [label for id_, label in labels.items() if id_ not in self._missing]
        if len(known) > 1 and not self._multi_label:
            return _SEVERAL
        for label in known:
            if self._allowed and not self._is_allowed(label):
                return Fault(f"the label {label!r} is not in model.allowed_labels", Reason.LABEL_NOT_ALLOWED)
        if not self._multi_label:
            return "".join(known)
        # An empty list says that no label applies. A missing label says nothing.
        return pack_labels(known) if known or (isinstance(value, list) and not labels) else ""

    def _blamed(self, result: str | Fault) -> str | Fault:
        return result._replace(role=self._role) if isinstance(result, Fault) else result

    def _is_allowed(self, label: str) -> bool:
        return len(label) <= MAX_LABEL_CHARACTERS and class_id(label) in self._allowed

    def _label(self, value: Any) -> str | Fault:
        if value is None:
            return ""
        if not isinstance(value, str | int | float):
            return _NESTED
        label = spell(value).strip()
        if len(label) > MAX_LABEL_CHARACTERS:
            return Fault(f"a label is longer than {MAX_LABEL_CHARACTERS} characters", Reason.TOO_LARGE)
        return label if trimmed(label) else ""
