"""The classes that a model knows, the column of each, and the limit on their number."""

from collections.abc import Iterable

import numpy as np

from stream_cls.batch import NO_CLASS, Ints, Snapshot
from stream_cls.errors import SettingsError, StateError
from stream_cls.labels import class_id, spelling_id, trimmed, unpack_labels
from stream_cls.settings import Settings


class Classes:
    """A class keeps the id of its first name for good. Its later names, and merged ones, lead to it too."""

    def __init__(self, settings: Settings, stored: Snapshot | None = None) -> None:
        model = settings.model
        self._multi_label = model.multi_label
        self._limit, self._allowed = model.max_classes, set(map(class_id, model.allowed_labels))
        # Labels in the settings count as spelled before any event.
        spellings = [*model.allowed_labels, *(rule.label for rule in settings.rules if rule.label)]
        self._spellings = {class_id(label): label.strip() for label in reversed(spellings)}
        named = (*spellings, *model.class_weights, *settings.prediction.thresholds)
        self._expected = set(map(class_id, named))
        self.names: list[str] = list(stored["names"]) if stored else []
        self.ids: Ints = stored["ids"].copy() if stored else np.zeros(0, np.int64)
        self._columns: dict[int, int] = dict(stored["columns"].tolist()) if stored else {}
        # For each name, the serial of the first label that it led to a class. Format 1 does not say.
        self._since: dict[int, int] = dict(stored["since"].tolist()) if stored and "since" in stored else {}
        if stored and "since" not in stored:  # Format 1 knew a name by its `spelling_id` alone.
            for column, name in enumerate(self.names):
                self._columns.setdefault(class_id(name), column)

    def __len__(self) -> int:
        return len(self.names)

    def column(self, label: str) -> int:
        """Return the label's column, or -1."""
        return self._columns.get(self._key(label), -1)

    def id_of(self, label: str) -> int:
        return self.id_and_column(label)[0]

    def id_and_column(self, label: str) -> tuple[int, int]:
        column = self.column(label)
        return self.ids.item(column) if column >= 0 else class_id(label), column

    def labels_in(self, packed: str) -> list[str]:
        return unpack_labels(packed, multi_label=self._multi_label)

    def new_among(self, labels: Iterable[str]) -> list[str]:
        """Return those that are no class, one for each class that they would make."""
        return list({class_id(label): label for label in labels if self.column(label) == NO_CLASS}.values())

    def refusal(self, new: list[str]) -> str | None:
        """Say why there is no room for these new classes, if there is none."""
        if new and len(self) + len(new) > self._limit:
            label = new[max(self._limit - len(self), 0)]
            return f"{label!r} would be a class past model.max_classes ({self._limit})"
        return None

    def is_expected(self, label: str) -> bool:
        """Whether the settings name it, or a class does: in format 1, `1.0` could wait beside `1`."""
        return class_id(label) in self._expected or self.column(label) >= 0

    def newly_described(self, now: list[str], before: list[str]) -> list[str]:
        """Return the described labels that must become classes. One that was dropped stays dropped."""
        if "" in now:
            raise SettingsError("encoder.descriptions: a label cannot be empty")
        new = self.new_among(label for label in now if label not in before)
        for label in new:
            if self._allowed and class_id(label) not in self._allowed:
                raise SettingsError(f"encoder.descriptions: {label!r} is not in model.allowed_labels")
        if refusal := self.refusal(new):
            raise SettingsError(f"encoder.descriptions: {refusal}")
        return new

    def covers(self, label: str, serial: int) -> bool:
        """Whether the label with this serial went to a class that is still there."""
        return self._since.get(self._key(label), serial + 1) <= serial

    def date_names(self, since: Ints) -> None:
        """Give each name that has no first serial that of its column."""
        self._since = {id_: self._since.get(id_, int(since[at])) for id_, at in self._columns.items()}

    def current_ids(self, ids: Ints) -> Ints:
        """Replace the ids of classes that have since been merged into others."""
        if len(self._columns) == len(self.names):
            return ids
        found, places = np.unique(ids, return_inverse=True)
        current = [self.ids[self._columns[id_]] if id_ in self._columns else id_ for id_ in found.tolist()]
        return np.array(current, np.int64)[places].reshape(ids.shape)

    def require(self, label: str) -> int:
        if self.column(label) < 0:
            raise StateError(
                f"there is no class {label!r}; the classes are {', '.join(self.names) or 'none'}"
            )
        return self.column(label)

    def add(self, label: str, since: int) -> None:
        self._since[class_id(label)] = since
        self._columns[class_id(label)] = len(self.names)
        self.names.append(self._spellings.get(class_id(label), trimmed(label)))
        self.ids = np.append(self.ids, class_id(label))

    def check_name(self, column: int, name: str) -> None:
        if not trimmed(name):
            raise StateError("a class cannot be given an empty name")
        if self.column(name) not in (-1, column):
            raise StateError(f"{name!r} already names a class; merge the two instead")

    def rename(self, column: int, name: str, since: int) -> None:
        self._columns[self._key(name)] = column
        self._since.setdefault(self._key(name), since)
        self.names[column] = trimmed(name)

    def remove(self, column: int, heir: int | None = None) -> None:
        """Close up the columns. The class's names lead to `heir` from now on, if there is one."""
        moved = {id_: heir if old == column else old for id_, old in self._columns.items()}
        self._columns = {id_: old - (old > column) for id_, old in moved.items() if old is not None}
        self._since = {id_: self._since[id_] for id_ in self._columns}
        del self.names[column]
        self.ids = np.delete(self.ids, column)

    def snapshot(self) -> Snapshot:
        columns, since = (
            np.array(list(each.items()), np.int64).reshape(-1, 2) for each in (self._columns, self._since)
        )
        return {"names": list(self.names), "ids": self.ids, "columns": columns, "since": since}

    def _key(self, label: str) -> int:
        """Classes that format 1 kept apart stay apart, each with the labels that are spelled like it."""
        return id_ if (id_ := spelling_id(label)) in self._columns else class_id(label)
