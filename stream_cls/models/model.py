"""The word model: its arrays, and the rare work that is done between two documents."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from stream_cls.batch import (
    LEARN,
    NO_CLASS,
    PREDICT,
    UNLEARN,
    Bytes,
    Documents,
    Doubles,
    Features,
    Flags,
    Floats,
    Int32s,
    Ints,
    Snapshot,
)
from stream_cls.compiled import bound
from stream_cls.models import (
    blend,
    drift,
    examples,
    gradient_history,
    importance,
    log_linear,
    replay,
)
from stream_cls.models.arrays import (
    CLOCK,
    FEATURES,
    LEARNED,
    MASS,
    PENDING_EXAMPLES,
    PENDING_ROWS,
    PRIORS,
    TOTALS,
    WEIGHT,
    Columns,
    FoldInput,
    Scores,
    Steps,
    Vector,
    Work,
)
from stream_cls.models.attribution import attribute, most_telling
from stream_cls.models.examples import ExampleStore
from stream_cls.models.fold import (
    FADE_DUE,
    FROZEN,
    HALVING_DUE,
    LEARNING,
    MINI_BATCH_DUE,
    REHEARSING,
    RELEASING,
    REPLAY_DUE,
    ROOM_DUE,
    THINNING_DUE,
    VERDICT_DUE,
    fold,
)
from stream_cls.models.head import Attribution, Change, Decayed, Released
from stream_cls.models.hyperparameters import ADAGRAD, FADES_PER_HALF_LIFE, hyperparameters_of, planes_of
from stream_cls.models.label_decay import LabelDecay
from stream_cls.models.newcomers import SUSPENDED
from stream_cls.models.screening import TABLE_FULL, Screening
from stream_cls.models.state import ModelState
from stream_cls.models.table import DOCUMENTS, SQUARES, TOTAL, Table
from stream_cls.models.vocabulary import UNKNOWN
from stream_cls.settings import Settings

_FADED_AWAY = 1 / 32  # Of one document.
_PROBATION_FEATURES = 1 << 18
_SHORT_LOOKAHEAD = 64  # Documents.


class WordScores(NamedTuple):
    """What the words say of one document, with an entry for each class."""

    probabilities: Floats  # As they would be served.
    scores: Doubles  # The blend less any new class's handicap, before class weights and balance.
    priors: Doubles
    labelled: Flags
    familiar: bool


class WordModel:
    """The `Head` that fuses Naive Bayes counts and log-linear weights in shared rows, and blends the two."""

    def __init__(self, settings: Settings, stored: Snapshot | None = None) -> None:
        self.params = hyperparameters_of(settings)
        self._class_weights = settings.model.class_weights
        self._half_life_labels = settings.model.half_life_labels
        self.table = Table(settings.model.memory_mib, planes_of(settings), clocks=self.params.lazy_penalty)
        self.decay = LabelDecay(stored and stored["ledger"])
        self.classes: int = stored["classes"] if stored else 0
        self.columns = Columns.blank(self.classes)
        self.totals = np.zeros(TOTALS)
        self.mixture = blend.first_mixture(self.params)
        self._pending = np.zeros(0, np.int32)
        self._history = gradient_history.opened(stored and stored["trail"])
        overfull = False
        if stored:
            self.totals[:], self.mixture[:] = stored["totals"], stored["mixture"]
            for name, values in stored["columns"].items():
                getattr(self.columns, name)[:] = values
            self._pending = stored["pending"].copy()
            overfull = self.table.restore(stored["table"], self.classes)
        parts = stored or {}
        self.screening = Screening.opened(self.params, self.mixture, parts.get("screening"))
        self.probation = ExampleStore.opened(_PROBATION_FEATURES, False, parts.get("probation"))
        if overfull:
            self._flush()
            self.table.fit(self.totals[CLOCK])
        self._count_features()
        if stored and "screening" not in stored:
            self._screen_from_now_on()
        self._vector, self._work = Vector.blank(0), Work.blank(self.classes)
        self._before_loop: Callable[[], None] | None = None

    @property
    def state(self) -> ModelState:
        return ModelState(
            self.params,
            self.table.arrays,
            self.columns,
            self.totals,
            self.mixture,
            self._pending,
            self._history,
            self.screening,
        )

    def score(self, documents: Documents, features: Features, actions: Bytes, *, spend: bool) -> Scores:
        steps = Steps.predicting(actions & np.uint8(PREDICT))
        return self._fold(features, steps, steps.previous_serials, FROZEN)[0]

    def score_in_parts(self, document: Documents, features: Features) -> WordScores:
        scores = self.score(document, features, np.full(1, PREDICT, np.uint8), spend=False)
        classes = slice(self.classes)
        blended = self._work.blended[classes] - self.columns.handicaps[classes]
        probabilities, priors = scores.probabilities[0, classes], self._work.inputs[PRIORS, classes]
        return WordScores(
            probabilities, blended.astype(float), priors.astype(float), probabilities >= 0, scores.familiar[0]
        )

    def fold(
        self, documents: Documents, features: Features, steps: Steps, serials: Ints, mode: int
    ) -> tuple[Scores, list[Change]]:
        return self._fold(features, steps, serials, mode)

    @contextlib.contextmanager
    def meanwhile(self, start_work: Callable[[], None] | None) -> Iterator[None]:
        """Have it called as each loop gives up the GIL, which is the time for another thread's Python."""
        self._before_loop = start_work
        try:
            yield
        finally:
            self._before_loop = None

    def bind(
        self, features: Features, steps: Steps, serials: Ints, scores: Scores
    ) -> Callable[[], list[Change] | None]:
        """Return a quick call that does `fold` for whatever one document these arrays hold by then.

        It gives the changes, or None, having done nothing, if the table needs room or has moved.
        It lasts until the model is changed in any other way, and serves neither unlearning nor mini-batches.
        """
        rows, table, vocabulary = np.empty(len(features.keys), np.int32), self.table, self.table.vocabulary
        self._reserve_vector(len(rows))
        assign = vocabulary.bind(features, steps.actions, table.most_rows, rows)
        slots, arrays, most_rows = vocabulary.slots, table.arrays, table.most_rows
        given = self.state, FoldInput(features, rows, steps, serials, steps.previous_weights), LEARNING, 0, 1
        fold_all = bound(fold, (*given, self._vector, self._work, scores))

        def fold_one() -> list[Change] | None:
            moved = (
                vocabulary.slots is not slots or table.arrays is not arrays or table.most_rows != most_rows
            )
            if moved or not assign():
                return None
            _, due = fold_all(())
            if table.has_lost:
                self._report_loss(steps.actions, scores.findings)
            return self._attend_to(due) if due else []

        return fold_one

    def hold(self, features: Features, weight: float, serial: int, *, taught: bool = False) -> list[int]:
        """Keep one document whose label names a class on probation. Return the serials that made way."""
        store = self.probation
        before = store.serials[: store.size].copy()
        while examples.is_full(store):
            store.keep(np.arange(store.size) > store.size // 8)
        given = weight * float(self.screening.importance.usual[0]) if taught else weight  # As in `relative`.
        examples.add_first(store, features, np.zeros(0, np.int32), given, serial)
        return list(np.setdiff1d(before, store.serials[: store.size]).tolist())

    def admit(self, serial: int, before: list[int], after: list[int]) -> list[Change]:
        held = self.probation.take(np.flatnonzero(self.probation.serials[: self.probation.size] == serial))
        if not held.size:
            return []
        targets, previous = (np.array([[*each, NO_CLASS]], np.int32) for each in (after, before))
        step = held.steps(UNLEARN | LEARN)._replace(targets=targets, previous_targets=previous)
        _, changes = self._fold(held.features, step, held.serials, RELEASING)
        self.decay.learned_late(held.serials)
        return changes

    def discard(self, serial: int) -> None:
        """Keep a held document no longer."""
        self.probation.keep(self.probation.serials[: self.probation.size] != serial)

    def relative(self, weights: Floats, taught: Flags) -> Floats:
        """Return the weights that labels would now be learned with."""
        if not self.params.screens:
            return weights
        own = self.screening.importance
        given = np.where(taught, weights * own.usual[0], weights)  # A taught one's is relative already.
        return np.array([importance.relative(own, weight) for weight in given.tolist()], np.float32)

    def attribute(self, document: Documents, features: Features) -> Attribution:
        classes = np.flatnonzero(self.columns.labels)
        return Attribution(classes, *self.contributions(features, classes))

    def contributions(
        self, features: Features, classes: Ints, *, doubting: bool = True
    ) -> tuple[Doubles, Doubles]:
        return attribute(self.state, features, self.look_up(features), classes, doubting=doubting)

    def most_telling(self, features: Features, count: int) -> tuple[Doubles, list[Ints]]:
        return most_telling(self.state, features, self.look_up(features), count)

    def look_up(self, features: Features) -> Int32s:
        """Return each feature's row, giving out none."""
        size, rows = len(features.blank), np.empty(features.offsets[-1], np.int32)
        self.table.vocabulary.assign(features, np.zeros(size, np.uint8), 0, size, self.table.most_rows, rows)
        return rows

    def add_class(self, serial: int) -> None:
        widens = self.classes == self.table.layout.width
        if widens:
            self._flush()
        self.table.add_class(self.totals[CLOCK])
        if widens:
            self._count_features()
        if self.classes < len(self.columns.labels):
            self.classes += 1
        else:
            self._rearrange_columns(np.arange(self.classes), self.classes + 1)
        self.columns.since[self.classes - 1] = serial

    def drop_class(self, column: int) -> None:
        self._flush()
        if not self.params.multi_label:
            totals = self.table.rows[:, TOTAL]
            np.maximum(totals - self.table.plane("counts", [column])[:, 0], 0, out=totals)
            own = self.columns.mass[column], self.columns.labels[column]
            self.totals[[MASS, WEIGHT]] = np.maximum(self.totals[[MASS, WEIGHT]] - own, 0)
        self._remove_column(column)

    def merge_class(self, column: int, into: int) -> None:
        """Add the counts. Of the two weights of a feature, take the mean, weighted by its counts."""
        self._flush()
        table, columns, both = self.table, self.columns, [column, into]
        shares = (
            table.plane("counts", both) + 0.01 * columns.labels[both] / max(self.totals[WEIGHT], 1) + 1e-9
        )
        shares /= shares.sum(axis=1, keepdims=True)
        for name in table.plane_names[1:]:
            for c, share in zip(both, shares.T, strict=True):
                table.scale_class(name, c, share)
        columns.labels[into] += columns.labels[column]
        columns.mass[into] += columns.mass[column]
        columns.bias[into] = max(columns.bias[into], columns.bias[column])
        if columns.since[column] < columns.since[into] or not columns.labels[into]:
            columns.since[into] = columns.since[column]
        self._move_examples(np.where(np.arange(self.classes) == column, into, np.arange(self.classes)))
        self._remove_column(column, into)

    def resolve_labels(self, column_of: Callable[[str], int]) -> None:
        self.columns.log_weights[:] = 0
        for label, weight in self._class_weights.items():
            if (column := column_of(label)) != NO_CLASS:
                self.columns.log_weights[column] = np.log(weight)

    def snapshot(self) -> Snapshot:
        return {
            "classes": self.classes,
            "table": self.table.snapshot(),
            "columns": self.columns._asdict(),
            "totals": self.totals,
            "mixture": self.mixture,
            "pending": self._pending[: int(self.totals[PENDING_ROWS])],
            "trail": gradient_history.snapshot(self._history),
            "ledger": self.decay.snapshot(),
            "screening": self.screening.snapshot(),
            "probation": self.probation.snapshot(),
        }

    def _screen_from_now_on(self) -> None:
        """Migrate a model of format 1. A feature's count per document tells what weights it was given."""
        self.columns.alarms[:], self.columns.latest[:] = 0, self.totals[CLOCK]
        if self.totals[CLOCK]:
            self.screening.replay.start_late(self.classes)
            self.screening.selection.start_late()
        documents, totals = self.table.rows[:, DOCUMENTS], self.table.rows[:, TOTAL]
        if (counted := (documents > 0) & (totals > 0)).any():
            median = float(np.median(totals[counted] / documents[counted]))
            self.screening.importance.take_over(self.totals[LEARNED], median)

    def _fold(
        self, features: Features, steps: Steps, serials: Ints, mode: int, put_off: int = 0
    ) -> tuple[Scores, list[Change]]:
        """The work that is `put_off` is left for a later label to ask for again."""
        size, table, offsets = len(steps.actions), self.table, features.offsets
        scores, changes = Scores.blank(size, self.classes), list[Change]()
        rows = np.empty(offsets[-1], np.int32)
        inserting = steps.actions if mode in (LEARNING, RELEASING) else np.zeros(size, np.uint8)
        unlearns, remaining, placed = (steps.actions & UNLEARN).any(), steps.previous_weights, steps
        start = assigned = 0
        while start < size:
            if assigned <= start:
                self._reserve(features)
                first, rows_before = start, table.vocabulary.rows
                horizon = min(size, start + self._lookahead(size))
                assigned = table.vocabulary.assign(features, inserting, start, horizon, table.most_rows, rows)
                table.expect_rows(2 * (table.vocabulary.rows - rows_before))
                if mode == REHEARSING:  # A row without a count was given out ahead, or to a label set aside.
                    own = rows[offsets[start] : offsets[assigned]]
                    own[table.rows[own, DOCUMENTS] == 0] = UNKNOWN
            if assigned == start:
                if not table.vocabulary.grow(table.most_rows):
                    self._make_room()
                continue
            if unlearns:
                remaining = self.decay.remaining(steps.previous_serials)
                columns = self.decay.columns_now(steps.previous_targets, steps.previous_serials)
                placed = steps._replace(previous_targets=columns)
            arguments = (
                self.state,
                FoldInput(features, rows, placed, serials, remaining),
                mode,
                start,
                assigned,
            )
            if self._before_loop:
                self._before_loop()
            began, (start, due) = start, fold(*arguments, self._vector, self._work, scores)
            for i in range(began, start) if mode == RELEASING else ():
                changes.append(Released(int(serials[i]), steps.targets[i], float(steps.weights[i])))
            if table.has_lost and mode == LEARNING:
                self._report_loss(steps.actions[began:start], scores.findings[began:start])
            due &= ~put_off
            if due & (VERDICT_DUE | ROOM_DUE):  # These give out rows or take them, whatever the batch.
                ahead = slice(offsets[start], offsets[assigned])
                kept = max(rows_before, int(rows[offsets[first] : offsets[start]].max(initial=0)) + 1)
                table.vocabulary.unassign(features.keys[ahead], rows[ahead], kept)
                assigned = start
            if due:
                changes += self._attend_to(due)
        return scores, changes

    def _reserve(self, features: Features) -> None:
        offsets = features.offsets
        if offsets[-1] - offsets[0] > self._vector.room:
            self._reserve_vector(int(np.diff(offsets).max()))
        if self.params.batch_size > 1:
            needed = int(self.totals[PENDING_ROWS] + 2 * (offsets[-1] - offsets[0]))
            if needed > len(self._pending):
                self._pending = np.resize(self._pending, 2 * needed)

    def _reserve_vector(self, features: int) -> None:
        if features > self._vector.room:
            self._vector = Vector.blank(max(features, 2 * self._vector.room))

    def _lookahead(self, most: int) -> int:
        """Return for how many documents rows may be given out at once.

        That is only up to the next fade, which may drop the rows that are empty; and only a few during a
        dispute, since each verdict takes them back.
        """
        if self.screening.disputes.held.size or self.columns.conceded.any():
            most = _SHORT_LOOKAHEAD
        fade_every = self.params.fade_every
        return min(most, fade_every - int(self.totals[CLOCK]) % fade_every) if fade_every else most

    def _make_room(self) -> None:
        self._flush()
        if (counted := self.table.make_room(self.totals[CLOCK])) is not None:
            self.totals[FEATURES] = counted

    def _report_loss(self, actions: Bytes, findings: Bytes) -> None:
        """Mark the first label since features made way."""
        for i in np.flatnonzero(actions & LEARN)[:1]:
            findings[i] |= TABLE_FULL
            self.table.has_lost = False

    def _attend_to(self, due: int) -> list[Change]:
        changes: list[Change] = []
        screening, serial = self.screening, int(self.screening.importance.serials[importance.LATEST])
        if due & MINI_BATCH_DUE:
            self._flush()
        if due & ROOM_DUE:
            self._make_room()
        if due & HALVING_DUE:
            changes.append(self._scale_counts(0.5, serial))
        if due & FADE_DUE:
            changes.append(self._fade(serial))
        if due & THINNING_DUE:
            replay.thin(screening.replay.sample, self.columns)
        if due & REPLAY_DUE:
            drawn = replay.draw(screening.replay, self.columns, self.totals, serial)
            drawn.weights[:] *= self.decay.remaining(drawn.serials)
            # The batch that this interrupts has been told its rows, so they must not move.
            self._fold(drawn.features, drawn.steps(LEARN), drawn.serials, REHEARSING, put_off=ROOM_DUE)
        return changes + self._decide_disputes(serial) if due & VERDICT_DUE else changes

    def _decide_disputes(self, serial: int) -> list[Change]:
        """Carry out the verdict on the classes in dispute. It is among the changes if a meaning changes."""
        screening, threshold = self.screening, self.params.drift_threshold
        held, sample = screening.disputes.held, screening.replay.sample
        verdict = drift.decide(
            screening.disputes,
            self.columns,
            self.totals,
            threshold,
            screening.selection,
            self.decay.last_cycle,
        )
        changes: list[Change] = [verdict] if verdict.cycle or verdict.conceded else []
        if verdict.cycle:
            self._swap_classes(verdict.moves(self.classes), serial)
        if verdict.outdated:  # Their examples would bring the old meaning back.
            sample.keep(~np.isin(sample.groups[: sample.size], verdict.outdated))
            self.columns.thinnings[verdict.outdated] = 0
            self.columns.handicaps[verdict.replaced] = SUSPENDED
        if verdict.released.any():
            released = held.take(np.flatnonzero(verdict.released & held.standing))
            held.keep(~verdict.released)
            self.decay.learned_late(released.serials)
            changes += self._fold(released.features, released.steps(LEARN), released.serials, RELEASING)[1]
        return changes

    def _swap_classes(self, moved: Ints, serial: int) -> None:
        """Give what column c knows to moved[c]. Nothing is lost, so the opposite swap undoes it."""
        self._flush()
        sources = np.flatnonzero(moved != np.arange(len(moved)))
        learned = (each for each in self.columns if each is not self.columns.log_weights)
        for each in learned:
            each[moved[sources]] = each[sources]
        self.table.move_classes(moved)
        gradient_history.move_classes(self._history, moved)
        self.screening.replay.sample.move_classes(moved)
        self.decay.swap(serial, moved)

    def _move_examples(self, moved: Ints) -> None:
        self.screening.replay.sample.move_classes(moved)
        self.screening.disputes.move_classes(moved)

    def _flush(self) -> None:
        if self.totals[PENDING_EXAMPLES]:
            log_linear.flush(self.state, Work.blank(self.classes))

    def _scale_counts(self, factor: float, serial: int) -> Decayed:
        self.table.rows[:, DOCUMENTS : TOTAL + 1] *= factor
        self.table.scale("counts", factor)
        self.columns.labels[:] *= factor
        self.columns.mass[:] *= factor
        self.totals[[LEARNED, WEIGHT, MASS]] *= factor
        self.decay.scale(0, serial, factor)
        return Decayed(factor)

    def _fade(self, serial: int) -> Decayed:
        """Scale everything learned, and once a half-life give up the rows that have faded away."""
        self._flush()
        factor = 0.5 ** (self.params.fade_every / self._half_life_labels)
        decayed = self._scale_counts(factor, serial)
        if self.table.layout.weights:
            self.table.scale("weights", factor)
        if self.params.optimiser == ADAGRAD:
            self.table.rows[:, SQUARES] *= factor
        self.mixture[blend.THETA_SQUARES] = 1 + (self.mixture[blend.THETA_SQUARES] - 1) * factor
        if self.totals[CLOCK] % (self.params.fade_every * FADES_PER_HALF_LIFE) == 0:
            self.table.keep(self.table.rows[:, DOCUMENTS] > _FADED_AWAY)
            self._count_features()
        return decayed

    def _count_features(self) -> None:
        self.totals[FEATURES] = np.count_nonzero(self.table.rows[:, DOCUMENTS])

    def _remove_column(self, column: int, heir: int = NO_CLASS) -> None:
        moved = np.insert(np.arange(self.classes - 1), column, NO_CLASS)
        new_heir = NO_CLASS if heir == NO_CLASS else int(moved[heir])
        self.table.move_classes(np.where(moved == NO_CLASS, new_heir, moved), new_heir)
        gradient_history.remove_class(self._history, column)
        self.decay.remove_class(column, heir)
        self._move_examples(moved)
        self._rearrange_columns(np.delete(np.arange(self.classes), column), self.classes - 1)

    def _rearrange_columns(self, kept: Ints, classes: int) -> None:
        old, self.columns = self.columns, Columns.blank(classes)
        for name, after in self.columns._asdict().items():
            after[: len(kept)] = getattr(old, name)[kept]
        self.classes, self._work = classes, Work.blank(classes)
