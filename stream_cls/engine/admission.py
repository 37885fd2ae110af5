"""Turns away the events whose labels would make too many classes, before anything remembers them."""

from collections import Counter

import numpy as np

from stream_cls.batch import Events, Snapshot
from stream_cls.distinct import distinct
from stream_cls.engine.classes import Classes
from stream_cls.engine.probation import LABELS_NEEDED, MOST_HELD, is_mature
from stream_cls.labels import class_id, unpack_labels
from stream_cls.settings.model import ModelSettings


class Admission:
    """A label holds its place from when it is first seen, though it may wait long for its document.

    One that will be put on probation holds none until it has come often enough to be a class. Admission runs
    ahead of the model, so it judges that by its own counts, which do not depend on the batches.
    """

    def __init__(self, settings: ModelSettings, learned: int, stored: Snapshot | None = None) -> None:
        self._settings, own = settings, stored or {}
        self._reserved: dict[int, str] = {class_id(label): label for label in own.get("reserved", ())}
        self._sightings = Counter[int](dict(own.get("sightings", ())))
        self._labels: int = own.get("labels", learned)

    def refusals(self, events: Events, classes: Classes) -> dict[int, str]:
        """Return, by the event's index, a label of it for which there is no room."""
        if self._settings.frozen:
            return {}
        texts, codes = distinct(events.labels)
        lists = [
            unpack_labels(text, multi_label=self._settings.multi_label) if text else [] for text in texts
        ]
        unknown = np.array([any(classes.column(label) < 0 for label in each) for each in lists], np.bool_)
        labelled, before = events.labels.ends > events.labels.starts, self._labels
        self._labels += int(np.count_nonzero(labelled))
        if not unknown.any():
            return {}
        refused, labels_before = {}, before + np.cumsum(labelled) - 1
        for i in np.flatnonzero(unknown[codes]).tolist():
            new = {class_id(label): label for label in lists[codes[i]] if classes.column(label) < 0}
            new = {id_: label for id_, label in new.items() if id_ not in self._reserved}
            taken = len(classes) + len(self._reserved)
            if new and taken + len(new) > self._settings.max_classes:
                refused[i] = next(iter(new.values()))
                continue
            on_probation = self._settings.kind == "blend" and is_mature(labels_before[i], taken)
            self._reserved |= {id_: new[id_] for id_ in new if not on_probation or self._is_common(id_)}
        return refused

    def settle(self, classes: Classes) -> None:
        """Stop reserving places for the labels that have become classes."""
        self._reserved = {id_: label for id_, label in self._reserved.items() if classes.column(label) < 0}

    def snapshot(self) -> Snapshot:
        sightings = [list(each) for each in self._sightings.items()]
        return {"reserved": list(self._reserved.values()), "sightings": sightings, "labels": self._labels}

    def _is_common(self, id_: int) -> bool:
        """Count a label, and return whether that ends its probation."""
        self._sightings[id_] += 1
        if self._sightings[id_] >= LABELS_NEEDED:
            del self._sightings[id_]
            return True
        if len(self._sightings) > MOST_HELD:
            del self._sightings[next(iter(self._sightings))]
        return False
