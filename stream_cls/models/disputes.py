"""Holds back the labels that keep contradicting confident answers, so that a burst of slips teaches little.

A class is *in dispute* while its answers are wrong far more often than their confidence allows. If that ends,
the held labels are learned slowly, among others. If it lasts, `drift` gives a verdict.
"""

from typing import NamedTuple

import numpy as np

from stream_cls.batch import NO_CLASS, Doubles, Floats, Int32s, Ints, Snapshot
from stream_cls.compiled import inlined
from stream_cls.models import examples
from stream_cls.models.arrays import WEIGHT, Columns
from stream_cls.models.examples import ExampleStore

_DECIDE_EVERY, RELEASE_EVERY = 16, 64  # Labels between two verdicts: in a dispute, and after it.
_HELD_FEATURES = 1 << 18
_REMEMBERED = 4096
_FIRST_DOUBTS = 32
_LEAST_LABELS = 30  # Of a class that can be in dispute.
_NEW_FOR, _LATER_BY = 1000, 100  # Labels.
_TOLERANCE = 0.2
_PER_LABEL, _PER_ANSWER = 0.1, 0.02  # Contradictions that are forgiven, times the class's share.
_SCALE = 2.0  # Of the evidence, so that the default `drift.threshold` takes about four labels.

# The entries of `Disputes.totals`.
_LABELS, _FORGIVEN, _USUAL_DOUBT = range(3)
_SUPPORT, _SUPPORT_FROM = (
    3,
    4,
)  # Of the last swap: its labels less twice those retracted, and their first serial.


class Disputes(NamedTuple):
    held: ExampleStore  # Each filed under the class that it contradicts.
    totals: Doubles
    said: Int32s  # This and the rest are a ring of recent labels: the model's answer, or `NO_CLASS`.
    given: Int32s
    serials: Ints
    evidence: Floats
    doubts: Floats

    @staticmethod
    def opened(multi_label: bool, stored: Snapshot | None) -> "Disputes":
        held = ExampleStore.opened(_HELD_FEATURES, multi_label, stored and stored["held"])
        if stored:
            return Disputes(held, *(stored[name].copy() for name in Disputes._fields[1:]))
        said, given = np.full((2, _REMEMBERED), NO_CLASS, np.int32)
        serials, (evidence, doubts) = np.zeros(_REMEMBERED, np.int64), np.zeros((2, _REMEMBERED), np.float32)
        return Disputes(held, np.array([0, 0, 0.1, 0, 0]), said, given, serials, evidence, doubts)

    @property
    def labels(self) -> int:
        """How many it has weighed."""
        return int(self.totals[_LABELS])

    def alarms(self, columns: Columns, shares: Doubles) -> Doubles:
        """Return each class's evidence, less what has been forgiven since its last answer."""
        alarms: Doubles = columns.alarms - (self.totals[_FORGIVEN] - columns.forgiven) * shares
        return alarms

    def last(self, count: float) -> tuple[Int32s, Int32s]:
        """Return the last answers and their labels, oldest first."""
        places = self._places(count)
        return self.said[places], self.given[places]

    def were_sure(self, classes: list[int], count: float, dividing_doubt: float) -> bool:
        """Whether the last contradicted answers of these classes were as sure as right ones usually are.

        The first of them must be so too, since whatever was learned meanwhile may have made the others surer.
        """
        places = self._places(count)
        doubts = self.doubts[places[np.isin(self.said[places], classes) & (self.said != self.given)[places]]]
        return bool(len(doubts) and max(doubts.mean(), doubts[:_FIRST_DOUBTS].mean()) < dividing_doubt)

    def note_swap(self, columns: Columns, cycle: list[int], count: float) -> None:
        """The last `count` labels have made these classes swap. With none, no swap rests on any labels."""
        places = self._places(count)
        serials = self.serials[places[np.isin(self.said[places], cycle)]]
        self.totals[[_SUPPORT, _SUPPORT_FROM]] = len(serials), serials[0] if len(serials) else 0
        columns.swapped[:] = np.isin(np.arange(len(columns.swapped)), cycle) & bool(len(serials))
        columns.alarms[cycle], self.said[np.isin(self.said, cycle)] = 0, NO_CLASS

    @property
    def swap_is_retracted(self) -> bool:
        return bool(self.totals[_SUPPORT] < 0)

    def move_classes(self, moved: Ints) -> None:
        """Turn column c into moved[c]."""
        self.held.move_classes(moved)
        for columns in (self.said, self.given):
            columns[:] = np.append(moved, NO_CLASS)[columns]

    def snapshot(self) -> Snapshot:
        return self._asdict() | {"held": self.held.snapshot()}

    def _places(self, count: float) -> Ints:
        return np.arange(self.labels - min(int(count), _REMEMBERED), self.labels) % _REMEMBERED


@inlined
def evidence_of(disputes: Disputes, doubt: float, right: bool, typical: bool) -> float:
    """If the labelled documents are typical of all, it is wrong - doubt - 0.2.

    Otherwise contradictions may be the usual errors, and those fall on doubtful answers. So one counts as far
    as its answer was as sure as right ones usually are: 1 - doubt / (2 · usual doubt + 0.05).
    """
    if right or typical:
        return _SCALE * (int(not right) - doubt - _TOLERANCE)
    return _SCALE * float(max(1 - doubt / min(2 * disputes.totals[_USUAL_DOUBT] + 0.05, 0.3), -0.5))


@inlined
def forgive(disputes: Disputes, unlabelled: int, doubt: float, right: bool) -> None:
    """Let time pass for every class: a label, and some answers of which nobody has complained."""
    totals = disputes.totals
    totals[_FORGIVEN] += _SCALE * (_PER_LABEL + _PER_ANSWER * unlabelled)
    if right:
        totals[_USUAL_DOUBT] += (doubt - totals[_USUAL_DOUBT]) / min(totals[_LABELS] + 2, 500)


@inlined
def observe(
    disputes: Disputes,
    columns: Columns,
    totals: Doubles,
    said: int,
    given: int,
    serial: int,
    evidence: float,
    doubt: float,
    threshold: float,
) -> bool:
    """Add to the CUSUM of the class that the model said. Return whether that class is in dispute."""
    now, forgiven = disputes.totals[_LABELS], disputes.totals[_FORGIVEN]
    at, disputes.totals[_LABELS] = int(now) & (_REMEMBERED - 1), now + 1
    disputes.said[at], disputes.given[at] = said, given
    disputes.serials[at], disputes.evidence[at], disputes.doubts[at] = serial, evidence, doubt
    alarm = columns.alarms[said] - (forgiven - columns.forgiven[said]) * columns.labels[said] / totals[WEIGHT]
    if alarm <= 0 or columns.labels[said] < _LEAST_LABELS:
        alarm, columns.onsets[said] = 0.0, now
        columns.conceded[said] = columns.outdated[said] = False
    columns.alarms[said], columns.forgiven[said] = min(max(alarm + evidence, 0.0), 2 * threshold), forgiven
    return bool(columns.alarms[said] > threshold)


@inlined
def is_new_rival(columns: Columns, said: int, given: int, serial: int) -> bool:
    """Whether class `given` has come lately, and well after class `said`."""
    return bool(serial - _NEW_FOR < columns.since[given] > columns.since[said] + _LATER_BY)


@inlined
def is_verdict_due(disputes: Disputes, in_dispute: bool) -> bool:
    on_the_beat = int(disputes.totals[_LABELS]) & ((_DECIDE_EVERY if in_dispute else RELEASE_EVERY) - 1) == 0
    return bool(
        (in_dispute or disputes.held.used[0] > 0) and (on_the_beat or examples.is_full(disputes.held))
    )


@inlined
def weigh_support(disputes: Disputes, columns: Columns, targets: Int32s, serial: int, amount: int) -> bool:
    """Count a label for or against the last swap. Return whether most of those for it are now retracted."""
    for c in targets:
        if columns.swapped[c] and serial >= disputes.totals[_SUPPORT_FROM]:
            disputes.totals[_SUPPORT] += amount
            break
    return bool(disputes.totals[_SUPPORT] < 0)


@inlined
def withdraw(disputes: Disputes, columns: Columns, serial: int) -> None:
    """A label that is taken back no longer speaks against any class."""
    examples.remove(disputes.held, serial)
    for at in range(_REMEMBERED):
        if disputes.serials[at] == serial and disputes.said[at] != NO_CLASS:
            said, disputes.said[at] = disputes.said[at], NO_CLASS
            columns.alarms[said] = max(columns.alarms[said] - max(disputes.evidence[at], 0), 0)
