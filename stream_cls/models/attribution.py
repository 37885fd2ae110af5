"""Splits a document's scores among its features, by scoring it with no feature and then with each alone."""

import numpy as np

from stream_cls.batch import Doubles, Features, Int32s, Ints
from stream_cls.compiled import kernel
from stream_cls.models import blend
from stream_cls.models.arrays import PRIORS, Vector, Work
from stream_cls.models.fold import assess, score
from stream_cls.models.hyperparameters import FREQUENCY, PRESENCE
from stream_cls.models.state import ModelState
from stream_cls.models.table import DOCUMENTS
from stream_cls.models.weighting import locate

_CELLS_AT_ONCE = 1 << 21  # Features × classes.


def attribute(
    state: ModelState, features: Features, rows: Int32s, classes: Ints, *, doubting: bool
) -> tuple[Doubles, Doubles]:
    """Return each class's bias, and a (features, classes) matrix of contributions, for one document.

    Together they add up to the scores whose softmax, or sigmoid, gives the probabilities. Unless
    `doubting`, they are not shrunk for a text that is nearly all unknown.
    """
    size, params = int(features.offsets[1] - features.offsets[0]), state.params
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


def most_telling(
    state: ModelState, features: Features, rows: Int32s, count: int
) -> tuple[Doubles, list[Ints]]:
    """Return each class's bias, and up to `count` of one document's features, the most telling first.

    A feature is telling by how far it lifts the class over the others, times the log of its documents.
    A part of the features is scored at a time, since all of them times all classes may not fit in memory.
    """
    params, layout = state.params, state.table.layout
    term = PRESENCE if params.term == FREQUENCY else params.term
    unscaled = state._replace(params=params._replace(normalise=False, term=term))  # So that parts compare.
    classes, step = np.arange(layout.classes), _CELLS_AT_ONCE // max(layout.classes, 1)
    support = np.log1p(state.table.cells[rows.astype(np.int64) * layout.stride + DOCUMENTS])
    count = min(count, len(rows))
    best, chosen = np.zeros((len(classes), count + 1)), np.zeros((len(classes), count + 1), np.int64)
    for start in range(0, max(len(rows), 1), step):
        part = slice(start, start + step)
        some = features._replace(offsets=np.array([start, min(part.stop, len(rows))]))
        bias, lifts = attribute(unscaled, some, rows, classes, doubting=False)
        if len(classes) and not params.multi_label:
            bias, lifts = bias - bias.mean(), lifts - lifts.mean(axis=1, keepdims=True)
        telling = (lifts * support[part, None]).T
        for c in np.flatnonzero((telling > best[:, -1:]).any(axis=1)):
            better = np.flatnonzero(telling[c] > best[c, -1])
            values, places = np.append(best[c], telling[c, better]), np.append(chosen[c], start + better)
            order = np.argsort(-values, kind="stable")[: count + 1]
            best[c], chosen[c] = values[order], places[order]
    return bias, [own[values > 0][:count] for own, values in zip(chosen, best, strict=True)]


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
    size = locate(features, rows, 0, state.table.layout.stride, vector)
    known_share = assess(state, vector, size, work)
    for j in range(size, -1, -1):
        alone.cells[0], alone.counts[0], alone.totals[0] = vector.cells[j], vector.counts[j], vector.totals[j]
        alone.inverse_totals[0], alone.known_values[0] = vector.inverse_totals[j], vector.known_values[j]
        score(state, alone, int(j < size), 1.0, work)
        for place, c in enumerate(classes):
            blended[j, place] = work.blended[c] - (blended[size, place] if j < size else 0)
    return blend.trust_in(state.params, known_share)
