"""The fold from operations to decisions: featurise, score and learn, decide, and keep the score."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from stream_cls.batch import (
    LABEL_ACTIONS,
    LEARN,
    NO_CLASS,
    PREDICT,
    REPEAT,
    TAUGHT,
    UNLEARN,
    UNSERVED,
    Answers,
    Bytes,
    Documents,
    DueAnswers,
    Flags,
    Floats,
    Ints,
    Operations,
    Snapshot,
)
from stream_cls.compiled import kernel
from stream_cls.decide.decider import Decider, Decisions
from stream_cls.engine.candidates import (
    ENCODER_BIT,
    ByModel,
    Candidate,
    build_candidates,
    described_labels,
    featurise,
)
from stream_cls.engine.classes import Classes
from stream_cls.engine.compatibility import check_compatible
from stream_cls.engine.lexicon import Lexicon
from stream_cls.engine.notices import ONE_CLASS_LABELS, Notices, drift_warnings, quoted
from stream_cls.engine.probation import LABELS_NEEDED, MOST_HELD, Held, Probation, is_mature
from stream_cls.engine.removed import Removed
from stream_cls.engine.replies import Replies
from stream_cls.engine.slices import slice_end
from stream_cls.engine.standing import StandingLabels, reconcile, refuse
from stream_cls.engine.targets import Targets
from stream_cls.engine.weighing import Weighing
from stream_cls.errors import SettingsError
from stream_cls.join.taught import of_people
from stream_cls.models.arrays import CLOCK, LEARNED, SAW_EMPTY, WORD_HITS, Scores, Steps
from stream_cls.models.fold import FROZEN, LEARNING, REHEARSING
from stream_cls.models.head import Change
from stream_cls.models.label_decay import LabelDecay
from stream_cls.models.screening import COMPLAINT
from stream_cls.quality.scorecard import Scorecard
from stream_cls.quality.window import ScoredLabels
from stream_cls.settings import Settings
from stream_cls.settings.reloading import Superseded
from stream_cls.settings.stored import describe, settings_from

_UNKNOWN = -1
TAUGHT_WEIGHT = 0.7  # Of a label of the teacher's, where a person's usually has 1.


class Learner:
    """A function of its operations alone: neither the clock nor their batching changes an answer."""

    def __init__(
        self, settings: Settings, stored: Snapshot | None = None, like: Sequence[Candidate] = ()
    ) -> None:
        if stored:
            check_compatible(settings_from(stored["settings"]), settings)
        self.settings, self.frozen = settings, settings.model.frozen
        self.removed = Removed(stored and stored.get("removed"))
        self.classes = Classes(settings, stored and stored["classes"])
        self.probation = Probation(stored and stored.get("probation"))
        self.notices = Notices(stored and stored.get("notices"))
        self.version: int = stored["version"] if stored else 0
        self.serial: int = stored["serial"] if stored else 0  # Of the last label that it was given.
        # What else it takes to make the models again: each class command and rehearsal, after its serial.
        self.commands: list[tuple[int, Snapshot]] = list(stored.get("commands", ())) if stored else []
        # Format 1 noted none, so they are known only from this serial on.
        self.commands_from: int = stored["commands_from"] if stored and "commands" in stored else self.serial
        self.changes: int = stored.get("changes", 0) if stored else 0  # Made by operators, of any kind.
        self.most_classes: int = stored.get("most_classes", len(self.classes)) if stored else 0
        # The version that the last rebuild under other settings gave, and the values that rebuilds replaced.
        self.rebuilt: int = stored.get("rebuilt", 0) if stored else 0
        self.superseded: Superseded = stored.get("superseded", {}) if stored else {}
        self.class_drifts: int = stored["class_drifts"] if stored else 0
        # Ranges of versions that a rollback left behind, each from the version that it returned to.
        self.abandoned: list[list[int]] = stored["abandoned"] if stored else []
        self.serving: str = stored["serving"] if stored else settings.model.kind
        models = stored["models"] if stored else {}
        self.candidates = build_candidates(
            settings, models, len(self.classes), self.serial, self.removed.rank(self.serial), like
        )
        if self.serving not in self.candidates:
            raise SettingsError(
                f"shadows.{self.serving} cannot be removed while it serves; promote another model"
            )
        main = self.candidates[settings.model.kind].model
        self.classes.date_names(main.columns.since)
        # Format 1 did not record which labels were accepted, but its main model's decay says the same.
        accepted = LabelDecay(stored and stored.get("accepted", main.decay.snapshot()))
        self.standing = StandingLabels(
            self.classes, self.probation, accepted, stored and stored.get("standing")
        )
        self.decider = Decider(settings, stored and stored["decider"])
        self.scorecard = Scorecard(settings, stored and stored["scorecard"])
        self.lexicon = Lexicon(settings.model.lexicon_words, stored and stored["lexicon"])
        self._described = described_labels(self.candidates, settings)
        described_before = stored.get("described", []) if stored else []
        for label in self.classes.newly_described(self._described, described_before):
            self.add_class(label, self.serial)
            self.end_probation(label)
        self.classes_changed()
        for label in [each for held in self.probation.held.values() for each in held.waiting]:
            if self.classes.is_expected(label) and not self.classes.refusal(self.classes.new_among([label])):
                self.end_probation(label)

    @property
    def reported_encoder(self) -> Candidate | None:
        """The model whose encoder's accuracy is reported: the serving one, or else the first that has one."""
        return next((each for each in (self.served_by, *self.candidates.values()) if each.encodes), None)

    @property
    def served_by(self) -> Candidate:
        return self.candidates[self.serving]

    def predict(self, documents: Documents, *, top: int | None = None) -> Decisions:
        """Answer, and change nothing. `top` overrides how many classes each prediction ranks."""
        return self._answer(documents, np.full(documents.size, PREDICT, np.uint8), top, None, spend=False)

    def serve(self, operations: Operations, replies: Replies | None = None) -> Decisions:
        """Answer as `apply` would, spending the budgets for reviews and encoding, but learn nothing."""
        return self._answer(operations.documents, operations.actions.copy(), None, replies, spend=True)

    def apply(
        self,
        operations: Operations,
        *,
        top: int | None = None,
        ready: ByModel | None = None,
        published: bool = True,
        replies: Replies | None = None,
    ) -> Decisions:
        """Carry out the operations in order.

        `ready` has the documents' features. Answers that are not `published` stay out of the served figures,
        and say nothing of how the labels were chosen. `replies` are the teacher's, by operation.
        """
        size = len(operations.actions)
        answers = Answers.blank(size, self.settings.answer_width)
        if len(operations.recalled.flags):
            recalled = operations.recalled._replace(
                classes=self.classes.current_ids(operations.recalled.classes)
            )
            answers = answers.followed_by(recalled)
        decisions = Decisions.blank(
            operations.actions.copy(), self.settings, answers, self.classes.names, top
        )
        decisions.published, decisions.replies = published, _labels_of(replies)
        if (taught := operations.actions & TAUGHT > 0).any():
            weights = np.where(taught, np.float32(TAUGHT_WEIGHT), operations.weights)
            operations = dataclasses.replace(operations, weights=weights)
        start, removed = 0, self.removed.serials.has(operations.serials)
        if self.removed.serials:  # One that replaces another is struck out in its turn, by `reconcile`.
            decisions.actions[removed & (operations.actions & LABEL_ACTIONS == LEARN)] &= PREDICT
        if size:
            targets = previous = Targets.of(operations.labels, self.classes)
            if (operations.actions & (UNLEARN | REPEAT)).any():
                operations = _with_own_past(operations)
                previous = Targets.of(operations.previous_labels, self.classes)
        while start < size:
            start = self._apply_slice(operations, targets, previous, decisions, start, ready, removed)
        if decisions.learned:
            ranks, featuriser = self.removed.ranks(operations.serials), self.served_by.featuriser
            self.lexicon.observe(operations.documents, decisions.actions, ranks, featuriser)
        if len(answers.flags) > size:
            decisions.answers = answers.take(slice(size))
        decisions.name_others()
        return decisions

    def rehearse(self, operations: Operations) -> None:
        """Step the log-linear weights once more on labels that were learned before.

        Counts, the blend, drift and quality are left alone: to them these labels would not be news.
        """
        targets = Targets.of(operations.labels, self.classes)
        start, size = 0, 0 if self.frozen else len(operations.actions)
        while start < size:
            part = slice(start, slice_end(operations.documents, start, len(self.classes)))
            columns, serials = targets.columns(part), self.removed.ranks(operations.serials[part])
            documents, taught = operations.documents.take(part), operations.actions[part] & TAUGHT > 0
            weights = np.where(taught, np.float32(TAUGHT_WEIGHT), operations.weights[part])
            for name, features in self._featurise(documents).items():
                actions = np.where(features.blank, 0, operations.actions[part] & LEARN).astype(np.uint8)
                actions[targets.unknown[targets.codes[part]]] = 0
                model = self.candidates[name].model
                applied = model.relative(weights, taught)
                steps = Steps(actions, columns, applied, columns, weights, serials, serials)
                model.fold(documents, features, steps, serials, REHEARSING)
            start = part.stop

    def confirm(self, due: DueAnswers | None) -> None:
        """Score the answers whose time for a label has run out. No model hears of them."""
        if due and self.scorecard.due:  # In a group, some may arrive after confirming was turned off.
            self.scorecard.due.record(due, self.classes.current_ids)

    def classes_changed(self) -> None:
        """Bring up to date whatever the settings say by label."""
        settings, classes = self.settings, self.classes
        rule_ids = np.array([classes.id_of(rule.label or "") for rule in settings.rules], np.int64)
        thresholds = {classes.column(label): p for label, p in settings.prediction.thresholds.items()}
        thresholds.pop(NO_CLASS, None)
        self.decider.set_classes(classes.ids, rule_ids, thresholds)
        for candidate in self.candidates.values():
            candidate.head.resolve_labels(classes.column)

    def snapshot(self) -> Snapshot:
        return {
            "settings": describe(self.settings),
            "version": self.version,
            "serial": self.serial,
            "class_drifts": self.class_drifts,
            "abandoned": self.abandoned,
            "removed": self.removed.snapshot(),
            "commands": self.commands,
            "commands_from": self.commands_from,
            "changes": self.changes,
            "most_classes": self.most_classes,
            "rebuilt": self.rebuilt,
            "superseded": self.superseded,
            "serving": self.serving,
            "classes": self.classes.snapshot(),
            "described": self._described,
            "probation": self.probation.snapshot(),
            "standing": self.standing.snapshot(),
            "accepted": self.standing.accepted.snapshot(),
            "notices": self.notices.snapshot(),
            "models": {name: candidate.snapshot() for name, candidate in self.candidates.items()},
            "decider": self.decider.snapshot(),
            "scorecard": self.scorecard.snapshot(),
            "lexicon": self.lexicon.snapshot(),
        }

    def add_class(self, label: str, serial: int) -> None:
        since = min([serial, *self.probation.serials(label)])
        self.classes.add(self.probation.first_spelling(label), since)
        self.most_classes = max(self.most_classes, len(self.classes))
        for candidate in self.candidates.values():
            candidate.head.add_class(self.removed.rank(since))

    def _answer(
        self, documents: Documents, actions: Bytes, top: int | None, replies: Replies | None, *, spend: bool
    ) -> Decisions:
        answers, candidate = Answers.blank(len(actions), self.settings.answer_width), self.served_by
        decisions = Decisions.blank(actions, self.settings, answers, self.classes.names, top)
        decisions.versions[:], decisions.replies = self.version, _labels_of(replies)
        # Emptying the other documents spares featurising them.
        asked = (actions & PREDICT > 0)[:, None]
        documents = documents._replace(ends=np.where(asked, documents.ends, documents.starts))
        start = 0
        while start < len(actions):
            part = slice(start, slice_end(documents, start, len(self.classes), decisions.replies))
            features = candidate.featuriser.transform(some := documents.take(part))
            scores = candidate.head.score(some, features, actions[part], spend=spend)
            decisions.rules[part] = features.forced
            margins = self._choose(decisions, part, scores, self._weighing(decisions, start))
            if spend:
                self.decider.review.apply(
                    of_people(actions[part]), features.blank, margins, answers.flags[part]
                )
            self.decider.abstention.flag(actions[part], scores.familiar, answers, start)
            start = part.stop
        decisions.name_others()
        return decisions

    def _weighing(self, decisions: Decisions, i: int) -> Weighing | None:
        return Weighing(self.settings, self.classes, self.served_by.model) if i in decisions.replies else None

    def _choose(self, decisions: Decisions, part: slice, scores: Scores, weighing: Weighing | None) -> Floats:
        if weighing:
            return weighing.choose(self.decider, decisions, part.start, scores)
        return self.decider.choose(decisions, part, scores.probabilities, scores.may_be_empty)

    def _apply_slice(
        self,
        operations: Operations,
        targets: Targets,
        previous: Targets,
        decisions: Decisions,
        start: int,
        ready: ByModel | None,
        removed: Flags,
    ) -> int:
        """Carry out operations from `start`, and return where that stopped.

        One that names a label which is no class is carried out alone.
        """
        actions, documents = decisions.actions, operations.documents
        end, alone = slice_end(documents, start, len(self.classes), decisions.replies), False
        if not (targets.all_known and previous.all_known) and not self.frozen:
            unknown = targets.unknown[targets.codes[start:end]] & (actions[start:end] & LEARN > 0)
            unknown |= previous.unknown[previous.codes[start:end]] & (actions[start:end] & UNLEARN > 0)
            if (unknown := unknown & ~removed[start:end]).any():
                alone, end = unknown[0], start + max(int(unknown.argmax()), 1)

        if previous is not targets:
            given = operations, targets, previous, actions, slice(start, end)
            end, alone = reconcile(self.standing, *given, alone, self.frozen, self.removed.serials)

        part = slice(start, end)
        if ready:
            features = {name: each.take(part) for name, each in ready.items()}
        else:
            features = self._featurise(documents.take(part))
        blank, decisions.rules[part] = features[self.serving].blank, features[self.serving].forced
        if alone and not blank[0]:
            self._fold_new_labels(operations, targets, previous, decisions, start, features)
        else:
            self._fold(operations, targets, previous, decisions, part, features, operations.weights[part])
        return end

    def _fold_new_labels(
        self,
        operations: Operations,
        targets: Targets,
        previous: Targets,
        decisions: Decisions,
        i: int,
        features: ByModel,
    ) -> None:
        """Make a class of each new label of operation i, or put it on probation, or refuse the operation."""
        part, serial, probation = slice(i, i + 1), int(operations.serials[i]), self.probation
        new = self.classes.new_among(targets.labels(i)) if decisions.actions[i] & LEARN else []
        if refusal := self.classes.refusal(new):
            decisions.refused.append((i, refusal))
            refuse(self.standing, operations, previous, decisions.actions, i)
            new = []
        if decisions.actions[i] & UNLEARN:
            self._discard(int(operations.previous_serials[i]))
        waiting = [label for label in new if self._must_wait(label)]
        admitted = [label for label in new if label not in waiting]
        for label in admitted:
            self.add_class(label, serial)
            targets.note_class(label)
            previous.note_class(label)
        if admitted:
            self.classes_changed()

        known = [label for label in targets.labels(i) if self.classes.column(label) != NO_CLASS]
        weights = operations.weights[part] * bool(known or not waiting)  # Else it would teach an empty list.
        self._fold(operations, targets, previous, decisions, part, features, weights)
        if waiting:
            probation.add(serial, Held(known, waiting))
            rank, weight = self.removed.rank, float(operations.weights[i])
            taught = bool(operations.actions[i] & TAUGHT)
            for name, candidate in self.candidates.items():
                if evicted := candidate.model.hold(features[name], weight, rank(serial), taught=taught):
                    for held in [each for each in probation.held if rank(each) in evicted]:
                        self._discard(held)
            if len(probation.held) > MOST_HELD:
                self._discard(next(iter(probation.held)))
            decisions.notices += self.notices.note(
                "new_class", operations.serials[part], lambda _: quoted(waiting)
            )
        for label in admitted:
            self.end_probation(label)

    def _must_wait(self, label: str) -> bool:
        """A label that the settings name is no slip."""
        main = self.candidates[self.settings.model.kind].model
        return (
            main.params.screens
            and is_mature(main.totals[LEARNED], len(self.classes))
            and not self.classes.is_expected(label)
            and len(self.probation.serials(label)) + 1 < LABELS_NEEDED
        )

    def _discard(self, serial: int) -> None:
        if serial in self.probation.held:
            self.probation.remove(serial)
            for candidate in self.candidates.values():
                candidate.model.discard(self.removed.rank(serial))

    def _featurise(self, documents: Documents) -> ByModel:
        return featurise({name: each.featuriser for name, each in self.candidates.items()}, documents)

    def take_note(
        self, findings: Bytes, serials: Ints, changes: list[Change], labels_of: Callable[[int], list[str]]
    ) -> list[str]:
        """Count what the serving model made of some labels, and return any warnings."""
        warnings = drift_warnings(changes, self.classes.names)
        self.class_drifts += len(warnings)
        if findings.any():
            warnings += self.notices.note_findings(findings, serials, labels_of)
        totals = self.served_by.model.totals
        if len(self.classes) == 1 and totals[CLOCK] >= ONE_CLASS_LABELS and not totals[SAW_EMPTY]:
            warnings += self.notices.note(
                "one_class", np.zeros(1, np.int64), lambda _: quoted(self.classes.names)
            )
        return warnings

    def end_probation(self, label: str) -> None:
        """Make a class of a label that waits, if need be, and learn the documents that were held for it."""
        serials = self.probation.serials(label)
        if serials and self.classes.column(label) == NO_CLASS:
            self.add_class(label, serials[0])
            self.classes_changed()
        for serial in serials:
            learned, waiting = self.probation.admit(label, serial)
            before, after = (self._columns_of(each) for each in (learned[:-1], learned))
            for candidate in self.candidates.values():
                candidate.head.admit(self.removed.rank(serial), before, after)
            if not waiting:
                self._discard(serial)

    def _columns_of(self, labels: list[str]) -> list[int]:
        return sorted({self.classes.column(label) for label in labels} - {NO_CLASS})

    def skip(self, after: int, through: int) -> None:
        """Note that the labels with after < serial <= through are in no model, and cannot be taken back."""
        self.standing.accepted.scale(after, through, 0)
        for candidate in self.candidates.values():
            candidate.model.decay.scale(self.removed.rank(after), self.removed.rank(through), 0)

    def _fold(
        self,
        operations: Operations,
        targets: Targets,
        previous: Targets,
        decisions: Decisions,
        part: slice,
        features: ByModel,
        weights: Floats,
    ) -> None:
        actions, serials, served = decisions.actions[part], operations.serials[part], operations.served[part]
        blank, learning = features[self.serving].blank, not self.frozen
        serial = self.serial
        self.version, self.serial, learned = _count_changes(
            operations.actions[part],
            actions,
            blank,
            serials,
            learning,
            self.version,
            serial,
            decisions.versions[part],
        )
        decisions.learned += learned
        if not learning:
            self.skip(serial, self.serial)
        previous_serials, columns = operations.previous_serials[part], targets.columns(part)
        answered = operations.answered if decisions.published else None
        steps = Steps(
            actions,
            columns,
            weights,
            columns if previous is targets else previous.columns(part),
            operations.previous_weights[part],
            self.removed.ranks(previous_serials),
            np.full(len(actions), _UNKNOWN) if answered is None else answered[part],
        )
        hits, mode = np.zeros(len(actions), np.int64), LEARNING if learning else FROZEN
        documents, reported = operations.documents.take(part), self.reported_encoder
        ranks, weighing = self.removed.ranks(serials), self._weighing(decisions, part.start)
        for name, candidate in self.candidates.items():
            # Nobody reads a shadow's answers.
            asked = steps if name == self.serving else steps._replace(actions=actions & ~np.uint8(PREDICT))
            own, changes = candidate.head.fold(documents, features[name], asked, ranks, mode)
            hits |= (own.hits & (1 << WORD_HITS) - 1) << candidate.bit
            if candidate is reported:
                hits |= own.hits >> WORD_HITS << ENCODER_BIT
            if name == self.serving:
                scores = own
                decisions.notices += self.take_note(
                    own.findings, serials, changes, lambda i: targets.labels(part.start + i)
                )
        truths, answers, decider = targets.ids(part), decisions.answers, self.decider
        margins, actions = self._choose(decisions, part, scores, weighing), of_people(actions)
        # Sampling comes first, since abstention reads which answers were drawn at random.
        decider.review.apply(actions, blank, margins, answers.flags[part])
        complaints = scores.findings & COMPLAINT > 0
        decider.abstention.apply(actions, scores.familiar, truths, served, complaints, answers, part.start)
        if not decisions.published:
            answers.flags[part] |= UNSERVED
        scored = ScoredLabels(actions, serials, previous_serials, truths, served, scores.losses, hits)
        decisions.notices += self.scorecard.record(scored, answers, self.served_by.bit)


def _labels_of(replies: Replies | None) -> dict[int, Sequence[str]]:
    return {i: each.labels for i, each in (replies or {}).items()}


def _with_own_past(operations: Operations) -> Operations:
    """Copy the arrays that `reconcile` writes to."""
    previous_keys, answered = operations.previous_keys, operations.answered
    return dataclasses.replace(
        operations,
        previous_weights=operations.previous_weights.copy(),
        previous_serials=operations.previous_serials.copy(),
        answered=None if answered is None else np.where(operations.actions & REPEAT, _UNKNOWN, answered),
        previous_keys=operations.previous_serials if previous_keys is None else previous_keys,
    )


@kernel
def _count_changes(
    asked: Bytes,
    actions: Bytes,
    blank: Flags,
    serials: Ints,
    learning: bool,
    version: int,
    serial: int,
    versions: Ints,
) -> tuple[int, int, int]:
    """Strike out the labels of blank documents. Return the version, the serial and how many were learned."""
    learned = 0
    for i in range(len(actions)):
        versions[i] = version
        if asked[i] & LABEL_ACTIONS:
            serial = serials[i]
        if actions[i] & (LEARN | UNLEARN):
            if blank[i]:
                actions[i] &= ~(LEARN | UNLEARN)
            elif learning:
                version += 1
                learned += (actions[i] & LEARN) != 0
    return version, serial, learned
