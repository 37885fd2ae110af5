"""Splits a document's scores among its features, by scoring it with no feature and then with each alone."""

import numpy as np

from stream_cls.batch import Doubles, Features, Floats, Int32s, Ints
from stream_cls.compiled import kernel
from stream_cls.models import blend, log_linear, naive_bayes
from stream_cls.models.arrays import LEARNED, LIKELIHOODS, LOGITS, MASS, PRIORS, Columns, Vector, Work
from stream_cls.models.model import Model
from stream_cls.models.recipe import NO_BAYES, Recipe
from stream_cls.models.table import Layout
from stream_cls.models.weighting import locate, weigh


def attribute(
    model: Model, features: Features, classes: Ints, *, doubting: bool = True
) -> tuple[Doubles, Doubles]:
    """Return each class's bias, and a (features, classes) matrix of contributions, for one document.

    Together they add up to the scores whose softmax, or sigmoid, gives the probabilities. Unless
    `doubting`, they are not shrunk for a text that is nearly all unknown.
    """
    size, table, recipe = int(features.offsets[1]), model.table, model.recipe
    blended, work = np.zeros((size + 1, len(classes))), Work.blank(model.classes)
    trust = _score_each_feature(
        *(recipe, table.layout, table.cells, table.clocks, model.columns, model.totals, model.mixture),
        *(features, model.look_up(features), classes, Vector.blank(size), work, blended),
    )
    bias = (
        blended[size]
        + (model.columns.log_weights - model.columns.handicaps)[classes]
        - recipe.balance * work.inputs[PRIORS, classes]
    )
    contributions = blended[:size]
    factor = np.where(
        recipe.multi_label & (bias + contributions.sum(axis=0) <= 0), 1, trust if doubting else 1
    )
    return bias * factor, contributions * factor


@kernel
def _score_each_feature(
    recipe: Recipe,
    layout: Layout,
    cells: Floats,
    clocks: Doubles,
    columns: Columns,
    totals: Doubles,
    mixture: Doubles,
    features: Features,
    rows: Int32s,
    classes: Ints,
    vector: Vector,
    work: Work,
    blended: Doubles,
) -> float:
    """The last row of `blended` gets the scores without features, and row j what feature j adds."""
    live, size = work.inverse_shares, locate(features, rows, 0, layout.stride, vector)
    naive_bayes.find_inverse_shares(columns, totals[MASS], live)
    known, known_share = weigh(recipe, layout, cells, totals[LEARNED], live, vector, size)
    for k in range(-1, known):
        j, alone = (size, 0) if k < 0 else (vector.known[k], 1)
        if alone:
            vector.known[0] = j
        if layout.weights:
            log_linear.logits(
                recipe, layout, cells, clocks, columns, totals, vector, alone, work.inputs[LOGITS]
            )
        if recipe.bayes != NO_BAYES:
            scores = work.inputs[LIKELIHOODS]
            naive_bayes.likelihoods(recipe, layout, cells, columns, totals, live, vector, alone, scores)
        blend.mix(recipe, mixture, columns, totals, 1.0, work)
        for place, c in enumerate(classes):
            blended[j, place] = work.blended[c] - (blended[size, place] if alone else 0)
    return blend.trust_in(recipe, known_share)
