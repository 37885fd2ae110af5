"""Which label stands in the model for a document, where that is not the one that the join remembers.

The join never hears what became of a label: in a group it has moved on before the label is learned. So the
learner keeps the exceptions, each under the key by which the join will name the label again.
"""

from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from stream_cls.batch import Snapshot

MOST_SERIALS, MOST_LABELS = 1 << 20, 1 << 16


class Label(NamedTuple):
    """A document's label, as it was learned."""

    names: list[str]
    weight: float
    serial: int


class StandingLabels:
    def __init__(self, stored: Snapshot | None = None) -> None:
        # Labels that were discarded, sent again, and learned under a later serial.
        self._serials: dict[int, int] = dict(stored["serials"].tolist()) if stored else {}
        # Labels that were not learned, each with the one that it left standing, if any.
        self._labels: dict[int, Label | None] = {
            key: label and Label(*label) for key, label in (stored["labels"] if stored else ())
        }

    def get(self, key: int, remembered: Label) -> Label | None:
        """Return what stands for the label that the join remembers."""
        if key in self._serials:
            return remembered._replace(serial=self._serials[key])
        return self._labels.get(key, remembered)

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

    def take_over(self, later: "StandingLabels", serial: int) -> None:
        """After a rollback to `serial`, keep track of earlier labels whose corrections were not learned."""
        for key, label in later._labels.items():
            if label is None or label.serial <= serial:
                self.not_learned(key, label)

    def snapshot(self) -> Snapshot:
        return {
            "serials": np.fromiter(self._serials.items(), np.dtype((np.int64, 2)), len(self._serials)),
            "labels": [[key, label and list(label)] for key, label in self._labels.items()],
        }


def _trim(entries: dict[int, Any], most: int) -> None:
    """Drop the oldest, many at once, since a dictionary is slow to find its first key after deletions."""
    if len(entries) > most:
        for key in list(islice(entries, most // 8)):
            del entries[key]
