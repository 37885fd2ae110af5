"""The loop over documents: score each, then unlearn and learn what its operation says."""

from stream_cls.batch import LEARN, NO_CLASS, PREDICT, UNLEARN, Doubles, Features, Floats, Int32s
from stream_cls.compiled import inlined, kernel
from stream_cls.compiled.intrinsics import prefetch
from stream_cls.models import blend, judging, log_linear, naive_bayes, newcomers
from stream_cls.models.arrays import (
    CLOCK,
    LEARNED,
    LIKELIHOODS,
    LOGITS,
    MASS,
    PENDING_EXAMPLES,
    SAW_EMPTY,
    Columns,
    Scores,
    Steps,
    Vector,
    Work,
)
from stream_cls.models.lanes import LANES, load, store, where_above
from stream_cls.models.losses import argmax, probabilities_of
from stream_cls.models.recipe import NO_BAYES, Recipe
from stream_cls.models.table import Layout
from stream_cls.models.weighting import locate, weigh

# What a label does: it is only scored, or scored and learned, or only steps the log-linear weights again.
FROZEN, LEARNING, REHEARSING = range(3)

# Why the fold stopped: rare work that `Model` does between two documents.
FADE_DUE, HALVING_DUE, BATCH_DUE = 1, 2, 4

_CELLS_PER_LINE = 16


@inlined
def _prefetch_rows(cells: Floats, stride: int, rows: Int32s) -> None:
    for row in rows:
        for at in range(0, stride - 1, _CELLS_PER_LINE):
            prefetch(cells, row * stride + at)
        prefetch(cells, row * stride + stride - 1)


@inlined
def _labels_of(targets: Int32s) -> int:
    count = 0
    while count < len(targets) and targets[count] != NO_CLASS:
        count += 1
    return count


@inlined
def _keep_still_learned(targets: Int32s, serial: int, columns: Columns) -> int:
    """Move to the front the classes that have not been forgotten since `serial`, and count them."""
    count = 0
    for k in range(_labels_of(targets)):
        if columns.since[targets[k]] <= serial and columns.labels[targets[k]] > 0:
            targets[count], targets[k] = targets[k], targets[count]
            count += 1
    return count


@kernel
def fold(
    recipe: Recipe,
    layout: Layout,
    cells: Floats,
    clocks: Doubles,
    columns: Columns,
    totals: Doubles,
    mixture: Doubles,
    pending: Int32s,
    features: Features,
    rows: Int32s,
    steps: Steps,
    remaining: Floats,
    mode: int,
    start: int,
    end: int,
    vector: Vector,
    work: Work,
    scores: Scores,
) -> tuple[int, int, int]:
    """Fold from `start`. Return where it stopped, the work that is due, and a class that drifted, if any.

    `remaining` is the share of each previous label that is still in the model.
    """
    live, due, drifted = work.inverse_shares, 0, NO_CLASS
    for i in range(start, end):
        if i + 1 < end:
            _prefetch_rows(cells, layout.stride, rows[features.offsets[i + 1] : features.offsets[i + 2]])
        size, scored, known_share = locate(features, rows, i, layout.stride, vector), False, 0.0

        for action in (PREDICT, UNLEARN, LEARN):
            if not steps.actions[i] & action:
                continue
            if not scored:
                naive_bayes.find_inverse_shares(columns, totals[MASS], live)
                known, known_share = weigh(recipe, layout, cells, totals[LEARNED], live, vector, size)
                if layout.weights:
                    z = work.inputs[LOGITS]
                    log_linear.logits(recipe, layout, cells, clocks, columns, totals, vector, known, z)
                if recipe.bayes != NO_BAYES:
                    z = work.inputs[LIKELIHOODS]
                    naive_bayes.likelihoods(recipe, layout, cells, columns, totals, live, vector, known, z)
                blend.mix(recipe, mixture, columns, totals, blend.trust_in(recipe, known_share), work)
                scored = True

            if action == PREDICT:
                for c in range(0, len(live), LANES):
                    served = where_above(load(live, c), 0, load(work.probabilities, c), -1)
                    store(scores.probabilities[i], c, served)
                scores.familiar[i] = known_share >= recipe.min_known_share
                scores.may_be_empty[i] = totals[SAW_EMPTY] > 0
                continue

            if action == UNLEARN:
                targets = steps.previous_targets[i]
                targets = targets[: _keep_still_learned(targets, steps.previous_serials[i], columns)]
                documents = -float(remaining[i])
                weight = documents * steps.previous_weights[i]
                if mode != LEARNING or weight == 0 or not (len(targets) or recipe.multi_label):
                    continue
            elif mode == REHEARSING:
                targets = steps.targets[i, : _labels_of(steps.targets[i])]
                documents, weight = 0.0, float(steps.weights[i])
                if not (len(targets) or recipe.multi_label):
                    continue
            else:
                targets = steps.targets[i, : _labels_of(steps.targets[i])]
                documents, weight = 1.0, float(steps.weights[i])
                top = argmax(work.probabilities, live)
                if recipe.multi_label:
                    verdict = judging.judge_many_labels(work, targets, top, totals[SAW_EMPTY] > 0)
                else:
                    verdict = judging.judge_one_label(work, steps.targets[i, 0], top, recipe.blends)
                scores.losses[i], scores.hits[i] = verdict
                if mode == FROZEN:
                    continue
                if recipe.blends or recipe.drift_threshold:
                    beliefs = work.gradient  # Before class weights, which bend probabilities on purpose.
                    probabilities_of(work.blended, live, recipe.multi_label, beliefs)
                    telling = known_share >= recipe.min_known_share and not steps.actions[i] & UNLEARN
                    if recipe.drift_threshold and telling:
                        drifted = judging.drifted_class(
                            columns, beliefs, live, targets, recipe.drift_threshold
                        )
                    if recipe.blends and live[targets[0]] > 0:
                        blend.learn(mixture, beliefs, targets[0], weight, work)
                if recipe.blends:
                    newcomers.ease_others(columns.handicaps, targets[0])
                    if live[targets[0]] == 0:
                        columns.handicaps[targets[0]] = newcomers.first_handicap(columns, totals)
                for c in targets:
                    live[c] = 1
                totals[CLOCK] += 1
                if len(targets) == 0:
                    totals[SAW_EMPTY] = 1
                if recipe.fade_every and totals[CLOCK] % recipe.fade_every == 0:
                    due |= FADE_DUE

            if mode == LEARNING and naive_bayes.count(
                recipe, layout, cells, columns, totals, vector, size, targets, weight, documents
            ):
                due |= HALVING_DUE
            if layout.weights:
                new = recipe.blends and action == LEARN and newcomers.is_newcomer(columns, totals, targets[0])
                at = layout.weights + targets[0] if new else 0
                before = newcomers.average_score(cells, at, totals, vector, size * new)
                log_linear.descend(
                    recipe,
                    layout,
                    cells,
                    clocks,
                    columns,
                    totals,
                    pending,
                    vector,
                    size,
                    targets,
                    weight,
                    work,
                )
                if new:
                    added = newcomers.average_score(cells, at, totals, vector, size) - before
                    columns.handicaps[targets[0]] += mixture[blend.THETA, LOGITS] * added
                if totals[PENDING_EXAMPLES] >= recipe.batch_size:
                    due |= BATCH_DUE
            scored = False
        if due or drifted != NO_CLASS:
            return i + 1, due, drifted
    return end, due, drifted
