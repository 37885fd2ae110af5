"""The loop over documents: score each, then unlearn and learn what its operation says."""

import numpy as np

from stream_cls.batch import LEARN, NO_CLASS, PREDICT, UNLEARN, Doubles, Features, Floats, Int32s, Ints
from stream_cls.compiled import inlined, long_kernel
from stream_cls.compiled.intrinsics import prefetch
from stream_cls.models import (
    blend,
    importance,
    judging,
    log_linear,
    naive_bayes,
    newcomers,
    replay,
    selection,
)
from stream_cls.models.arrays import (
    CLOCK,
    LEARNED,
    LIKELIHOODS,
    LOGITS,
    MASS,
    PENDING_EXAMPLES,
    SAW_EMPTY,
    Columns,
    Lesson,
    Scores,
    Steps,
    Vector,
    Work,
)
from stream_cls.models.core import Core
from stream_cls.models.guard import COMPLAINT, DISPUTED, LOPSIDED, NEAR_COPY, answer_of, screen, withdraw
from stream_cls.models.lanes import LANES, load, store, where_above
from stream_cls.models.losses import probabilities_of
from stream_cls.models.recipe import NO_BAYES, Recipe
from stream_cls.models.weighting import locate, weigh

# What a label does: it is only scored; or screened and learned; or only steps the log-linear weights again;
# or, having been held back, is learned without screening.
FROZEN, LEARNING, REHEARSING, RELEASING = range(4)

# Why the fold stopped: rare work that `Model` does between two documents.
FADE_DUE, HALVING_DUE, BATCH_DUE, THINNING_DUE, REVIEW_DUE, REPLAY_DUE = 1, 2, 4, 8, 16, 32

_CELLS_PER_LINE = 16


@inlined
def _prefetch_rows(cells: Floats, stride: int, rows: Int32s) -> None:
    if stride <= _CELLS_PER_LINE:  # An inner loop would cost more than the prefetches.
        for row in rows:
            prefetch(cells, row * stride)
            prefetch(cells, row * stride + stride - 1)
        return
    for row in rows:
        at, last = row * stride, row * stride + stride - 1
        while at < last:
            prefetch(cells, at)
            at += _CELLS_PER_LINE
        prefetch(cells, last)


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


@inlined
def assess(core: Core, vector: Vector, size: int, work: Work) -> float:
    """Weigh and score the located document. Return the share of it that is known."""
    recipe, layout, cells, _, columns, totals = core[:6]
    naive_bayes.find_inverse_shares(columns, totals[MASS], work.inverse_shares)
    known_share = weigh(recipe, layout, cells, totals[LEARNED], work.inverse_shares, vector, size)
    score(core, vector, size, blend.trust_in(recipe, known_share), work)
    return known_share


@inlined
def score(core: Core, vector: Vector, size: int, trust: float, work: Work) -> None:
    recipe, layout, cells, clocks, columns, totals = core[:6]
    if layout.weights:
        log_linear.logits(recipe, layout, cells, clocks, columns, totals, vector, size, work.inputs[LOGITS])
    if recipe.bayes != NO_BAYES:
        live, scores = work.inverse_shares, work.inputs[LIKELIHOODS]
        naive_bayes.likelihoods(recipe, layout, cells, columns, totals, live, vector, size, scores)
    blend.mix(recipe, core.mixture, columns, totals, trust, work)


@inlined
def _calibrate(core: Core, lesson: Lesson, found: int, mode: int, beliefs: Floats, work: Work) -> None:
    """Update the handicaps and the blend's weights, from a label and the scores before it."""
    columns, target = core.columns, lesson.targets[0]
    newcomers.ease_others(columns.handicaps, target)
    if work.inverse_shares[target] == 0:
        columns.handicaps[target] = newcomers.first_handicap(columns, core.totals)
    elif found & (COMPLAINT | LOPSIDED):
        selection.undo_steps(core.guard.calibration, core.mixture)
    elif mode == LEARNING:
        blend.learn(core.mixture, beliefs, target, lesson.weight, work)
        selection.note_step(core.guard.calibration, core.mixture)


@inlined
def _admit(
    core: Core,
    features: Features,
    i: int,
    lesson: Lesson,
    answered: int,
    familiar: bool,
    mode: int,
    work: Work,
) -> tuple[Lesson, int, int]:
    """Return the lesson at the weight to learn it with, what screening found, and the work that is due."""
    recipe, columns, totals, guard = core.recipe, core.columns, core.totals, core.guard
    weight, found, review = lesson.weight if len(lesson.targets) or recipe.multi_label else 0.0, 0, False
    beliefs, live = work.gradient, work.inverse_shares  # Before class weights, which bend them on purpose.
    if weight and mode == LEARNING and (recipe.guarded or recipe.drift_threshold):
        probabilities_of(work.blended, live, recipe.multi_label, beliefs)
        answer = answer_of(recipe, beliefs, live, lesson.targets, familiar)
        found, review = screen(recipe, guard, columns, totals, features, i, lesson, answer, answered)
    if recipe.guarded:
        weight = importance.relative(guard.importance, weight)
    lesson = Lesson(lesson.targets, 0.0 if found & (NEAR_COPY | DISPUTED) else weight, 1.0, lesson.serial)
    importance.record(guard.importance, lesson.serial, lesson.weight)
    if lesson.weight and recipe.blends:
        _calibrate(core, lesson, found, mode, beliefs, work)
    return lesson, found, REVIEW_DUE * review


@inlined
def _keep_for_replay(core: Core, features: Features, i: int, lesson: Lesson, found: int) -> int:
    own = core.guard.replay
    full = replay.offer(own.sample, core.columns, features, i, lesson.targets, lesson.weight, lesson.serial)
    return THINNING_DUE * full | REPLAY_DUE * replay.observe(
        own, found & LOPSIDED != 0, found & COMPLAINT != 0
    )


@inlined
def _step(core: Core, vector: Vector, size: int, lesson: Lesson, work: Work) -> None:
    cells, columns, totals = core.cells, core.columns, core.totals
    for c in lesson.targets:
        work.inverse_shares[c] = 1  # In play, even at its first label.
    new = (
        core.recipe.blends
        and lesson.documents != 0
        and newcomers.is_newcomer(columns, totals, lesson.targets[0])
    )
    at = core.layout.weights + lesson.targets[0] if new else 0
    before = newcomers.average_score(cells, at, totals, vector, size * new)
    log_linear.descend(core, vector, size, lesson, work)
    if new:
        added = newcomers.average_score(cells, at, totals, vector, size) - before
        handicap = columns.handicaps[lesson.targets[0]] + core.mixture[blend.THETA, LOGITS] * added
        columns.handicaps[lesson.targets[0]] = max(handicap, 0.0)


@inlined
def _tick(recipe: Recipe, totals: Doubles, lesson: Lesson) -> int:
    totals[CLOCK] += 1
    if len(lesson.targets) == 0:
        totals[SAW_EMPTY] = 1
    return FADE_DUE if recipe.fade_every and totals[CLOCK] % recipe.fade_every == 0 else 0


@long_kernel
def fold(
    core: Core,
    features: Features,
    rows: Int32s,
    steps: Steps,
    serials: Ints,
    remaining: Floats,
    mode: int,
    start: int,
    end: int,
    vector: Vector,
    work: Work,
    scores: Scores,
) -> tuple[int, int]:
    """Fold from `start`. Return where it stopped, and the work that is due.

    `remaining` is the share of each previous label that is still in the model. The three actions share one
    body, so that each large piece is compiled in once.
    """
    recipe, layout, cells, _, columns, totals = core[:6]
    live, due, guard = work.inverse_shares, 0, core.guard
    for i in range(start, end):
        if i + 1 < end:
            _prefetch_rows(cells, layout.stride, rows[features.offsets[i + 1] : features.offsets[i + 2]])
        size, scored, familiar = locate(features, rows, i, layout.stride, vector), False, False

        for action in (PREDICT, UNLEARN, LEARN):
            if not steps.actions[i] & action:
                continue
            if action == UNLEARN:
                if mode == FROZEN:
                    continue
                targets, serial, share = (
                    steps.previous_targets[i],
                    steps.previous_serials[i],
                    np.float64(remaining[i]),
                )
                targets = targets[: _keep_still_learned(targets, serial, columns)]
                weight = importance.applied_weight(guard.importance, serial, steps.previous_weights[i])
                withdraw(guard, columns, serial)
                lesson = Lesson(targets, -share * weight, -share, serial)
                if lesson.weight == 0 or not (len(targets) or recipe.multi_label):
                    continue
                # Counts go first, so that the document gets the values that it was learned with.
                naive_bayes.count(recipe, layout, cells, columns, totals, vector, size, lesson)
                scored = False
            else:
                targets = steps.targets[i, : _labels_of(steps.targets[i])]
                lesson = Lesson(
                    targets, np.float64(steps.weights[i]), 0.0 if mode == REHEARSING else 1.0, serials[i]
                )
            if not scored:
                familiar, scored = assess(core, vector, size, work) >= recipe.min_known_share, True

            if action == PREDICT:
                for c in range(0, len(live), LANES):
                    served = where_above(load(live, c), 0, load(work.probabilities, c), -1)
                    store(scores.probabilities[i], c, served)
                scores.familiar[i], scores.may_be_empty[i] = familiar, totals[SAW_EMPTY] > 0
                continue
            if action == LEARN:
                scores.losses[i], scores.hits[i] = judging.judge(recipe, totals[SAW_EMPTY] > 0, targets, work)
            if mode == FROZEN:
                continue
            if lesson.documents > 0:
                lesson, found, review = _admit(
                    core, features, i, lesson, steps.answered[i], familiar, mode, work
                )
                scores.findings[i], due = found, due | review
                if lesson.weight == 0:
                    continue
                due |= _tick(recipe, totals, lesson)
                due |= HALVING_DUE * naive_bayes.count(
                    recipe, layout, cells, columns, totals, vector, size, lesson
                )
                if recipe.guarded:
                    due |= _keep_for_replay(core, features, i, lesson, found)
                if found & LOPSIDED:
                    step = replay.step_share(guard.replay, found & COMPLAINT != 0)
                    lesson = Lesson(targets, lesson.weight * step, 1.0, lesson.serial)
                    if found & COMPLAINT:
                        replay.mute_common_features(vector, size, totals[LEARNED])
            elif not (len(targets) or recipe.multi_label):
                continue
            elif mode == REHEARSING and recipe.blends:
                newcomers.ease_others(columns.handicaps, targets[0])
            if layout.weights:
                _step(core, vector, size, lesson, work)
                due |= BATCH_DUE * (totals[PENDING_EXAMPLES] >= recipe.batch_size)
            scored = False
        if due:
            return i + 1, due
    return end, due
