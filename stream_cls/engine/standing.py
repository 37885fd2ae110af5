"""Which label stands in the model for a document, where that is not the one that the join remembers.

The join never hears what became of a label: in a group it has moved on before the label is learned. So the
learner keeps the exceptions, each under the key by which the join will name the label again.
"""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from stream_cls.batch import Snapshot
from stream_cls.engine.classes import Classes
from stream_cls.engine.probation import Probation
from stream_cls.labels import class_id
from stream_cls.models.label_decay import LabelDecay

MOST_SERIALS, MOST_LABELS = 1 << 20, 1 << 16


class Label(NamedTuple):
    """A document's label, as it was learned."""

    names: list[str]
    weight: float
    serial: int


class StandingLabels:
    def __init__(
        self, classes: Classes, probation: Probation, accepted: LabelDecay, stored: Snapshot | None = None
    ) -> None:
        self.classes, self._probation = classes, probation
        self.accepted = accepted  # Unlike a model's own record of its labels, it does not fade.
        # Labels that were discarded, sent again, and learned under a later serial.
        self._serials: dict[int, int] = dict(stored["serials"].tolist()) if stored else {}
        # Labels that were not learned, each with the one that it left standing, if any.
        self._labels: dict[int, Label | None] = {
            key: label and Label(*label) for key, label in (stored["labels"] if stored else ())
        }
        # By serial, the key of each recent correction and the label that it replaced, for a rollback.
        self._corrections: dict[int, tuple[int, Label]] = {
            serial: (key, Label(*old)) for serial, key, *old in (stored["corrections"] if stored else ())
        }

    def get(self, key: int, remembered: Label) -> Label | None:
        """Return what stands for the label that the join remembers."""
        if key in self._serials:
            return remembered._replace(serial=self._serials[key])
        return self._labels.get(key, remembered)

    def holds(self, label: Label) -> bool:
        """Whether a label was accepted, and not discarded since. One that a model set aside still counts."""
        names, _, serial = label
        held = self._probation.held.get(serial)
        waiting = set(map(class_id, held.waiting)) if held else ()
        if not all(self.classes.covers(name, serial) or class_id(name) in waiting for name in names):
            return False
        return bool(self.accepted.remaining(np.array(serial)))

    def learned_again(self, key: int, serial: int) -> None:
        self.forget(key)
        self._serials[key] = serial
        _trim(self._serials, MOST_SERIALS)

    def not_learned(self, key: int, standing: Label | None) -> None:
        self.forget(key)
        self._labels[key] = standing
        _trim(self._labels, MOST_LABELS)

    def forget(self, key: int) -> None:
        self._serials.pop(key, None)
        self._labels.pop(key, None)

    def corrected(self, key: int, serial: int, old: Label) -> None:
        self._corrections[serial] = key, old
        _trim(self._corrections, MOST_LABELS)

    def take_over(self, later: "StandingLabels", last: int) -> None:
        """After a rollback to the serial `last`, note the labels that stand again, or still."""
        restored: dict[int, Label | None] = {}  # By the serial of a correction that was undone.

        def before(label: Label | None) -> Label | None:
            return restored.get(label.serial) if label and label.serial > last else label

        for serial, (key, old) in later._corrections.items():
            if serial > last and (label := before(old)):
                restored[serial] = label
                self.not_learned(key, label)
        for key, label in later._labels.items():
            self.not_learned(key, before(label))

    def snapshot(self) -> Snapshot:
        return {
            "serials": np.fromiter(self._serials.items(), np.dtype((np.int64, 2)), len(self._serials)),
            "labels": [[key, label and list(label)] for key, label in self._labels.items()],
            "corrections": [[serial, key, *old] for serial, (key, old) in self._corrections.items()],
        }


def _trim(entries: dict[int, Any], most: int) -> None:
    """Drop the oldest, many at once, since a dictionary is slow to find its first key after deletions."""
    if len(entries) > most:
        for key in list(islice(entries, most // 8)):
            del entries[key]
