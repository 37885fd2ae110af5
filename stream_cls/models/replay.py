"""Keeps a sample of each class's examples, and replays it while recent labels are lopsided.

Gradient steps on one class alone raise that class for every common word. Counts do not depend on order,
so a replay steps only the log-linear weights.
"""

from typing import Any, NamedTuple

import numpy as np

from stream_cls.batch import Doubles, Features, Int32s, Ints, Snapshot
from stream_cls.compiled import inlined
from stream_cls.compiled.hashing import mix
from stream_cls.models import examples
from stream_cls.models.arrays import CLOCK, WEIGHT, Columns
from stream_cls.models.examples import Examples
from stream_cls.models.lanes import scalar_log

_REPLAY_EVERY = 6  # Lopsided labels.
_REPLAYS_PER_LABEL = 3
_SAMPLE_FEATURES = 1 << 19
_KEPT_SHARE = 0.7
_ENOUGH = 20  # Examples of a class.
_UNOPPOSED_STEP = 0.25
_ODDS = 4.0
_BAR, _MOST_EVIDENCE = 9.0, 13.0


class Replay(NamedTuple):
    sample: Examples
    owed: Ints  # One number: the lopsided labels that nothing has made up for.
    step: Doubles  # One number: the size of a lopsided label's step, less than 1 with nothing to replay.

    @staticmethod
    def opened(multi_label: bool, stored: Snapshot | None) -> "Replay":
        sample = Examples.opened(_SAMPLE_FEATURES, multi_label, stored and stored["sample"])
        if stored:
            return Replay(sample, stored["owed"].copy(), stored["step"].copy())
        return Replay(sample, np.zeros(1, np.int64), np.ones(1))

    def snapshot(self) -> Snapshot:
        return self._asdict() | {"sample": self.sample.snapshot()}


@inlined
def is_lopsided(columns: Columns, totals: Doubles, c: int) -> bool:
    """Take a label of class c. Return whether the class has lately had far more than its share p of labels.

    That is a CUSUM of the log likelihood ratio for odds λ = 4 times the usual. A label of any class adds
    -ln(1 + (λ - 1) · p), and one of this class ln λ as well.
    """
    share = min((columns.labels[c] + 1) / (totals[WEIGHT] + 2), 1.0)
    toll, others = scalar_log(1 + (_ODDS - 1) * share), max(totals[CLOCK] - columns.latest[c], 0.0)
    excess = max(columns.excesses[c] - others * toll, 0.0) + np.log(_ODDS) - toll
    columns.excesses[c], columns.latest[c] = min(excess, _MOST_EVIDENCE), totals[CLOCK] + 1
    return bool(excess > _BAR)


@inlined
def is_due(replay: Replay, lopsided: bool) -> bool:
    """Take a learned label. One of another class makes up for two lopsided ones, so a class whose share has
    really grown, as far as two thirds, is learned without replay."""
    replay.owed[0] = replay.owed[0] + 1 if lopsided else max(replay.owed[0] - 2, 0)
    return bool(replay.owed[0] >= _REPLAY_EVERY)


@inlined
def _survives(serial: Any, thinnings: Any) -> Any:
    """One example in 2^thinnings does, so a class's sample stays an even one of its whole history."""
    return mix(serial) >> np.uint64(1) >> (np.uint64(63) - thinnings) == 0


@inlined
def offer(
    sample: Examples,
    columns: Columns,
    features: Features,
    i: int,
    targets: Int32s,
    weight: float,
    serial: int,
) -> bool:
    """Perhaps sample a learned document, under its rarest class. Return whether the sample is full."""
    rarest = targets[0] if len(targets) else 0
    for c in targets:
        rarest = c if columns.labels[c] < columns.labels[rarest] else rarest
    if not _survives(np.uint64(serial), np.uint64(columns.thinnings[rarest])):
        return False
    examples.add(sample, features, i, targets, weight, serial, rarest)
    return examples.is_full(sample)


def thin(sample: Examples, columns: Columns) -> None:
    """Halve the largest classes until there is room."""
    groups, lengths, kept = sample.groups[: sample.size], sample.lengths, sample.standing
    serials = sample.serials[: sample.size].astype(np.uint64)
    while True:
        sizes = np.bincount(groups, lengths * kept, len(columns.labels))
        if sizes.sum() <= _KEPT_SHARE * len(sample.keys):
            break
        columns.thinnings[sizes >= 0.75 * sizes.max()] += 1
        kept &= _survives(serials, columns.thinnings[groups].astype(np.uint64))
    sample.keep(kept)


def draw(replay: Replay, columns: Columns, totals: Doubles, seed: int) -> Examples:
    """Return the examples that are owed. A class's chance goes with the root of its size.

    Until the sample covers the other classes, as after an upgrade, lopsided labels take short steps instead.
    """
    sample, count = replay.sample, _REPLAYS_PER_LABEL * int(replay.owed[0])
    groups, standing = sample.groups[: sample.size], sample.standing
    sizes = np.bincount(groups, standing, len(columns.labels))
    others = columns.labels * (columns.latest != totals[CLOCK])
    covered = 2 * np.minimum(sizes, _ENOUGH) >= np.minimum(columns.labels, _ENOUGH)
    edges = np.cumsum((np.sqrt(columns.labels) / np.maximum(sizes, 1))[groups] * standing)
    replay.owed[0], replay.step[0] = 0, 1
    if 2 * others[covered].sum() < others.sum() or not edges[-1:].any():
        replay.step[0] = _UNOPPOSED_STEP
        return sample.take(np.zeros(0, np.int64))
    draws = mix(np.arange(seed << 8, (seed << 8) + count, dtype=np.uint64)) >> np.uint64(11)  # type: ignore[arg-type]
    return sample.take(np.searchsorted(edges, draws / 2**53 * edges[-1], "right"))
