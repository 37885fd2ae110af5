"""Turns away the events whose labels would make too many classes, before anything remembers them."""

import numpy as np

from stream_cls.batch import Events, Snapshot
from stream_cls.distinct import distinct
from stream_cls.engine.classes import Classes
from stream_cls.labels import class_id, unpack_labels
from stream_cls.settings.model import ModelSettings


class Admission:
    """A label holds its place from when it is first seen, though it may wait long for its document."""

    def __init__(self, settings: ModelSettings, stored: Snapshot | None = None) -> None:
        self._settings = settings
        self._reserved: dict[int, str] = (
            {class_id(label): label for label in stored["reserved"]} if stored else {}
        )

    def refusals(self, events: Events, classes: Classes) -> dict[int, str]:
        """Return, by the event's index, a label of it for which there is no room."""
        if self._settings.frozen:
            return {}
        texts, codes = distinct(events.labels)
        refused: dict[int, str] = {}
        for code, text in enumerate(texts):
            labels = unpack_labels(text, multi_label=self._settings.multi_label) if text else []
            new = {
                class_id(x): x for x in labels if classes.column(x) < 0 and class_id(x) not in self._reserved
            }
            if new and len(classes) + len(self._reserved) + len(new) > self._settings.max_classes:
                refused[code] = next(iter(new.values()))
            else:
                self._reserved |= new
        events_refused = np.flatnonzero(np.isin(codes, list(refused))).tolist() if refused else []
        return {i: refused[int(codes[i])] for i in events_refused}

    def settle(self, classes: Classes) -> None:
        """Stop reserving places for the labels that have become classes."""
        self._reserved = {id_: label for id_, label in self._reserved.items() if classes.column(label) < 0}

    def snapshot(self) -> Snapshot:
        return {"reserved": list(self._reserved.values())}
