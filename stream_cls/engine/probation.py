"""In a mature model, a label that names no class is more often a slip than a new class, so it waits."""

from typing import NamedTuple

from stream_cls.batch import Snapshot
from stream_cls.labels import class_id

LABELS_NEEDED = 3
MOST_HELD = 2000
_MATURE_LABELS, _MATURE_CLASS_SIZE = 100, 10


def is_mature(labels: float, classes: int) -> bool:
    return classes > 1 and labels >= max(_MATURE_LABELS, _MATURE_CLASS_SIZE * classes)


class Held(NamedTuple):
    """The labels of one document. Only in multi-label mode can some be learned while others wait."""

    learned: list[str]
    waiting: list[str]


class Probation:
    """The labels that wait, by serial and oldest first. Each model keeps their documents' features."""

    def __init__(self, stored: Snapshot | None = None) -> None:
        self.held: dict[int, Held] = {}
        self._serials: dict[int, list[int]] = {}  # By class id.
        for serial, *labels in stored["held"] if stored else ():
            self.add(serial, Held(*labels))

    def serials(self, label: str) -> list[int]:
        return list(self._serials.get(class_id(label), ()))

    def first_spelling(self, label: str) -> str:
        earlier = (each for serial in self.serials(label) for each in self.held[serial].waiting)
        return next((each for each in earlier if class_id(each) == class_id(label)), label)

    def add(self, serial: int, held: Held) -> None:
        self.held[serial] = held
        for label in held.waiting:
            self._serials.setdefault(class_id(label), []).append(serial)

    def remove(self, serial: int) -> None:
        for label in self.held[serial].waiting:
            self._forget(label, serial)
        del self.held[serial]

    def admit(self, label: str, serial: int) -> Held:
        """Move a label of one document among the learned, and return the result."""
        learned, waiting = self.held[serial]
        others = [each for each in waiting if class_id(each) != class_id(label)]
        self._forget(label, serial)
        self.held[serial] = Held([*learned, label], others)
        return self.held[serial]

    def snapshot(self) -> Snapshot:
        return {"held": [[serial, *held] for serial, held in self.held.items()]}

    def _forget(self, label: str, serial: int) -> None:
        self._serials[class_id(label)].remove(serial)
        if not self._serials[class_id(label)]:
            del self._serials[class_id(label)]
