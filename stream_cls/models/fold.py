"""The loop over documents: score each, then unlearn and learn what its operation says."""

import numpy as np

from stream_cls.batch import LEARN, NO_CLASS, PREDICT, TAUGHT, UNLEARN, Doubles, Features, Floats, Int32s
from stream_cls.compiled import inlined, long_kernel
from stream_cls.compiled.intrinsics import prefetch
from stream_cls.models import (
    blend,
    importance,
    log_linear,
    naive_bayes,
    newcomers,
    replay,
    runs,
    selection,
)
from stream_cls.models.arrays import (
    CLOCK,
    LEARNED,
    LOGITS,
    MASS,
    NEW_LABEL,
    PENDING_EXAMPLES,
    REHEARSAL,
    SAW_EMPTY,
    TAKING_BACK,
    Columns,
    FoldInput,
    Scores,
    Update,
    Vector,
    Work,
)
from stream_cls.models.disputes import weigh_support
from stream_cls.models.hyperparameters import NO_BAYES, Hyperparameters
from stream_cls.models.losses import judge, probabilities_of
from stream_cls.models.runs import CELLS_PER_LINE
from stream_cls.models.screening import COMPLAINT, DISPUTED, LOPSIDED, NEAR_COPY, belief_of, screen, withdraw
from stream_cls.models.simd import LANES, load, store, where_above
from stream_cls.models.state import ModelState
from stream_cls.models.weighting import locate, weigh

# What a label does: it is only scored; or screened and learned; or only steps the log-linear weights again;
# or, having been held back, is learned without screening.
FROZEN, LEARNING, REHEARSING, RELEASING = range(4)

# Why the fold stopped: rare work that `WordModel` does between two documents.
FADE_DUE, HALVING_DUE, MINI_BATCH_DUE, THINNING_DUE, VERDICT_DUE, REPLAY_DUE, ROOM_DUE = (
    1 << bit for bit in range(7)
)


@inlined
def _prefetch_rows(cells: Floats, stride: int, rows: Int32s) -> None:
    if stride <= CELLS_PER_LINE:  # An inner loop would cost more than the prefetches.
        for row in rows:
            prefetch(cells, row * stride)
        for row in rows[: len(rows) if CELLS_PER_LINE % stride else 0]:  # These may end in the next line.
            prefetch(cells, row * stride + stride - 1)
        return
    for row in rows:
        at, last = row * stride, row * stride + stride - 1
        while at < last:
            prefetch(cells, at)
            at += CELLS_PER_LINE
        prefetch(cells, last)


@inlined
def _prefetch_ahead(state: ModelState, batch: FoldInput, i: int, end: int, vector: Vector) -> None:
    """Start loading what the next document needs. Rows that point to runs must come one document earlier."""
    table, offsets, stride = state.table, batch.features.offsets, state.table.layout.stride
    ahead = i + 1 + table.layout.pooled
    if ahead < end:
        _prefetch_rows(table.cells, stride, batch.rows[offsets[ahead] : offsets[ahead + 1]])
    if not table.layout.pooled:
        return
    rows = batch.rows[offsets[i + 1] : offsets[min(i + 2, end)]]
    left_to_bayes = 0 if state.params.bayes == NO_BAYES else offsets[i + 1] - offsets[i]
    for j in range(left_to_bayes):
        vector.coming[j] = rows[j] * stride if j < len(rows) else 0
    for j in range(left_to_bayes, len(rows)):
        runs.prefetch_run(table, rows[j] * stride)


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
def assess(state: ModelState, vector: Vector, size: int, work: Work) -> float:
    """Weigh and score the located document. Return the share of it that is known."""
    params, table, columns, totals = state[:4]
    naive_bayes.find_inverse_shares(columns, totals[MASS], work.inverse_shares)
    known_share = weigh(params, table, totals[LEARNED], work.inverse_shares, vector, size)
    score(state, vector, size, blend.trust_in(params, known_share), work)
    return known_share


@inlined
def score(state: ModelState, vector: Vector, size: int, trust: float, work: Work) -> None:
    params, table, columns, totals = state[:4]
    if table.layout.weights:
        log_linear.logits(params, table, columns, totals, vector, size, work)
    if params.bayes != NO_BAYES:
        naive_bayes.likelihoods(params, table, columns, totals, vector, size, work)
    blend.mix(params, state.mixture, columns, totals, trust, work)


@inlined
def _calibrate(state: ModelState, update: Update, found: int, mode: int, beliefs: Floats, work: Work) -> None:
    """Update the handicaps and the blend's weights, from a label and the scores before it."""
    columns, target = state.columns, update.targets[0]
    newcomers.ease_others(columns.handicaps, target)
    if work.live[target] == 0:
        columns.handicaps[target] = newcomers.first_handicap(columns, state.totals)
    elif found & (COMPLAINT | LOPSIDED):
        selection.undo_steps(state.screening.calibration, state.mixture)
    elif mode == LEARNING:
        blend.learn(state.mixture, beliefs, target, update.weight, work)
        selection.note_step(state.screening.calibration, state.mixture)


@inlined
def _screen_label(
    state: ModelState, batch: FoldInput, i: int, update: Update, familiar: bool, mode: int, work: Work
) -> tuple[float, int, int]:
    """Return the weight to learn a label with, what screening found, and the work that is due."""
    features, answered = batch.features, batch.steps.answered[i]
    params, columns, totals, screening = state.params, state.columns, state.totals, state.screening
    weight, found, verdict_due = update.weight if len(update.targets) or params.multi_label else 0.0, 0, False
    beliefs, live = work.gradient, work.live  # Before class weights, which bend them on purpose.
    taught = batch.steps.actions[i] & TAUGHT != 0  # A language model's label is no evidence of what is right.
    if weight and mode == LEARNING and (params.screens or params.drift_threshold):
        probabilities_of(work.blended, live, params.multi_label, beliefs)
        if not taught:
            answer = belief_of(params, beliefs, live, update.targets, familiar)
            found, verdict_due = screen(
                params, screening, columns, totals, features, i, update, answer, answered
            )
    if params.screens and mode == RELEASING and selection.are_complaints(screening.selection):
        found = COMPLAINT | LOPSIDED  # What was held back is one side of a dispute.
    if params.screens:  # A taught label's weight is relative to the usual one already.
        given = weight * screening.importance.usual[0] if taught else weight
        weight = importance.relative(screening.importance, given)
    update = _with_weight(update, 0.0 if found & (NEAR_COPY | DISPUTED) else weight)
    importance.record(screening.importance, update.serial, update.weight)
    if update.weight and params.blends:
        _calibrate(state, update, found, mode, beliefs, work)
    return update.weight, found, VERDICT_DUE * verdict_due


@inlined
def _keep_for_replay(state: ModelState, features: Features, i: int, update: Update, found: int) -> int:
    own = state.screening.replay
    full = replay.offer(own.sample, state.columns, features, i, update.targets, update.weight, update.serial)
    return THINNING_DUE * full | REPLAY_DUE * replay.observe(
        own, found & LOPSIDED != 0, found & COMPLAINT != 0
    )


@inlined
def _step(state: ModelState, vector: Vector, size: int, update: Update, work: Work) -> None:
    _, table, columns, totals = state[:4]
    for c in update.targets:
        work.live[c] = 1  # In play, even at its first label.
    new = (
        state.params.blends
        and update.kind != REHEARSAL
        and newcomers.is_newcomer(columns, totals, update.targets[0])
    )
    target = int(update.targets[0]) if new else 0
    before = newcomers.average_score(table, target, totals, vector, size * new)
    log_linear.descend(state, vector, size, update, work)
    if new:
        added = newcomers.average_score(table, target, totals, vector, size) - before
        handicap = columns.handicaps[target] + state.mixture[blend.THETA, LOGITS] * added
        columns.handicaps[target] = max(handicap, 0.0)


@inlined
def _tick(params: Hyperparameters, totals: Doubles, update: Update) -> int:
    totals[CLOCK] += 1
    if len(update.targets) == 0:
        totals[SAW_EMPTY] = 1
    return FADE_DUE if params.fade_every and totals[CLOCK] % params.fade_every == 0 else 0


@inlined
def _take_in(
    state: ModelState, features: Features, i: int, vector: Vector, size: int, update: Update, found: int
) -> tuple[float, int]:
    """Count a label that screening let through. Return the weight of its step, and the work that is due."""
    params, table, columns, totals = state[:4]
    due = _tick(params, totals, update)
    due |= HALVING_DUE * naive_bayes.count(params, table, columns, totals, vector, size, update)
    if params.screens:
        due |= _keep_for_replay(state, features, i, update, found)
    if not found & LOPSIDED:
        return update.weight, due
    complaint = found & COMPLAINT != 0
    if complaint or replay.is_incomplete(state.screening.replay):
        replay.mute_common_features(vector, size, totals[LEARNED])
    return update.weight * replay.step_share(state.screening.replay, complaint), due


@inlined
def _withdraw(state: ModelState, update: Update, replaced: bool) -> int:
    """Tell screening that a label is taken back. Return the work that is due."""
    withdraw(state.screening, state.columns, update.serial)
    if replaced:  # A correction disputes a swap as any label does.
        return 0
    return VERDICT_DUE * weigh_support(
        state.screening.disputes, state.columns, update.targets, update.serial, -2
    )


@inlined
def _unlearning(state: ModelState, batch: FoldInput, i: int) -> Update:
    """Return the update that takes back as much of the previous label as the model still holds."""
    steps, share = batch.steps, np.float64(batch.remaining[i])
    targets, serial = steps.previous_targets[i], steps.previous_serials[i]
    targets = targets[: _keep_still_learned(targets, serial, state.columns)]
    weight = importance.applied_weight(state.screening.importance, serial, steps.previous_weights[i])
    return Update(TAKING_BACK, targets, -share * weight, -share, serial)


@inlined
def _learning(batch: FoldInput, i: int, mode: int) -> Update:
    steps, rehearsed = batch.steps, mode == REHEARSING
    targets, weight = steps.targets[i, : _labels_of(steps.targets[i])], np.float64(steps.weights[i])
    return Update(REHEARSAL if rehearsed else NEW_LABEL, targets, weight, 1.0 - rehearsed, batch.serials[i])


@inlined
def _with_weight(update: Update, weight: float) -> Update:
    return Update(update.kind, update.targets, weight, update.documents, update.serial)


@inlined
def _write_prediction(state: ModelState, familiar: bool, work: Work, scores: Scores, i: int) -> None:
    for c in range(0, len(work.live), LANES):
        store(scores.probabilities[i], c, where_above(load(work.live, c), 0, load(work.probabilities, c), -1))
    scores.familiar[i], scores.may_be_empty[i] = familiar, state.totals[SAW_EMPTY] > 0


@long_kernel
def fold(
    state: ModelState,
    batch: FoldInput,
    mode: int,
    start: int,
    end: int,
    vector: Vector,
    work: Work,
    scores: Scores,
) -> tuple[int, int]:
    """Fold the steps from `start` into the model. Return where it stopped, and the work that is due.

    The three actions share one body, so that scoring and the gradient step are compiled in once.
    """
    params, table, columns, totals = state[:4]
    features, steps, due = batch.features, batch.steps, 0
    for i in range(start, end):
        _prefetch_ahead(state, batch, i, end, vector)
        size, scored, familiar = locate(features, batch.rows, i, table.layout.stride, vector), False, False

        for action in (PREDICT, UNLEARN, LEARN):
            if not steps.actions[i] & action or (action == UNLEARN and mode == FROZEN):
                continue
            update = _unlearning(state, batch, i) if action == UNLEARN else _learning(batch, i, mode)
            has_classes = len(update.targets) > 0 or params.multi_label
            if action == UNLEARN:
                due |= _withdraw(state, update, steps.targets[i, 0] != NO_CLASS)
                if update.weight == 0 or not has_classes:
                    continue
                # Counts go first, so that the document gets the values that it was learned with.
                naive_bayes.count(params, table, columns, totals, vector, size, update)
                scored = False

            if not scored:
                familiar, scored = assess(state, vector, size, work) >= params.min_known_share, True
            if action == PREDICT:
                _write_prediction(state, familiar, work, scores, i)
                continue
            if action == LEARN:
                may_be_empty = totals[SAW_EMPTY] > 0
                scores.losses[i], scores.hits[i] = judge(params, may_be_empty, update.targets, work)
            if mode == FROZEN:
                continue

            if update.kind == NEW_LABEL:
                weight, found, verdict_due = _screen_label(state, batch, i, update, familiar, mode, work)
                update, scores.findings[i], due = _with_weight(update, weight), found, due | verdict_due
                if weight == 0:
                    continue
                weight, work_due = _take_in(state, features, i, vector, size, update, found)
                update, due = _with_weight(update, weight), due | work_due
            elif not has_classes:
                continue
            elif mode == REHEARSING and params.blends:
                newcomers.ease_others(columns.handicaps, update.targets[0])

            if table.layout.weights:
                _step(state, vector, size, update, work)
                due |= MINI_BATCH_DUE * (totals[PENDING_EXAMPLES] >= params.batch_size)
            due |= ROOM_DUE * runs.is_crowded(table)
            scored = False
        if due:
            return i + 1, due
    return end, due
