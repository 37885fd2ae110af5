"""One model: its arrays, and the rare work that is done between two documents."""

from collections.abc import Callable

import numpy as np

from stream_cls.batch import NO_CLASS, UNLEARN, Features, Floats, Int32s, Ints, Snapshot
from stream_cls.compiled import bound
from stream_cls.models import blend, log_linear, trail
from stream_cls.models.arrays import (
    CLOCK,
    FEATURES,
    LEARNED,
    MASS,
    PENDING_EXAMPLES,
    PENDING_ROWS,
    TOTALS,
    WEIGHT,
    Columns,
    Scores,
    Steps,
    Vector,
    Work,
)
from stream_cls.models.core import Core
from stream_cls.models.fold import BATCH_DUE, FADE_DUE, HALVING_DUE, LEARNING, fold
from stream_cls.models.ledger import Ledger
from stream_cls.models.recipe import ADAGRAD, FADES_PER_HALF_LIFE, planes_of, recipe_of
from stream_cls.models.table import DOCUMENTS, SQUARES, TOTAL, Table
from stream_cls.settings import Settings

_FADED_AWAY = 1 / 32  # Of one document.


class Model:
    """Naive Bayes counts and log-linear weights in shared rows, and their blend. Classes are columns."""

    def __init__(self, settings: Settings, stored: Snapshot | None = None) -> None:
        self.recipe = recipe_of(settings)
        self.before_loop: Callable[[], None] | None = None  # The best moment to give another thread work.
        self._half_life_labels = settings.model.half_life_labels
        self.table = Table(settings.model.memory_mib, planes_of(settings), clocks=self.recipe.lazy_penalty)
        self.ledger = Ledger(stored and stored["ledger"])
        self.classes: int = stored["classes"] if stored else 0
        self.columns = Columns.blank(self.classes)
        self.totals = np.zeros(TOTALS)
        self.mixture = blend.first_mixture(self.recipe)
        self._pending = np.zeros(0, np.int32)
        self._trail = trail.opened(stored and stored["trail"])
        if stored:
            self.totals[:], self.mixture[:] = stored["totals"], stored["mixture"]
            self.columns = Columns(*(stored["columns"][name].copy() for name in Columns._fields))
            self._pending = stored["pending"].copy()
            self.table.restore(stored["table"])
            if self.table.overfull:
                self._flush()
            self.table.fit(self.totals[CLOCK])
            self._count_features()
        self._vector, self._work = Vector.blank(0), Work.blank(self.classes)

    @property
    def core(self) -> Core:
        table = self.table
        return Core(
            self.recipe,
            table.layout,
            table.cells,
            table.clocks,
            self.columns,
            self.totals,
            self.mixture,
            self._pending,
            self._trail,
        )

    def fold(self, features: Features, steps: Steps, serials: Ints, mode: int) -> tuple[Scores, list[int]]:
        """Score and learn each step in turn. Also return the classes that drifted and were forgotten."""
        size, table = len(steps.actions), self.table
        scores, drifts = Scores.blank(size, self.classes), []
        rows = np.empty(features.offsets[-1], np.int32)
        inserting = steps.actions if mode == LEARNING else np.zeros(size, np.uint8)
        self._reserve(features)
        start = assigned = 0
        while start < size:
            if assigned <= start:
                # Rows are given out only up to the next fade, which may drop the rows that are empty.
                horizon = size if not self.recipe.fade_every else min(size, start + self._labels_to_fade())
                assigned = table.vocabulary.assign(features, inserting, start, horizon, table.capacity, rows)
            if assigned == start:
                self._make_room()
                continue
            remaining = steps.previous_weights
            if (steps.actions & UNLEARN).any():
                remaining = self.ledger.remaining(steps.previous_serials)
            if self.before_loop:
                self.before_loop()
            start, due, drifted = fold(
                self.core,
                features,
                rows,
                steps,
                serials,
                remaining,
                mode,
                start,
                assigned,
                self._vector,
                self._work,
                scores,
            )
            if due or drifted != NO_CLASS:
                self._attend_to(due, drifted, int(serials[start - 1]))
                drifts += [drifted] * (drifted != NO_CLASS)
        return scores, drifts

    def bind(
        self, features: Features, steps: Steps, serials: Ints, scores: Scores
    ) -> Callable[[], int | None]:
        """Return a quick call that does `fold` for whatever one document these arrays hold by then.

        It gives the number of classes that drifted, or None, having done nothing, if the table needs room.
        It lasts until the model is changed in any other way, and serves neither unlearning nor mini-batches.
        """
        rows = np.empty(len(features.keys), np.int32)
        self._reserve_vector(len(rows))
        assign = self.table.vocabulary.bind(features, steps.actions, self.table.capacity, rows)
        given = self.core, features, rows, steps, serials, steps.previous_weights, LEARNING, 0, 1
        fold_all = bound(fold, (*given, self._vector, self._work, scores))

        def fold_one() -> int | None:
            if not assign():
                return None
            _, due, drifted = fold_all(())
            if due or drifted != NO_CLASS:
                self._attend_to(due, drifted, int(serials[0]))
            return int(drifted != NO_CLASS)

        return fold_one

    def look_up(self, features: Features) -> Int32s:
        """Return each feature's row, giving out none."""
        size, rows = len(features.blank), np.empty(features.offsets[-1], np.int32)
        self.table.vocabulary.assign(features, np.zeros(size, np.uint8), 0, size, self.table.capacity, rows)
        return rows

    def add_class(self, serial: int) -> None:
        if self.classes == self.table.width:
            self._flush()
            self.table.widen(self.classes + 1, self.totals[CLOCK])
            self._count_features()
        self._rearrange_columns(np.arange(self.classes), self.classes + 1)
        self.columns.since[self.classes - 1] = serial

    def forget_class(self, column: int, serial: int) -> None:
        """Leave the class as if it had had no labels up to `serial`."""
        self._flush()
        if not self.recipe.multi_label:
            totals = self.table.rows[:, TOTAL]
            np.maximum(totals - self.table.plane("counts")[:, column], 0, out=totals)
            own = self.columns.mass[column], self.columns.labels[column]
            self.totals[[MASS, WEIGHT]] = np.maximum(self.totals[[MASS, WEIGHT]] - own, 0)
        self._clear(column)
        self.columns.since[column] = serial + 1

    def merge_class(self, column: int, into: int) -> None:
        """Add the counts. Of the two weights of a feature, take the mean, weighted by its counts."""
        self._flush()
        counts, columns = self.table.plane("counts"), self.columns
        own = counts[:, column] + 0.01 * columns.labels[column] / max(self.totals[WEIGHT], 1) + 1e-9
        other = counts[:, into] + 0.01 * columns.labels[into] / max(self.totals[WEIGHT], 1) + 1e-9
        for plane in self.table.planes()[1:]:
            plane[:, into] = (own * plane[:, column] + other * plane[:, into]) / (own + other)
        counts[:, into] += counts[:, column]
        columns.labels[into] += columns.labels[column]
        columns.mass[into] += columns.mass[column]
        columns.bias[into] = max(columns.bias[into], columns.bias[column])
        if columns.since[column] < columns.since[into] or not columns.labels[into]:
            columns.since[into] = columns.since[column]
        self._clear(column)

    def remove_class(self, column: int) -> None:
        """Close up the columns over one that was forgotten or merged."""
        for plane in self.table.planes():
            plane[:, column : self.classes - 1] = plane[:, column + 1 : self.classes]
            plane[:, self.classes - 1] = 0
        trail.remove_class(self._trail, column)
        self._rearrange_columns(np.delete(np.arange(self.classes), column), self.classes - 1)

    def snapshot(self) -> Snapshot:
        return {
            "classes": self.classes,
            "table": self.table.snapshot(),
            "columns": self.columns._asdict(),
            "totals": self.totals,
            "mixture": self.mixture,
            "pending": self._pending[: int(self.totals[PENDING_ROWS])],
            "trail": trail.snapshot(self._trail),
            "ledger": self.ledger.snapshot(),
        }

    def _reserve(self, features: Features) -> None:
        offsets = features.offsets
        if offsets[-1] - offsets[0] > self._vector.room:
            self._reserve_vector(int(np.diff(offsets).max()))
        if self.recipe.batch_size > 1:
            needed = int(self.totals[PENDING_ROWS] + 2 * (offsets[-1] - offsets[0]))
            if needed > len(self._pending):
                self._pending = np.resize(self._pending, 2 * needed)

    def _reserve_vector(self, features: int) -> None:
        if features > self._vector.room:
            self._vector = Vector.blank(max(features, 2 * self._vector.room))

    def _labels_to_fade(self) -> int:
        return self.recipe.fade_every - int(self.totals[CLOCK]) % self.recipe.fade_every

    def _make_room(self) -> None:
        if not self.table.vocabulary.grow(self.table.capacity):
            self._flush()
            self.totals[FEATURES] = self.table.prune(self.totals[CLOCK])

    def _attend_to(self, due: int, drifted: int, serial: int) -> None:
        if due & BATCH_DUE:
            self._flush()
        if due & HALVING_DUE:
            self._scale_counts(0.5, serial)
        if due & FADE_DUE:
            self._fade(serial)
        if drifted != NO_CLASS:
            self.forget_class(drifted, serial)

    def _flush(self) -> None:
        if self.totals[PENDING_EXAMPLES]:
            log_linear.flush(self.core, Work.blank(self.classes))

    def _scale_counts(self, factor: float, serial: int) -> None:
        counts: list[Floats] = [self.table.rows[:, DOCUMENTS : TOTAL + 1], self.table.plane("counts")]
        for each in counts:
            each *= factor
        self.columns.labels[:] *= factor
        self.columns.mass[:] *= factor
        self.totals[[LEARNED, WEIGHT, MASS]] *= factor
        self.ledger.scale(0, serial, factor)

    def _fade(self, serial: int) -> None:
        """Scale everything learned, and once a half-life give up the rows that have faded away."""
        self._flush()
        factor = 0.5 ** (self.recipe.fade_every / self._half_life_labels)
        self._scale_counts(factor, serial)
        if self.table.layout.weights:
            self.table.plane("weights")[:] *= factor
        if self.recipe.optimiser == ADAGRAD:
            self.table.rows[:, SQUARES] *= factor
        self.mixture[blend.THETA_SQUARES] = 1 + (self.mixture[blend.THETA_SQUARES] - 1) * factor
        if self.totals[CLOCK] % (self.recipe.fade_every * FADES_PER_HALF_LIFE) == 0:
            self.table.keep(self.table.rows[:, DOCUMENTS] > _FADED_AWAY)
            self._count_features()

    def _count_features(self) -> None:
        self.totals[FEATURES] = np.count_nonzero(self.table.rows[:, DOCUMENTS])

    def _clear(self, column: int) -> None:
        for plane in self.table.planes():
            plane[:, column] = 0
        columns = self.columns
        for each in (columns.labels, columns.mass, columns.bias, columns.handicaps, columns.alarms):
            each[column] = 0

    def _rearrange_columns(self, kept: Ints, classes: int) -> None:
        old, self.columns = self.columns, Columns.blank(classes)
        for name, after in self.columns._asdict().items():
            after[: len(kept)] = getattr(old, name)[kept]
        self.classes, self._work = classes, Work.blank(classes)
