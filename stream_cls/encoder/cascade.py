"""Chooses the documents to encode: those that the words leave most in doubt, within a budget."""

import numpy as np

from stream_cls.batch import Bytes, Floats, Snapshot

_RECENT = 128  # Few, since margins widen quickly while a model is young.
_MOST_CREDIT = 64.0
_REMEMBERED_LABELS = 1 << 22


def margin_of(probabilities: Floats, multi_label: bool) -> float:
    """How near the answer is to another: the gap between the top two, or the least gap from a half."""
    if multi_label:
        return float(2 * np.abs(probabilities - 0.5).min()) if len(probabilities) else 0.0
    return float(np.diff(np.sort(probabilities)[-2:])[0]) if len(probabilities) > 1 else 0.0


class EncodingBudget:
    """Each document earns `budget` of credit and each encoding spends 1, so the budget holds at all times."""

    def __init__(self, budget: float, stored: Snapshot | None = None) -> None:
        self._budget = budget
        self._margins: Floats = stored["margins"].copy() if stored else np.zeros(_RECENT, np.float32)
        self._credit: float = stored["credit"] if stored else 0.0
        self.offered: int = stored["offered"] if stored else 0
        self.admitted: int = stored["admitted"] if stored else 0

    def wants(self, margin: float) -> bool:
        """Is the margin among the lowest of late? The bar moves a little, to spend credit evenly."""
        recent = self._margins[: self.offered]
        lean = (self._credit / _MOST_CREDIT - 0.25) * min(self._budget, 1 - self._budget)
        return bool(np.count_nonzero(recent < np.float32(margin)) <= (self._budget + lean) * len(recent))

    def admit(self, margin: float, *, already_encoded: bool = False) -> bool:
        affordable = self._budget == 1 or self._credit + self._budget >= 1
        admitted = already_encoded or (affordable and self.wants(margin))
        self._margins[self.offered % _RECENT] = margin
        self._credit = min(self._credit + self._budget - admitted, _MOST_CREDIT)
        self.offered += 1
        self.admitted += admitted
        return admitted

    def snapshot(self) -> Snapshot:
        return {
            "margins": self._margins,
            "credit": self._credit,
            "offered": self.offered,
            "admitted": self.admitted,
        }


class EncodedLabels:
    """One bit for each recent label, by serial: the head learned it, and so must also take it back."""

    def __init__(self, stored: Bytes | None = None) -> None:
        self.bits: Bytes = np.zeros(_REMEMBERED_LABELS // 8, np.uint8) if stored is None else stored.copy()

    def record(self, serial: int, encoded: bool) -> None:
        byte, bit = divmod(serial % _REMEMBERED_LABELS, 8)
        self.bits[byte] = int(self.bits[byte]) & ~(1 << bit) | encoded << bit

    def holds(self, serial: int, now: int) -> bool:
        byte, bit = divmod(serial % _REMEMBERED_LABELS, 8)
        return now - serial <= _REMEMBERED_LABELS and bool(self.bits[byte] >> bit & 1)
