"""Ranks the classes of each document and chooses its labels. Nothing here has a memory."""

import numpy as np

from stream_cls.batch import FORCED, NO_CLASS, PREDICT, Answers, Bytes, Flags, Floats, Int32s, Ints
from stream_cls.compiled import inlined, kernel

MOST_INSERTED = 100
_BLOCK = 16


@inlined
def _any_above(probabilities: Floats, first: int, bar: np.float32) -> bool:
    """This loop is vectorised, and among many classes it clears nearly every block."""
    above = False
    for k in range(_BLOCK):
        above |= probabilities[np.uint64(first + k)] > bar
    return above


@inlined
def _rank(probabilities: Floats, floors: Floats, strict: bool, columns: Int32s) -> None:
    """Fill `columns` with the most probable classes. If `strict`, only with those that reach their floor."""
    found, bar = 0, np.float32(-1)  # A class without labels has probability -1.
    for first in range(0, len(floors), _BLOCK):
        if first + _BLOCK <= len(floors) and not _any_above(probabilities, first, bar):
            continue
        for c in range(first, min(first + _BLOCK, len(floors))):
            p = probabilities[c]
            if p > bar and not (strict and p < floors[c]):
                found = min(found + 1, len(columns))
                at = found - 1
                while at > 0 and probabilities[columns[at - 1]] < p:
                    columns[at] = columns[at - 1]
                    at -= 1
                columns[at] = c
                if found == len(columns):
                    bar = probabilities[columns[found - 1]]
    for at in range(found, len(columns)):
        columns[at] = NO_CLASS


@inlined
def _by_thresholds(probabilities: Floats, thresholds: Floats) -> int:
    """The class furthest past its threshold, by p / t; failing that, the likeliest that has none."""
    passing, free, best_ratio, best = NO_CLASS, NO_CLASS, 0.0, -1.0
    for c in range(len(thresholds)):
        p, threshold = probabilities[c], thresholds[c]
        if threshold == 0 and p > best:
            free, best = c, p
        elif 0 < threshold <= p and p / threshold > best_ratio:
            passing, best_ratio = c, p / threshold
    return passing if passing != NO_CLASS else free


@kernel
def choose(
    actions: Bytes,
    probabilities: Floats,
    thresholds: Floats,
    may_be_empty: Flags,
    depth: int,
    ranked: Int32s,
    ranked_probabilities: Floats,
    chosen: Int32s,
    confidences: Floats,
    margins: Floats,
) -> None:
    """Decide each row that predicts. Rank `depth` classes, at least two. `chosen` is wide if multi-label.

    A margin says how near the decision was to another: the gap between the top two classes or, in
    multi-label mode, twice the least distance of a probability from its threshold.
    """
    multi_label, any_threshold = chosen.shape[1] > 1, False
    for threshold in thresholds:
        any_threshold |= threshold > 0
    for i in range(len(actions)):
        if not actions[i] & PREDICT:
            continue
        p = probabilities[i]
        _rank(p, thresholds, False, ranked[i, :depth])
        for k in range(depth):
            ranked_probabilities[i, k] = p[ranked[i, k]] if ranked[i, k] != NO_CLASS else 0
        confidences[i] = ranked_probabilities[i, 0]
        margins[i] = ranked_probabilities[i, 0] - ranked_probabilities[i, 1]
        if multi_label:
            _rank(p, thresholds, True, chosen[i])
            if chosen[i, 0] == NO_CLASS and not may_be_empty[i]:
                chosen[i, 0] = ranked[i, 0]
            margins[i] = confidences[i]
            for c in range(len(thresholds)):
                margins[i] = min(margins[i], 2 * abs(p[c] - thresholds[c]))
        else:
            chosen[i, 0] = _by_thresholds(p, thresholds) if any_threshold else ranked[i, 0]
            if chosen[i, 0] != NO_CLASS:
                confidences[i] = p[chosen[i, 0]]


def rank_deeply(probabilities: Floats, ranked: Int32s, ranked_probabilities: Floats) -> None:
    """Rank by sorting, which is quicker than `choose` past `MOST_INSERTED` classes."""
    order = np.argsort(-probabilities, axis=1, kind="stable")[:, : ranked.shape[1]]
    chances = np.take_along_axis(probabilities, order, axis=1)
    ranked[:], ranked_probabilities[:] = NO_CLASS, 0
    ranked[:, : order.shape[1]] = np.where(chances < 0, NO_CLASS, order)
    ranked_probabilities[:, : order.shape[1]] = np.maximum(chances, 0)


@kernel
def write_answers(
    actions: Bytes, rules: Int32s, rule_ids: Ints, ids: Ints, chosen: Int32s, answers: Answers, first: int
) -> None:
    """Turn chosen columns into class ids. A forced label comes first, and takes one of the places."""
    width = chosen.shape[1]
    for i in range(len(actions)):
        if not actions[i] & PREDICT:
            continue
        said, given, kept = answers.classes[first + i], 0, 0
        if rules[i] >= 0:
            said[0], given = rule_ids[rules[i]], 1
            answers.confidences[first + i], answers.flags[first + i] = 1, FORCED
        for k in range(width):
            c, chosen[i, k] = chosen[i, k], NO_CLASS
            if c != NO_CLASS and given < width and ids[c] != said[0]:
                said[given], chosen[i, kept] = ids[c], c
                given += 1
                kept += 1
