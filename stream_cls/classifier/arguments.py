"""Checks what a caller gives, before anything changes, and brings it to the engine's form."""

import functools
from collections import ChainMap
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from stream_cls.batch import Snapshot
from stream_cls.decode.columns import as_further_field, spell
from stream_cls.decode.faults import Fault
from stream_cls.decode.label_reader import LabelReader
from stream_cls.errors import SettingsError
from stream_cls.events import MAX_WEIGHT, MIN_WEIGHT
from stream_cls.labels import class_id
from stream_cls.settings import Settings
from stream_cls.settings.stored import describe

Parts = tuple[str, ...]
"""A document's title, text and further fields."""


class Arguments:
    def __init__(self, settings: Settings, on: str, stored: Snapshot | None = None) -> None:
        self._on, self._fields, self._multi_label = on, settings.event_fields, settings.model.multi_label
        self._reader = LabelReader(settings, literal=True)
        self._text_label = functools.lru_cache(4096)(self._any_label)
        # River's metrics compare labels with ==, so a class taught as True must not come back as "true".
        self._values: dict[int, Any] = {}
        # Values that are equal, as True and 1 are, would be one key of a dictionary, so they are one class.
        self._firsts: dict[Any, Any] = {}
        self._remember(stored["values"] if stored else ())
        # Labels that were named only to say that they do not apply. River's metrics expect them back.
        self.denied: dict[Any, None] = dict.fromkeys(stored.get("denied", ()) if stored else ())
        self._most_denied = settings.model.max_classes

    def parts(self, x: str | Mapping[Any, Any]) -> Parts:
        if type(x) is str and not self._fields:
            return "", x
        if isinstance(x, str) or x is None or (isinstance(x, float) and x != x):
            return "", str(_plain(x) or ""), *[""] * len(self._fields)
        if not isinstance(x, Mapping):
            raise TypeError(f"a document is a string or a dictionary, not {type(x).__name__}")
        if self._on not in x and "title" not in x:
            raise ValueError(f"the document has neither {self._on!r} nor 'title'; `on` names the text's key")
        values = [x.get("title"), x.get(self._on), *(_field(x, name) for name in self._fields)]
        return tuple(value or "" for value in as_further_field([_plain(value) for value in values]))

    def label(self, y: Any) -> str:
        if type(y) is str:
            return self._text_label(y)
        return self._label_of_verdicts(y) if isinstance(y, Mapping) else self._any_label(y)

    def _label_of_verdicts(self, y: Mapping[Any, Any]) -> str:
        """Take river's multi-label form."""
        if not self._multi_label:
            raise TypeError("a dictionary of labels needs model.multi_label")
        verdicts = {_scalar(label): _plain(verdict) for label, verdict in y.items()}
        for label, verdict in verdicts.items():
            if verdict not in (True, False):
                raise ValueError(f"the label {label!r} must be True or False, not {verdict!r}")
        packed = self._any_label([label for label, verdict in verdicts.items() if verdict])
        if len(self.denied) < self._most_denied:
            self.denied |= {label: None for label, verdict in verdicts.items() if not verdict}
        return packed

    def _any_label(self, y: Any) -> str:
        several = not isinstance(y, str | bytes | Mapping) and isinstance(y, Iterable)
        values = [_scalar(each) for each in y] if several else [_scalar(y)]
        firsts = ChainMap({}, self._firsts)
        values = [firsts.setdefault(v, v) if isinstance(v, int | float) else v for v in values]
        packed = self._reader.read_one(values if several else values[0])
        if isinstance(packed, Fault):
            raise ValueError(packed.detail)
        if not packed:
            raise ValueError("the label is empty")
        self._remember(value for value in values if isinstance(value, int | float))
        return packed

    def _remember(self, values: Iterable[Any]) -> None:
        for value in values:
            if value not in self._firsts:
                self._firsts[value] = self._values[class_id(spell(value))] = value

    def value_of(self, name: str) -> Any:
        return self._values.get(class_id(name), name) if self._values else name

    def snapshot(self) -> Snapshot:
        return {"values": list(self._values.values()), "denied": list(self.denied)}


def refuse_unused(changes: Mapping[str, Any]) -> None:
    sections = {key.partition(".")[0] for key in changes} & set(Settings.__struct_fields__)
    if unused := sorted(sections - set(describe(Settings()))):
        raise SettingsError(
            f"the settings of [{unused[0]}] are for a worker, and would do nothing here"
            + "; `on` names the text's key" * (unused[0] == "input")
        )


def checked_weight(weight: float) -> float:
    if not MIN_WEIGHT <= weight <= MAX_WEIGHT:
        raise ValueError(f"a weight is from {MIN_WEIGHT:g} to {MAX_WEIGHT:g}, not {weight}")
    return weight


def _scalar(label: Any) -> str | float | None:
    label = _plain(label)
    if not isinstance(label, str | int | float | None):
        raise TypeError(f"a label is a string, a number or a boolean, not {type(label).__name__}")
    return label


def _plain(value: Any) -> Any:
    """Turn numpy's values into Python's, and NaN, which is pandas's missing value, into None."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
    return None if value != value else value


def _field(x: Any, name: str) -> Any:
    if name in x:
        return x[name]
    for key in name.split("."):
        x = x.get(key) if isinstance(x, Mapping) else None
    return x
