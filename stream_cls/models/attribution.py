"""Splits a document's scores among its features, by scoring it with no feature and then with each alone."""

import numpy as np

from stream_cls.batch import Doubles, Features, Int32s, Ints
from stream_cls.compiled import kernel
from stream_cls.models import blend
from stream_cls.models.arrays import PRIORS, Vector, Work
from stream_cls.models.fold import assess, score
from stream_cls.models.state import ModelState
from stream_cls.models.weighting import locate


def attribute(
    state: ModelState, features: Features, rows: Int32s, classes: Ints, *, doubting: bool
) -> tuple[Doubles, Doubles]:
    """Return each class's bias, and a (features, classes) matrix of contributions, for one document.

    Together they add up to the scores whose softmax, or sigmoid, gives the probabilities. Unless
    `doubting`, they are not shrunk for a text that is nearly all unknown.
    """
    size, params = int(features.offsets[1]), state.params
    blended, work = np.zeros((size + 1, len(classes))), Work.blank(len(state.columns.labels))
    whole, alone = Vector.blank(size), Vector.blank(1)
    trust = _score_each_feature(state, features, rows, classes, whole, alone, work, blended)
    bias = (
        blended[size]
        + (state.columns.log_weights - state.columns.handicaps)[classes]
        - params.balance * work.inputs[PRIORS, classes]
    )
    contributions = blended[:size]
    factor = np.where(
        params.multi_label & (bias + contributions.sum(axis=0) <= 0), 1, trust if doubting else 1
    )
    return bias * factor, contributions * factor


@kernel
def _score_each_feature(
    state: ModelState,
    features: Features,
    rows: Int32s,
    classes: Ints,
    vector: Vector,
    alone: Vector,
    work: Work,
    blended: Doubles,
) -> float:
    """The last row of `blended` gets the scores without features, and row j what feature j adds."""
    size = locate(features, rows, 0, state.layout.stride, vector)
    known_share = assess(state, vector, size, work)
    for j in range(size, -1, -1):
        alone.cells[0], alone.counts[0], alone.totals[0] = vector.cells[j], vector.counts[j], vector.totals[j]
        alone.inverse_totals[0], alone.known_values[0] = vector.inverse_totals[j], vector.known_values[j]
        score(state, alone, int(j < size), 1.0, work)
        for place, c in enumerate(classes):
            blended[j, place] = work.blended[c] - (blended[size, place] if j < size else 0)
    return blend.trust_in(state.params, known_share)
