"""The loop over documents: score each, then unlearn and learn what its operation says."""

import numpy as np

from stream_cls.batch import LEARN, NO_CLASS, PREDICT, UNLEARN, Doubles, Features, Floats, Int32s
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
    NEW_LABEL,
    PENDING_EXAMPLES,
    REHEARSAL,
    SAW_EMPTY,
    TAKING_BACK,
    Batch,
    Columns,
    Lesson,
    Scores,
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

# Why the fold stopped: rare work that `WordModel` does between two documents.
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
        shares, scores = work.inverse_shares, work.inputs[LIKELIHOODS]
        naive_bayes.likelihoods(recipe, layout, cells, columns, totals, shares, vector, size, scores)
    blend.mix(recipe, core.mixture, columns, totals, trust, work)


@inlined
def _calibrate(core: Core, lesson: Lesson, found: int, mode: int, beliefs: Floats, work: Work) -> None:
    """Update the handicaps and the blend's weights, from a label and the scores before it."""
    columns, target = core.columns, lesson.targets[0]
    newcomers.ease_others(columns.handicaps, target)
    if work.live[target] == 0:
        columns.handicaps[target] = newcomers.first_handicap(columns, core.totals)
    elif found & (COMPLAINT | LOPSIDED):
        selection.undo_steps(core.guard.calibration, core.mixture)
    elif mode == LEARNING:
        blend.learn(core.mixture, beliefs, target, lesson.weight, work)
        selection.note_step(core.guard.calibration, core.mixture)


@inlined
def _admit(
    core: Core, batch: Batch, i: int, lesson: Lesson, familiar: bool, mode: int, work: Work
) -> tuple[float, int, int]:
    """Return the weight to learn a label with, what screening found, and the work that is due."""
    features, answered = batch.features, batch.steps.answered[i]
    recipe, columns, totals, guard = core.recipe, core.columns, core.totals, core.guard
    weight, found, review = lesson.weight if len(lesson.targets) or recipe.multi_label else 0.0, 0, False
    beliefs, live = work.gradient, work.live  # Before class weights, which bend them on purpose.
    if weight and mode == LEARNING and (recipe.guarded or recipe.drift_threshold):
        probabilities_of(work.blended, live, recipe.multi_label, beliefs)
        answer = answer_of(recipe, beliefs, live, lesson.targets, familiar)
        found, review = screen(recipe, guard, columns, totals, features, i, lesson, answer, answered)
    if recipe.guarded:
        weight = importance.relative(guard.importance, weight)
    lesson = _with_weight(lesson, 0.0 if found & (NEAR_COPY | DISPUTED) else weight)
    importance.record(guard.importance, lesson.serial, lesson.weight)
    if lesson.weight and recipe.blends:
        _calibrate(core, lesson, found, mode, beliefs, work)
    return lesson.weight, found, REVIEW_DUE * review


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
        work.live[c] = 1  # In play, even at its first label.
    new = (
        core.recipe.blends
        and lesson.kind != REHEARSAL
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


@inlined
def _unlearning(core: Core, batch: Batch, i: int) -> Lesson:
    """Return the update that takes back as much of the previous label as the model still holds."""
    steps, share = batch.steps, np.float64(batch.remaining[i])
    targets, serial = steps.previous_targets[i], steps.previous_serials[i]
    targets = targets[: _keep_still_learned(targets, serial, core.columns)]
    weight = importance.applied_weight(core.guard.importance, serial, steps.previous_weights[i])
    return Lesson(TAKING_BACK, targets, -share * weight, -share, serial)


@inlined
def _learning(batch: Batch, i: int, mode: int) -> Lesson:
    steps, rehearsed = batch.steps, mode == REHEARSING
    targets, weight = steps.targets[i, : _labels_of(steps.targets[i])], np.float64(steps.weights[i])
    return Lesson(REHEARSAL if rehearsed else NEW_LABEL, targets, weight, 1.0 - rehearsed, batch.serials[i])


@inlined
def _with_weight(lesson: Lesson, weight: float) -> Lesson:
    return Lesson(lesson.kind, lesson.targets, weight, lesson.documents, lesson.serial)


@inlined
def _write_prediction(core: Core, familiar: bool, work: Work, scores: Scores, i: int) -> None:
    for c in range(0, len(work.live), LANES):
        store(scores.probabilities[i], c, where_above(load(work.live, c), 0, load(work.probabilities, c), -1))
    scores.familiar[i], scores.may_be_empty[i] = familiar, core.totals[SAW_EMPTY] > 0


@long_kernel
def fold(
    core: Core, batch: Batch, mode: int, start: int, end: int, vector: Vector, work: Work, scores: Scores
) -> tuple[int, int]:
    """Fold the steps from `start` into the model. Return where it stopped, and the work that is due.

    The three actions share one body, so that scoring and the gradient step are compiled in once.
    """
    recipe, layout, cells, _, columns, totals = core[:6]
    features, rows, steps, due = batch.features, batch.rows, batch.steps, 0
    for i in range(start, end):
        if i + 1 < end:
            _prefetch_rows(cells, layout.stride, rows[features.offsets[i + 1] : features.offsets[i + 2]])
        size, scored, familiar = locate(features, rows, i, layout.stride, vector), False, False

        for action in (PREDICT, UNLEARN, LEARN):
            if not steps.actions[i] & action or (action == UNLEARN and mode == FROZEN):
                continue
            lesson = _unlearning(core, batch, i) if action == UNLEARN else _learning(batch, i, mode)
            has_classes = len(lesson.targets) > 0 or recipe.multi_label
            if action == UNLEARN:
                withdraw(core.guard, columns, lesson.serial)
                if lesson.weight == 0 or not has_classes:
                    continue
                # Counts go first, so that the document gets the values that it was learned with.
                naive_bayes.count(recipe, layout, cells, columns, totals, vector, size, lesson)
                scored = False

            if not scored:
                familiar, scored = assess(core, vector, size, work) >= recipe.min_known_share, True
            if action == PREDICT:
                _write_prediction(core, familiar, work, scores, i)
                continue
            if action == LEARN:
                may_be_empty = totals[SAW_EMPTY] > 0
                scores.losses[i], scores.hits[i] = judging.judge(recipe, may_be_empty, lesson.targets, work)
            if mode == FROZEN:
                continue

            if lesson.kind == NEW_LABEL:
                weight, found, review = _admit(core, batch, i, lesson, familiar, mode, work)
                lesson, scores.findings[i], due = _with_weight(lesson, weight), found, due | review
                if weight == 0:
                    continue
                due |= _tick(recipe, totals, lesson)
                full = naive_bayes.count(recipe, layout, cells, columns, totals, vector, size, lesson)
                due |= HALVING_DUE * full
                if recipe.guarded:
                    due |= _keep_for_replay(core, features, i, lesson, found)
                if found & LOPSIDED:
                    complaint = found & COMPLAINT != 0
                    lesson = _with_weight(lesson, weight * replay.step_share(core.guard.replay, complaint))
                    if complaint:
                        replay.mute_common_features(vector, size, totals[LEARNED])
            elif not has_classes:
                continue
            elif mode == REHEARSING and recipe.blends:
                newcomers.ease_others(columns.handicaps, lesson.targets[0])

            if layout.weights:
                _step(core, vector, size, lesson, work)
                due |= BATCH_DUE * (totals[PENDING_EXAMPLES] >= recipe.batch_size)
            scored = False
        if due:
            return i + 1, due
    return end, due
