"""Watches the error rate with one of river's drift detectors. It reports, and changes nothing."""

from typing import Any

import numpy as np

from stream_cls.batch import Flags, Snapshot

BLOCK = 100  # River takes about a microsecond a value, so it gets the totals of this many labels.
_LONGEST_HISTORY = 500  # Blocks. Then the detector starts afresh, so that it can be rebuilt from them.


class ErrorWatch:
    def __init__(self, stored: Snapshot | None = None) -> None:
        self._name, self._detector = "none", None
        self._history: list[int] = list(stored["history"]) if stored else []
        self._partial: Flags = stored["partial"].copy() if stored else np.zeros(0, np.bool_)
        self.alarms: int = stored["alarms"] if stored else 0

    @property
    def started(self) -> bool:
        return self._name != "none"

    def start(self, name: str) -> None:
        """Load river's detectors, which takes about a second."""
        self._name = name
        history, self._history = self._history, []
        self._detector = _new_detector(name) if self.started else None
        for errors in history if self.started else ():
            self._update(errors)

    def observe(self, wrong: Flags) -> list[str]:
        """Take whether each answer was wrong, and describe each rise that the detector finds."""
        waiting, rises = np.append(self._partial, wrong), []
        whole = len(waiting) // BLOCK * BLOCK
        self._partial = waiting[whole:]
        for errors in waiting[:whole].reshape(-1, BLOCK).sum(axis=1).tolist():
            recent = self._history[-20:]
            if self._update(errors):
                self.alarms += 1
                before = sum(recent) / max(len(recent), 1) / BLOCK
                rises.append(
                    f"drift: the error rate rose from {before:.0%} to {errors / BLOCK:.0%} ({self._name})"
                )
        return rises

    def snapshot(self) -> Snapshot:
        return {"history": list(self._history), "partial": self._partial, "alarms": self.alarms}

    def _update(self, errors: int) -> bool:
        if not self._history:
            self._detector = _new_detector(self._name)
        detector: Any = self._detector
        self._history.append(errors)
        rose = False
        if self._name == "page_hinkley":
            detector.update(errors / BLOCK)
            rose = detector.drift_detected
        else:  # HDDM reads single outcomes; spread the block's errors evenly.
            for k in range(BLOCK):
                detector.update((k + 1) * errors // BLOCK > k * errors // BLOCK)
                rose |= detector.drift_detected
        if rose or len(self._history) >= _LONGEST_HISTORY:
            self._history = []
        return bool(rose)


def _new_detector(name: str) -> Any:
    from river import drift

    if name == "page_hinkley":
        return drift.PageHinkley(min_instances=5, delta=0.03, threshold=0.3, mode="up")
    return drift.binary.HDDMA(drift_confidence=0.0001)
