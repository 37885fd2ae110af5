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
from stream_cls.models.arrays import CLOCK, WEIGHT, Columns, Vector
from stream_cls.models.examples import ExampleStore
from stream_cls.models.simd import scalar_log

_REPLAY_EVERY = 6  # Lopsided labels.
_LONG_BURST = 64
_REPLAYS, _REPLAYS_IN_LONG_BURST = 2, 3  # For each lopsided label.
_SHORT_STEP = 0.5
_COMMON = 0.005  # Of the learned documents.
_SAMPLE_FEATURES = 1 << 19
_KEPT_SHARE = 0.7
_ENOUGH = 20  # ExampleStore of a class.
_OWED, _BURST, _LACKING = range(3)
_ODDS = 4.0
_STARVED = 6
_BAR, _MOST_EVIDENCE = 9.0, 13.0


class Replay(NamedTuple):
    sample: ExampleStore
    counts: Ints  # Lopsided labels that others have not made up for: since the last replay, and in all.
    # Then the typical labels that the sample needs before it can stand for what was learned without it.

    @staticmethod
    def opened(multi_label: bool, stored: Snapshot | None) -> "Replay":
        sample = ExampleStore.opened(_SAMPLE_FEATURES, multi_label, stored and stored["sample"])
        return Replay(sample, stored["counts"].copy() if stored else np.zeros(3, np.int64))

    def start_late(self, classes: int) -> None:
        self.counts[_LACKING] = max(10 * _ENOUGH, classes * _ENOUGH // 2)

    def snapshot(self) -> Snapshot:
        return {"sample": self.sample.snapshot(), "counts": self.counts}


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
def is_starved(columns: Columns, totals: Doubles, c: int) -> bool:
    """Whether class c has had no label in a time that should have brought it many."""
    return bool((totals[CLOCK] - columns.latest[c]) * columns.labels[c] > _STARVED * totals[WEIGHT])


@inlined
def observe(replay: Replay, lopsided: bool, complaint: bool) -> bool:
    """Take a learned label, and return whether a replay is due.

    A typical label makes up for three lopsided ones, so a class whose share has really grown, as far as three
    quarters, is learned at full speed.
    """
    change = 1 if lopsided else 0 if complaint else -3
    replay.counts[_OWED] = max(replay.counts[_OWED] + change, 0)
    replay.counts[_BURST] = min(max(replay.counts[_BURST] + change, 0), 2 * _LONG_BURST)
    replay.counts[_LACKING] -= change < 0 < replay.counts[_LACKING]
    return bool(replay.counts[_OWED] >= _REPLAY_EVERY)


@inlined
def is_incomplete(replay: Replay) -> bool:
    """Whether a replay could not yet make up for a lopsided label, as in a model of format 1."""
    return bool(replay.counts[_LACKING] > 0)


@inlined
def step_share(replay: Replay, complaint: bool) -> float:
    """Return the size of a lopsided label's step. A short burst is followed, since more like it will come."""
    return _SHORT_STEP if complaint or replay.counts[_BURST] >= _LONG_BURST else 1.0


@inlined
def mute_common_features(vector: Vector, size: int, documents: float) -> None:
    """x[j] /= 1 + df[j] / (0.005 · n), for a lopsided step that nothing will make up for.

    After a one-sided complaint no opposite one comes, and the sample is fitted too well to push back.
    """
    for j in range(size):
        vector.values[j] /= 1 + vector.documents[j] / max(_COMMON * documents, 1.0)


@inlined
def _survives(serial: Any, thinnings: Any) -> Any:
    """One example in 2^thinnings does, so a class's sample stays an even one of its whole history."""
    return mix(serial) >> np.uint64(1) >> (np.uint64(63) - thinnings) == 0


@inlined
def offer(
    sample: ExampleStore,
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


def thin(sample: ExampleStore, columns: Columns) -> None:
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


def draw(replay: Replay, columns: Columns, totals: Doubles, seed: int) -> ExampleStore:
    """Return the examples that are owed. Each class but the last one taught has the same chance, if it has
    enough of them."""
    sample, (owed, burst, _) = replay.sample, replay.counts.tolist()
    count = owed * (_REPLAYS_IN_LONG_BURST if burst >= _LONG_BURST else _REPLAYS)
    groups, replay.counts[_OWED] = sample.groups[: sample.size], 0
    eligible = sample.standing & (columns.latest != totals[CLOCK])[groups]
    edges = np.cumsum(eligible / np.maximum(np.bincount(groups, eligible), _ENOUGH)[groups])
    if not eligible.any():
        return sample.take(np.zeros(0, np.int64))
    draws: Any = mix(np.arange(seed << 8, (seed << 8) + count, dtype=np.uint64))  # type: ignore[arg-type]
    return sample.take(np.searchsorted(edges, (draws >> np.uint64(11)) / 2**53 * edges[-1], "right"))
