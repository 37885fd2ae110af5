"""The arrays that a model's kernels share. Those with an entry for each class are padded to whole lanes."""

from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.typing import DTypeLike, NDArray

from stream_cls.batch import NO_CLASS, Bytes, Doubles, Features, Flags, Floats, Int32s, Ints
from stream_cls.compiled.memory import aligned_zeros
from stream_cls.models.simd import padded

# The blend's inputs.
LOGITS, LIKELIHOODS, PRIORS = range(3)
INPUTS = 3

# The bits of `Scores.hits`. The lowest three: the head, the log-linear part and Naive Bayes were right.
WORD_HITS = 3
ENCODED, ENCODER_RIGHT = 1 << WORD_HITS, 2 << WORD_HITS

# The model's running totals.
LEARNED = 0  # Documents in the model now: less those taken back, and faded.
WEIGHT = 1  # Their summed weight.
MASS = 2  # Their summed counts.
FEATURES = 3  # Features with a count.
CLOCK = 4  # Labels ever learned.
STEPS = 5
DECAY, SHRINK = 6, 7  # See `penalty`.
PENDING_EXAMPLES, PENDING_ROWS = 8, 9
SAW_EMPTY = 10  # 1 once an empty list of labels has been taught.
TOTALS = 11


class Columns(NamedTuple):
    """One entry for each class. A class without labels takes part in nothing."""

    labels: Doubles  # Summed weights.
    mass: Doubles  # Summed counts.
    bias: Floats
    log_weights: Floats
    handicaps: Floats  # See `newcomers`.
    since: Ints  # The serial of the class's first label.
    alarms: Floats  # The evidence against its answers. For this and the next five, see `disputes`.
    onsets: Doubles  # The label at which that last stood at 0.
    forgiven: Doubles  # How much had been forgiven when it was last updated.
    conceded: Flags  # In the present dispute, its contradictions are learned at once.
    outdated: Flags  # In the present dispute, its sample was dropped.
    swapped: Flags  # It was in the last swap.
    excesses: Floats  # The evidence that it has more than its share. For this and the rest, see `replay`.
    latest: Doubles  # The clock after its last label.
    thinnings: Ints  # How often its sample was halved.

    @staticmethod
    def blank(classes: int) -> "Columns":
        return Columns._make(aligned_zeros(padded(classes), kind) for kind in _COLUMN_TYPES)


_COLUMN_TYPES = [get_args(get_args(kind)[1])[0] for kind in Columns.__annotations__.values()]


class Steps(NamedTuple):
    """Operations with their labels as columns, padded with `NO_CLASS`."""

    actions: Bytes
    targets: Int32s
    weights: Floats
    previous_targets: Int32s
    previous_weights: Floats
    previous_serials: Ints
    answered: Ints  # As in `Operations`.

    @staticmethod
    def predicting(actions: Bytes) -> "Steps":
        size = len(actions)
        targets, weights = np.full((size, 1), NO_CLASS, np.int32), np.ones(size, np.float32)
        zeros = np.zeros(size, np.int64)
        return Steps(actions, targets, weights, targets, weights, zeros, zeros)

    def take(self, part: slice) -> "Steps":
        return Steps._make(each[part] for each in self)


class FoldInput(NamedTuple):
    """What a fold reads. Step i is about document i."""

    features: Features
    rows: Int32s  # Each feature's row in the table.
    steps: Steps
    serials: Ints
    remaining: Floats  # The share of each previous label that is still in the model.


NEW_LABEL, REHEARSAL, TAKING_BACK = range(3)


class Update(NamedTuple):
    """One label to put into the model or, with negative amounts, to take out."""

    kind: int  # A rehearsal steps the log-linear weights alone.
    targets: Int32s
    weight: float
    documents: float  # What it adds to the counts of documents.
    serial: int


class Scores(NamedTuple):
    """What a model made of each operation."""

    probabilities: Floats  # If it predicts. -1 for a class without labels.
    familiar: Flags  # If it predicts: enough of its features were known.
    may_be_empty: Flags  # If it predicts: an empty list of labels had been taught.
    losses: Floats  # If it learns: the log loss just before.
    hits: Ints  # If it learns: what was right, as bits.
    findings: Bytes  # If it learns: what `screening.screen` found.

    @staticmethod
    def blank(size: int, classes: int) -> "Scores":
        return Scores(
            np.empty((size, padded(classes)), np.float32),
            np.empty(size, np.bool_),
            np.empty(size, np.bool_),
            np.zeros(size, np.float32),
            np.zeros(size, np.int64),
            np.zeros(size, np.uint8),
        )

    def take(self, part: slice) -> "Scores":
        return Scores._make(each[part] for each in self)


def _matrix(rows: int, size: int, kind: DTypeLike) -> NDArray[Any]:
    """Lanes that straddle two cache lines cost twice."""
    return aligned_zeros(rows * size, kind).reshape(rows, size)


class Vector(NamedTuple):
    """Scratch for one document, with an entry for each feature, padded to whole lanes with unknown ones."""

    cells: Ints  # Where its row starts.
    coming: Ints  # The same for the next document, if runs are pooled. They are fetched one by one.
    held: Floats  # 1 if it has a row of its own, and else 0.
    counts: Floats
    scales: Floats
    documents: Floats  # This and the next three are its row's header.
    totals: Floats
    squares: Floats
    born: Floats
    inverse_totals: Floats
    lifts: Floats
    values: Floats
    known_values: Floats  # 0 for a feature that no learned document has, and so counts toward no score.
    amounts: Floats  # What a label adds to a count, or takes from a weight.
    decays: Floats
    step_sizes: Floats

    @staticmethod
    def blank(features: int) -> "Vector":
        size = padded(features) + padded(0)
        return Vector._make(
            (*_matrix(2, size, np.int64), *_matrix(len(Vector._fields) - 2, size, np.float32))
        )

    @property
    def room(self) -> int:
        return len(self.cells) - padded(0)


class Work(NamedTuple):
    """Scratch for one document, with an entry for each class."""

    inputs: Floats  # (INPUTS, classes)
    inverse_shares: Floats  # The whole mass over the class's, smoothed; 0 for a class without labels.
    live: Floats  # Positive for the classes in play. It is the same memory, which saves a pass.
    blended: Floats
    probabilities: Floats
    gradient: Floats
    rates: Floats
    prior_labels: Floats  # The sizes of the classes from which the priors were last computed.
    active: Ints  # The classes that a step changes. The others have a gradient of 0.
    stepped: Ints  # Their entries in one run.

    @staticmethod
    def blank(classes: int) -> "Work":
        size = padded(classes)
        inputs, vectors = _matrix(INPUTS, size, np.float32), _matrix(6, size, np.float32)
        return Work(
            inputs,
            vectors[0],
            vectors[0],
            vectors[1],
            vectors[2],
            vectors[3],
            vectors[4],
            vectors[5],
            np.zeros(size, np.int64),
            np.zeros(size, np.int64),
        )
