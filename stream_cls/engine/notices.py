"""Counts the labels that the serving model sets aside or adapts to, and words a warning now and then."""

from collections.abc import Callable, Sequence

import numpy as np

from stream_cls.batch import Bytes, Ints, Snapshot
from stream_cls.engine.probation import LABELS_NEEDED
from stream_cls.models import screening
from stream_cls.models.drift import Verdict
from stream_cls.models.head import Change
from stream_cls.models.importance import MOST_WEIGHT

SET_ASIDE = ("new_class", "near_copy", "disputed", "excess_weight")
ATYPICAL = ("lopsided", "complaint")
ONE_CLASS_LABELS = 10

_FINDINGS = {
    "near_copy": screening.NEAR_COPY,
    "disputed": screening.DISPUTED,
    "excess_weight": screening.EXCESS_WEIGHT,
    "lopsided": screening.LOPSIDED,
    "complaint": screening.COMPLAINT,
    "table_full": screening.TABLE_FULL,
}
_WARNINGS = {
    "new_class": f"{{}} is no class yet: it is on probation until it has {LABELS_NEEDED} labels",
    "near_copy": "near copies of a document keep being labelled {}; only a few of them are learned",
    "disputed": "labels such as {} keep contradicting confident answers; "
    "they are held back until it is clear whether they are slips or a change of meaning",
    "excess_weight": f"a label of {{}} has an unusual weight; it counts as {MOST_WEIGHT:g} usual ones",
    "lopsided": "{} has far more than its share of recent labels; earlier examples are replayed beside them",
    "complaint": "the labels look like complaints: wrong answers get them far more often than right ones. "
    "They are learned, but accuracy, F1 and calibration error then describe them and not the model. "
    "Watch the estimated accuracy, or set quality.confirm_after_seconds",
    "table_full": "the feature table is full, so the rarest features are being forgotten. "
    "If accuracy suffers, raise model.memory_mib",
    "one_class": "only one class, {}, has ever been taught, so it is the answer to everything, "
    "and accuracy reads 1. "
    "Label some documents of another class",
}
_ONCE = ("complaint", "one_class")
_LEAST_GAP, _NEVER = 1000, 1 << 62
RECENT_LABELS = 1000


class Notices:
    """A warning may come again after 1,000 labels, or an eighth of all so far if that is more."""

    def __init__(self, stored: Snapshot | None = None) -> None:
        self.counts: dict[str, int] = dict.fromkeys(_WARNINGS, 0) | (stored["counts"] if stored else {})
        self._next: dict[str, int] = dict.fromkeys(_WARNINGS, 0) | (stored["next"] if stored else {})
        # For each finding, the serials of the latest labels that had it.
        self.found: dict[str, Ints] = {kind: np.zeros(0, np.int64) for kind in _FINDINGS}
        self.found |= stored.get("found", {}) if stored else {}

    def note(self, kind: str, serials: Ints, label_of: Callable[[int], str]) -> list[str]:
        """Count some labels. `label_of` describes one, given its index among them."""
        self.counts[kind] += len(serials)
        warnings = []
        while (k := int(np.searchsorted(serials, self._next[kind]))) < len(serials):
            warnings.append(_WARNINGS[kind].format(label_of(k)))
            serial = int(serials[k])
            self._next[kind] = _NEVER if kind in _ONCE else serial + max(_LEAST_GAP, serial // 8)
        return warnings

    def note_findings(
        self, findings: Bytes, serials: Ints, labels_of: Callable[[int], list[str]]
    ) -> list[str]:
        warnings, found = [], int(np.bitwise_or.reduce(findings))
        for kind, bit in _FINDINGS.items():
            if found & bit:
                rows = np.flatnonzero(findings & bit)
                self.found[kind] = np.concatenate((self.found[kind], serials[rows]))[-RECENT_LABELS:]
                warnings += self.note(kind, serials[rows], lambda k, rows=rows: quoted(labels_of(rows[k])))  # type: ignore[misc]
        return warnings

    def snapshot(self) -> Snapshot:
        return {"counts": dict(self.counts), "next": dict(self._next), "found": dict(self.found)}


def quoted(labels: Sequence[str]) -> str:
    return ", ".join(map(repr, labels)) or "the empty list"


def drift_warnings(changes: Sequence[Change], names: Sequence[str]) -> list[str]:
    """One for each swap, and one for each class whose dispute was conceded."""
    warnings = []
    for cycle, conceded, _, replaced, _ in (each for each in changes if isinstance(each, Verdict)):
        if cycle:
            moves = zip(cycle, [*cycle[1:], cycle[0]], strict=True)
            listed = ", ".join(f"{names[old]!r} is now {names[new]!r}" for old, new in moves)
            warnings.append(f"drift: classes have exchanged their meanings, and the model follows: {listed}")
        warnings += (
            f"drift: labels have long contradicted confident answers of {names[c]!r}, and are now learned"
            + "; it is not answered until it gets a label again" * (c in replaced)
            for c in conceded
        )
    return warnings
