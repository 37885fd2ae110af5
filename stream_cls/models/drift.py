"""Decides what a lasting dispute means: classes have exchanged their meanings, or one has changed its own.

Neither verdict discards what was learned. A swap moves it between classes, and the opposite swap undoes it.
"""

from typing import NamedTuple

import numpy as np

from stream_cls.batch import NO_CLASS, Doubles, Flags, Int32s, Ints
from stream_cls.models import examples, selection
from stream_cls.models.arrays import WEIGHT, Columns
from stream_cls.models.disputes import RELEASE_EVERY, Disputes
from stream_cls.models.selection import Selection

_TO_SWAP_BACK, _TO_SWAP, _TO_CONCEDE = 48, 96, 256  # Labels since the dispute began.
_RECENT, _MAJORITY = 40, 0.6  # A class's last answers, and the share of them that a rival must have.
_LEAST_VOTES, _LEAST_SUPPORT, _LEAST_HELD, _LEAST_CONFIRMED = 3, 24, 16, 8
_RELEASED = 4  # At a time.
_LATEST, _STILL_CONTRADICTED = 6, 2


class Verdict(NamedTuple):
    cycle: list[int]  # What each of these classes knows belongs to the next, and the last's to the first.
    conceded: list[int]  # The labels that contradict these classes are learned from now on.
    outdated: list[int]  # Those of the conceded whose meaning has changed, and not just their share.
    replaced: list[int]  # Those of the outdated whose labels have all gone to other classes.
    released: Flags  # Of the held examples: those to learn now.

    def moves(self, classes: int) -> Ints:
        """Return for each column the one that gets what it knows."""
        moved = np.arange(classes)
        moved[self.cycle] = np.roll(self.cycle, -1)
        return moved


def decide(
    disputes: Disputes,
    columns: Columns,
    totals: Doubles,
    threshold: float,
    chosen: Selection,
    last_cycle: list[int],
) -> Verdict:
    """Decide the disputes that have lasted long enough. Of those that have ended, release a few labels."""
    most_are_labelled, dividing = selection.most_are_labelled(chosen), selection.dividing_doubt(chosen)
    held, shares = disputes.held, columns.labels / max(totals[WEIGHT], 1e-9)
    groups, ages = held.groups[: held.size], disputes.labels - columns.onsets
    in_dispute = disputes.alarms(columns, shares) > threshold
    if disputes.swap_is_retracted:
        disputes.note_swap(columns, last_cycle, 0)
        return Verdict(last_cycle[::-1], [], [], [], np.zeros(held.size, np.bool_))
    for c in np.flatnonzero(in_dispute & (ages >= _TO_SWAP_BACK)).tolist():
        said, given = disputes.last(ages[c])
        cycle = last_cycle[::-1] if c in last_cycle and _fits(last_cycle[::-1], said, given) else []
        if not cycle and ages[c] >= _TO_SWAP:
            cycle = _cycle_from(c, said, given)
        # Complaints fit a swap as well. But they confirm no class, and fall on doubtful answers.
        sure = (most_are_labelled or ages[c] >= _TO_CONCEDE) and disputes.were_sure(cycle, ages[c], dividing)
        if cycle and (sure or _confirm_others(cycle, said, given)):
            disputes.note_swap(columns, cycle, ages[c])
            involved = np.isin(groups, cycle) | np.isin(held.targets[: held.size], cycle).any(axis=1)
            return Verdict(cycle, [], [], [], involved)

    waiting, full = np.bincount(groups, held.standing, len(shares)), examples.is_full(held)
    due = waiting > 0 if full else in_dispute & (ages >= _TO_CONCEDE) & (waiting >= _LEAST_HELD)
    # A dispute with a new class is conceded at once, and only later shows whether the old class is gone.
    watched = in_dispute & columns.conceded & (ages >= _TO_SWAP) & ~columns.outdated
    conceded, outdated, replaced = [], [], []
    for c in np.flatnonzero(due | watched).tolist():
        said, given = disputes.last(min(ages[c], _TO_CONCEDE))
        if not full and np.count_nonzero(given[said == c][-_LATEST:] != c) < _STILL_CONTRADICTED:
            continue
        if _is_replaced(c, shares, said, given):
            conceded.append(c)
            outdated.append(c)
            replaced += [c] * most_are_labelled  # Otherwise people may just never report it.
        elif due[c]:
            conceded.append(c)
            # Inside another class's folder, c is answered seldom and with doubt.
            if np.mean(said == c) > _MAJORITY * shares[c] and disputes.were_sure([c], len(said), dividing):
                outdated.append(c)
    columns.conceded[conceded], columns.outdated[outdated] = True, True
    released = columns.conceded[groups]
    if disputes.labels % RELEASE_EVERY == 0:
        released[np.flatnonzero(~in_dispute[groups] & held.standing)[:_RELEASED]] = True
    return Verdict([], conceded, outdated, replaced, released)


def _rival_of(c: int, said: Int32s, given: Int32s) -> tuple[int, int, int]:
    """Of the last answers c, return the commonest label other than c, its count, and their number."""
    labels = given[said == c][-_RECENT:]
    votes = np.bincount(labels[labels != c] - NO_CLASS, minlength=1)
    return int(votes.argmax()) + NO_CLASS, int(votes.max()), len(labels)


def _cycle_from(first: int, said: Int32s, given: Int32s) -> list[int]:
    """Follow each class to the label that most of its answers now get. Return the way, if it leads back."""
    cycle, support, c = list[int](), 0, first
    while c not in cycle:
        rival, votes, answers = _rival_of(c, said, given)
        if rival == NO_CLASS or votes < max(_LEAST_VOTES, _MAJORITY * answers):
            return []
        cycle.append(c)
        c, support = rival, support + votes
    return cycle if c == first and support >= _LEAST_SUPPORT else []


def _fits(cycle: list[int], said: Int32s, given: Int32s) -> bool:
    """Whether most answers of two of its classes, and of all together, now get the next one's label."""
    pairs = zip(cycle, np.roll(cycle, -1), strict=True)
    votes = np.array([np.count_nonzero((said == c) & (given == following)) for c, following in pairs])
    answers = np.array([np.count_nonzero(said == c) for c in cycle])
    witnesses = np.count_nonzero(votes >= np.maximum(_LEAST_VOTES, _MAJORITY * answers))
    return bool(witnesses >= 2 and votes.sum() >= max(_LEAST_SUPPORT, _MAJORITY * answers.sum()))


def _confirm_others(classes: list[int], said: Int32s, given: Int32s) -> bool:
    others = ~np.isin(said, [*classes, NO_CLASS])
    return bool(np.count_nonzero(others & (said == given)) >= max(_LEAST_CONFIRMED, others.sum() / 2))


def _is_replaced(c: int, shares: Doubles, said: Int32s, given: Int32s) -> bool:
    """Whether c's labels have stopped while those of its rival and of the other classes come mixed.

    They also stop when people label a folder at a time, but then some quarter has one kind alone.
    """
    rival = _rival_of(c, said, given)[0]
    if rival == NO_CLASS or c in given[len(given) // 2 :] or not _confirm_others([c, rival], said, given):
        return False
    share = shares[c] + shares[rival]
    quarters = np.array([each.mean() for each in np.array_split(np.isin(given, [c, rival]), 4)])
    return bool((quarters > share / 3).all() and (1 - quarters > (1 - share) / 3).all())
