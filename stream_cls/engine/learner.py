"""The fold from operations to decisions: featurise, score and learn, decide, and keep the score."""

from typing import TypeVar

import numpy as np

from stream_cls.batch import (
    LEARN,
    NO_CLASS,
    PREDICT,
    UNLEARN,
    Answers,
    Bytes,
    Documents,
    Flags,
    Ints,
    Operations,
    Snapshot,
)
from stream_cls.compiled import kernel
from stream_cls.decide.decider import Decider
from stream_cls.decide.decisions import Decisions
from stream_cls.engine.candidates import ENCODER_BIT, Candidate, build_candidates
from stream_cls.engine.classes import Classes
from stream_cls.engine.compatibility import check_compatible, describe, settings_from
from stream_cls.engine.described import described_labels, newly_described
from stream_cls.engine.featurising import ByModel, featurise
from stream_cls.engine.lexicon import Lexicon
from stream_cls.engine.operations import direct_operations
from stream_cls.engine.reporting import report_of
from stream_cls.engine.targets import Targets
from stream_cls.errors import SettingsError
from stream_cls.models.arrays import Steps
from stream_cls.models.fold import FROZEN, LEARNING, REHEARSING
from stream_cls.quality.report import Report
from stream_cls.quality.scorecard import Scorecard
from stream_cls.quality.window import Verdicts
from stream_cls.settings import Settings

Value = TypeVar("Value")

_SLICE_SCORES = 1 << 17  # Operations × classes in one slice, so that its scores stay in the cache.
_SLICE_BYTES = 1 << 20  # Of text, which bounds its features.


class Learner:
    """A function of its operations alone: neither the clock nor their batching changes an answer."""

    def __init__(self, settings: Settings, stored: Snapshot | None = None) -> None:
        if stored:
            check_compatible(settings_from(stored["settings"]), settings)
        self.settings = settings
        spellings = (*settings.model.allowed_labels, *(rule.label for rule in settings.rules if rule.label))
        self.classes = Classes(spellings, stored and stored["classes"])
        self.version: int = stored["version"] if stored else 0
        self.serial: int = stored["serial"] if stored else 0  # Of the last label that it was given.
        self.class_drifts: int = stored["class_drifts"] if stored else 0
        # Ranges of versions that a rollback left behind, each from the version that it returned to.
        self.abandoned: list[list[int]] = stored["abandoned"] if stored else []
        self.serving: str = stored["serving"] if stored else settings.model.kind
        models = stored["models"] if stored else {}
        self.candidates = build_candidates(settings, models, len(self.classes), self.serial)
        if self.serving not in self.candidates:
            raise SettingsError(
                f"shadows.{self.serving} cannot be removed while it serves; promote another model"
            )
        self.decider = Decider(settings, stored and stored["decider"])
        self.scorecard = Scorecard(settings, stored and stored["scorecard"])
        self.lexicon = Lexicon(settings.model.lexicon_words, stored and stored["lexicon"])
        self._peeking = False
        self._described = described_labels(self.candidates.values())
        described_before = stored.get("described", []) if stored else []
        for label in newly_described(settings, self._described, described_before, self.classes):
            self._add_class(label, self.serial)
        self.classes_changed()

    @property
    def reported_encoder(self) -> Candidate | None:
        """The model whose encoder's accuracy is reported: the serving one, or else the first that has one."""
        return next((each for each in (self.served_by, *self.candidates.values()) if each.encoded), None)

    @property
    def served_by(self) -> Candidate:
        return self.candidates[self.serving]

    def apply(
        self, operations: Operations, *, top: int | None = None, ready: ByModel | None = None
    ) -> Decisions:
        """Carry out the operations in order.

        `top` overrides how many classes each prediction ranks. `ready` has the documents' features.
        """
        size, multi_label = len(operations.actions), self.settings.model.multi_label
        answers = Answers.blank(size, self.settings.answer_width)
        if len(operations.recalled.flags):
            recalled = operations.recalled._replace(
                classes=self.classes.current_ids(operations.recalled.classes)
            )
            answers = answers.followed_by(recalled)
        top = self.settings.prediction.top if top is None else top
        decisions = Decisions.blank(
            operations.actions.copy(), self.settings, answers, self.classes.names, top
        )
        start = 0
        if size:
            targets = previous = Targets.of(operations.labels, self.classes, multi_label=multi_label)
            if (operations.actions & UNLEARN).any():
                previous = Targets.of(operations.previous_labels, self.classes, multi_label=multi_label)
        while start < size:
            start = self._apply_slice(operations, targets, previous, decisions, start, ready)
        if decisions.learned:
            self.lexicon.observe(operations.documents, decisions.actions, operations.serials)
        if len(answers.flags) > size:
            decisions.answers = answers.take(slice(size))
        return decisions

    def peek(self, documents: Documents, *, top: int | None = None) -> Decisions:
        """Predict, and leave everything as it was, the budgets for reviews and encoding included."""
        self._peeking = True
        try:
            with self.decider.without_reviews():
                return self.apply(direct_operations(self, documents), top=top)
        finally:
            self._peeking = False

    def rehearse(self, operations: Operations) -> None:
        """Step the log-linear weights once more on labels that were learned before.

        Counts, the blend, drift and quality are left alone: to them these labels would not be news.
        """
        targets = Targets.of(operations.labels, self.classes, multi_label=self.settings.model.multi_label)
        start, size = 0, 0 if self.settings.model.frozen else len(operations.actions)
        while start < size:
            part = slice(start, self._slice_end(operations.documents, start))
            columns, weights, serials = (
                targets.columns(part),
                operations.weights[part],
                operations.serials[part],
            )
            for name, features in self._featurise(operations.documents.take(part)).items():
                actions = np.where(features.blank, 0, operations.actions[part] & LEARN).astype(np.uint8)
                steps = Steps(actions, columns, weights, columns, weights, serials)
                self.candidates[name].model.fold(features, steps, serials, REHEARSING)
            start = part.stop

    def classes_changed(self) -> None:
        """Bring up to date whatever the settings say by label."""
        settings, classes = self.settings, self.classes
        rule_ids = np.array([classes.id_of(rule.label or "") for rule in settings.rules], np.int64)
        self.decider.set_classes(classes.ids, rule_ids, self._by_column(settings.prediction.thresholds))
        for candidate in self.candidates.values():
            weights = self._by_column(candidate.settings.model.class_weights)
            candidate.model.columns.log_weights[:] = 0
            candidate.model.columns.log_weights[list(weights)] = np.log(list(weights.values()))
            if candidate.encoded:
                candidate.encoded.describe(self._by_column(candidate.settings.encoder.descriptions))

    def report(self) -> Report:
        return report_of(self)

    def snapshot(self) -> Snapshot:
        return {
            "settings": describe(self.settings),
            "version": self.version,
            "serial": self.serial,
            "class_drifts": self.class_drifts,
            "abandoned": self.abandoned,
            "serving": self.serving,
            "classes": self.classes.snapshot(),
            "described": self._described,
            "models": {name: candidate.snapshot() for name, candidate in self.candidates.items()},
            "decider": self.decider.snapshot(),
            "scorecard": self.scorecard.snapshot(),
            "lexicon": self.lexicon.snapshot(),
        }

    def _add_class(self, label: str, serial: int) -> None:
        self.classes.add(label)
        for candidate in self.candidates.values():
            candidate.model.add_class(serial)

    def _by_column(self, by_label: dict[str, Value]) -> dict[int, Value]:
        by_column = {self.classes.column(label): value for label, value in by_label.items()}
        by_column.pop(NO_CLASS, None)
        return by_column

    def _apply_slice(
        self,
        operations: Operations,
        targets: Targets,
        previous: Targets,
        decisions: Decisions,
        start: int,
        ready: ByModel | None,
    ) -> int:
        """Carry out operations from `start` up to the next new class, and return where that is."""
        actions, documents = decisions.actions, operations.documents
        end = self._slice_end(documents, start)
        creating: list[int] = []
        if not targets.all_known and not self.settings.model.frozen:
            unknown = targets.unknown[targets.codes[start:end]] & (actions[start:end] & LEARN > 0)
            creating = (start + np.flatnonzero(unknown)).tolist()
            end = next((i for i in creating if i > start), end)

        part = slice(start, end)
        if ready:
            features = {name: each.take(part) for name, each in ready.items()}
        else:
            features = self._featurise(documents.take(part))
        blank, decisions.rules[part] = features[self.serving].blank, features[self.serving].forced
        if start in creating[:1] and not blank[0]:
            labels = targets.new_labels(start)
            self._add_classes(labels, int(operations.serials[start]), decisions, start)
            for label in labels:
                targets.note_class(label)
                previous.note_class(label)
        self._fold(operations, targets, previous, decisions, part, features)
        return end

    def _slice_end(self, documents: Documents, start: int) -> int:
        end = min(documents.size, start + _SLICE_SCORES // max(len(self.classes), 8))
        return _end_within_bytes(documents, start, end, _SLICE_BYTES)

    def _featurise(self, documents: Documents) -> ByModel:
        return featurise({name: each.featuriser for name, each in self.candidates.items()}, documents)

    def _add_classes(self, labels: list[str], serial: int, decisions: Decisions, i: int) -> None:
        if len(self.classes) + len(labels) > self.settings.model.max_classes:
            decisions.refused.append((i, labels[0]))
            decisions.actions[i] &= UNLEARN
            self.skip(serial - 1, serial)
            return
        for label in labels:
            self._add_class(label, serial)
        self.classes_changed()

    def skip(self, after: int, through: int) -> None:
        """Note that the labels with after < serial <= through are in no model, and cannot be taken back."""
        for candidate in self.candidates.values():
            candidate.model.ledger.scale(after, through, 0)

    def _fold(
        self,
        operations: Operations,
        targets: Targets,
        previous: Targets,
        decisions: Decisions,
        part: slice,
        features: ByModel,
    ) -> None:
        actions, serials, served = decisions.actions[part], operations.serials[part], operations.served[part]
        blank, learning = features[self.serving].blank, not self.settings.model.frozen
        serial = self.serial
        self.version, self.serial, learned = _count_changes(
            actions, blank, serials, learning, self.version, serial, decisions.versions[part]
        )
        decisions.learned += learned
        if not learning:
            self.skip(serial, self.serial)
        previous_serials, columns = operations.previous_serials[part], targets.columns(part)
        steps = Steps(
            actions,
            columns,
            operations.weights[part],
            columns if previous is targets else previous.columns(part),
            operations.previous_weights[part],
            previous_serials,
        )
        hits, mode = np.zeros(len(actions), np.int64), LEARNING if learning else FROZEN
        for name, candidate in self.candidates.items():
            if candidate.encoded:
                # Nobody reads a shadow's answer to an unlabelled document, so it is not encoded.
                asked = (
                    steps if name == self.serving else steps._replace(actions=actions & ~np.uint8(PREDICT))
                )
                own, drifts, fates = candidate.encoded.fold_documents(
                    operations.documents.take(part), features[name], asked, serials, mode, self._peeking
                )
                hits |= fates << ENCODER_BIT if candidate is self.reported_encoder else 0
            else:
                own, drifts = candidate.model.fold(features[name], steps, serials, mode)
            hits |= own.hits << candidate.bit
            if name == self.serving:
                scores = own
                self.class_drifts += len(drifts)
                decisions.notices += [
                    f"drift: confident answers of {self.classes.names[c]!r} kept being wrong; relearning it"
                    for c in drifts
                ]
        truths = targets.ids(part)
        self.decider.decide(
            decisions, part, scores.probabilities, scores.familiar, scores.may_be_empty, blank, truths, served
        )
        verdicts = Verdicts(actions, serials, previous_serials, truths, served, scores.losses, hits)
        decisions.notices += self.scorecard.record(verdicts, decisions.answers, self.served_by.bit)


@kernel
def _end_within_bytes(documents: Documents, start: int, end: int, budget: int) -> int:
    for i in range(start, end):
        for p in range(documents.starts.shape[1]):
            budget -= documents.ends[i, p] - documents.starts[i, p]
        if budget < 0:
            return i + 1
    return end


@kernel
def _count_changes(
    actions: Bytes, blank: Flags, serials: Ints, learning: bool, version: int, serial: int, versions: Ints
) -> tuple[int, int, int]:
    """Strike out the labels of blank documents. Return the version, the serial and how many were learned."""
    learned = 0
    for i in range(len(actions)):
        versions[i] = version
        if actions[i] & (LEARN | UNLEARN):
            serial = serials[i]
            if blank[i]:
                actions[i] &= ~(LEARN | UNLEARN)
            elif learning:
                version += 1
                learned += (actions[i] & LEARN) != 0
    return version, serial, learned
