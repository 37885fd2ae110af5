"""The head that sets an encoder beside the word model. A document costs milliseconds, so Python folds."""

from collections.abc import Callable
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
    Int32s,
    Ints,
    Snapshot,
)
from stream_cls.encoder.cascade import EncodedLabels, EncodingBudget, margin_of
from stream_cls.encoder.embedder import Descriptions, Embedder
from stream_cls.encoder.ensemble import Ensemble
from stream_cls.encoder.mixture import (
    OF_ENCODER,
    WORDS,
    Mixture,
    centred,
    judge,
    trusted,
)
from stream_cls.models.arrays import ENCODED, ENCODER_RIGHT, SAW_EMPTY, Scores, Steps
from stream_cls.models.drift import Verdict
from stream_cls.models.fold import FROZEN, LEARNING
from stream_cls.models.head import Attribution, Change, Decayed, Released
from stream_cls.models.importance import applied_weight
from stream_cls.models.model import WordModel, WordScores
from stream_cls.models.screening import COMPLAINT, DISPUTED, LOPSIDED
from stream_cls.settings import Settings

_MOST_WEIGHT = 1e4  # Past this, rounding would spoil taking a label back.
_MOST_MIXTURE_WEIGHT = 10.0
_HANDICAP_DISCOUNT = 4.0


class Mixed(NamedTuple):
    """The classes that have labels or a description are `live`; the rest of these hold those alone."""

    live: Flags
    inputs: Doubles
    scores: Doubles
    probabilities: Doubles


class EncoderHead:
    """The word model learns just as it would alone, and answers alone for a document that is not encoded.

    Labelled and unlabelled documents have a budget each, so that what is learned depends on labels alone.

    A head that format 1 stored is `linear`, until its model is made again: one ridge on the encoder's own
    vector. That is found out here, and each part is told.
    """

    def __init__(self, words: WordModel, settings: Settings, stored: Snapshot | None = None) -> None:
        own = stored["encoder"] if stored else {}
        self._words, self._multi_label = words, settings.model.multi_label
        linear = self._linear = "head" in own and "centre" not in own
        self.embedder = Embedder(settings, own.get("identity"), own.get("centre"), linear=linear)
        self.ensemble = Ensemble(self.embedder.sizes, words.classes, own, linear=linear)
        self.mixture = Mixture(
            self._multi_label, len(self.embedder.sizes) - 1, own.get("mixture"), linear=linear
        )
        self.labelled_budget = EncodingBudget(settings.encoder.budget, own.get("labelled_gate"))
        self.unlabelled_budget = EncodingBudget(settings.encoder.budget, own.get("unlabelled_gate"))
        self._encoded_labels = EncodedLabels(own.get("encoded_labels"))
        # By serial, for the label at hand and those that are held back.
        self._embeddings: dict[int, Doubles] = {
            int(serial): each.copy()
            for serial, each in zip(own.get("embedded", ()), own.get("embeddings", ()), strict=True)
        }
        self._texts = settings.encoder.descriptions
        self._descriptions = Descriptions(self.embedder, {}, words.classes)

    def score(self, documents: Documents, features: Features, actions: Bytes, *, spend: bool) -> Scores:
        scores = Scores.blank(len(actions), self._words.classes)
        for i in np.flatnonzero(actions & PREDICT).tolist():
            one = slice(i, i + 1)
            self._score_one(documents.take(one), features.take(one), spend, scores.take(one))
        return scores

    def fold(
        self, documents: Documents, features: Features, steps: Steps, serials: Ints, mode: int
    ) -> tuple[Scores, list[Change]]:
        scores, changes = Scores.blank(len(steps.actions), self._words.classes), []
        for i in np.flatnonzero(steps.actions).tolist():
            one = slice(i, i + 1)
            document, own, result = documents.take(one), features.take(one), scores.take(one)
            if steps.actions[i] & (LEARN | UNLEARN):
                changes += self._fold_one(document, own, steps.take(one), serials[one], mode, result)
            else:
                self._score_one(document, own, True, result)
        return scores, changes

    def admit(self, serial: int, before: list[int], after: list[int]) -> list[Change]:
        probation = self._words.probation
        for weight in probation.weights[: probation.size][probation.serials[: probation.size] == serial]:
            previous = np.array([*before, NO_CLASS], np.int32)
            targets, remaining = self._still_learned(previous, serial, float(weight), now=serial)
            self.ensemble.unlearn(serial, self._embeddings.get(serial), targets, remaining)
        return self._follow(self._words.admit(serial, before, after))

    def attribute(self, document: Documents, features: Features) -> Attribution:
        words, multi_label = self._words.score_in_parts(document, features), self._multi_label
        if features.blank[0] or not self._encodes_unlabelled(words, spend=False):
            return self._words.attribute(document, features)
        mixed = self._mix(words, self.embedder.document(document, 0))
        _, of_words = self._words.contributions(features, np.arange(self._words.classes), doubting=False)
        of_words = np.where(trusted(words, multi_label), of_words * self.mixture.theta[WORDS], 0)
        of_words = of_words if multi_label else centred(of_words, words.labelled)
        of_encoder = self.mixture.terms(mixed.inputs)[OF_ENCODER].sum(axis=0)
        contributions = np.vstack([of_words[:, mixed.live], of_encoder])
        biases = mixed.scores - contributions.sum(axis=0)
        return Attribution(
            np.flatnonzero(mixed.live), biases, contributions, (("the whole text", "encoder"),)
        )

    def add_class(self, serial: int) -> None:
        self._words.add_class(serial)
        self.ensemble.rearrange(np.arange(self._words.classes - 1), self._words.classes)

    def merge_class(self, column: int, into: int) -> None:
        self._words.merge_class(column, into)
        self.ensemble.merge(column, into)
        self._remove_column(column)

    def drop_class(self, column: int) -> None:
        self._words.drop_class(column)
        self.ensemble.forget(column, with_documents=not self._multi_label)
        self._remove_column(column)

    def resolve_labels(self, column_of: Callable[[str], int]) -> None:
        self._words.resolve_labels(column_of)
        by_column = {column_of(label): text for label, text in self._texts.items()}
        by_column.pop(NO_CLASS, None)
        self._descriptions = Descriptions(self.embedder, by_column, self._words.classes)

    def snapshot(self) -> Snapshot:
        own = {
            "identity": self.embedder.identity,
            "mixture": self.mixture.snapshot(),
            "labelled_gate": self.labelled_budget.snapshot(),
            "unlabelled_gate": self.unlabelled_budget.snapshot(),
            "encoded_labels": self._encoded_labels.bits,
            "embedded": np.array(list(self._embeddings), np.int64),
            "embeddings": np.array(list(self._embeddings.values())),
        }
        if not self._linear:
            own["centre"] = self.embedder.centre
        return self._words.snapshot() | {"encoder": own | self.ensemble.snapshot()}

    def _score_one(self, document: Documents, features: Features, spend: bool, result: Scores) -> None:
        words = self._words.score_in_parts(document, features)
        encodes = not features.blank[0] and self._encodes_unlabelled(words, spend=spend)
        self._serve(words, self.embedder.document(document, 0) if encodes else None, result)

    def _fold_one(
        self, document: Documents, features: Features, step: Steps, serials: Ints, mode: int, result: Scores
    ) -> list[Change]:
        model, actions, serial = self._words, int(step.actions[0]), int(serials[0])
        words, previous, remaining = model.score_in_parts(document, features), step.previous_targets[0], 0.0
        if actions & UNLEARN and mode != FROZEN:
            previous, remaining = self._still_learned(
                previous, int(step.previous_serials[0]), float(step.previous_weights[0]), now=serial
            )
        embedding = None
        if (actions & LEARN or remaining) and self.labelled_budget.admit(
            self._margin(words), already_encoded=remaining > 0
        ):
            embedding = self.embedder.document(document, 0)
        mixed = self._serve(words, embedding, result)
        self._encoded_labels.record(serial, False)
        self._drop_embeddings()

        if actions & UNLEARN:
            if mode != FROZEN:
                self.ensemble.unlearn(int(step.previous_serials[0]), embedding, previous, remaining)
            unlearning = step._replace(actions=step.actions & np.uint8(UNLEARN))
            changes = self._follow(model.fold(document, features, unlearning, serials, mode)[1])
            if not actions & LEARN:
                return changes
            step = step._replace(actions=step.actions & ~np.uint8(UNLEARN))
            if embedding is not None:
                mixed = self._mix(model.score_in_parts(document, features), embedding)

        targets, weight = step.targets[0][step.targets[0] != NO_CLASS], float(step.weights[0])
        may_be_empty, handicap = model.totals[SAW_EMPTY] > 0, float(model.columns.handicaps[targets].sum())
        of_words, changes = model.fold(document, features, step, serials, mode)
        findings = result.findings[0] = of_words.findings[0]
        result.losses[0], result.hits[0] = of_words.losses[0], of_words.hits[0]
        if embedding is not None and mode == LEARNING:
            self._embeddings[serial] = embedding
            if not findings & DISPUTED:
                self._learn(serial, targets, weight)
        self._follow(changes)
        if mixed is None:
            return changes

        truth = np.zeros(model.classes)
        truth[targets] = 1
        truth, missing = truth[mixed.live], int(np.count_nonzero(~mixed.live[targets]))
        missing += not (len(targets) or self._multi_label)
        result.losses[0], right = judge(mixed.probabilities, truth, missing, self._multi_label, may_be_empty)
        own_hits = ENCODED | ENCODER_RIGHT * self.mixture.leader_is_right(mixed.inputs, truth)
        result.hits[0] = of_words.hits[0] & ~1 | right | own_hits
        drifted = any(isinstance(change, Verdict) for change in changes)
        if findings & (COMPLAINT | LOPSIDED):
            self.mixture.undo()
        elif mode == LEARNING and len(truth) and (self._multi_label or not missing) and not drifted:
            # A burst of labels for a new class would teach the mixture to favour whatever is small.
            discount = np.exp(-_HANDICAP_DISCOUNT * handicap)
            if weight := min(self._applied(serial, weight), _MOST_MIXTURE_WEIGHT):
                self.mixture.learn(mixed.inputs, truth, discount * weight)
        return changes

    def _follow(self, changes: list[Change]) -> list[Change]:
        for change in changes:
            match change:
                case Decayed(factor):
                    self.ensemble.scale(factor)
                case Released(serial, targets, weight) if serial in self._embeddings:
                    self._learn(serial, targets[targets != NO_CLASS], weight)
                case Verdict() if change.cycle:
                    classes = self._words.classes
                    self.ensemble.rearrange(np.argsort(change.moves(classes)), classes)
        return changes

    def _learn(self, serial: int, targets: Int32s, given: float) -> None:
        """The ensemble learns a label when the words do, and with the same weight."""
        if weight := self._applied(serial, given):
            self.ensemble.learn(serial, self._embeddings[serial], targets, weight)
            self._encoded_labels.record(serial, True)

    def _applied(self, serial: int, given: float) -> float:
        return min(applied_weight(self._words.screening.importance, serial, given), _MOST_WEIGHT)

    def _still_learned(self, targets: Int32s, serial: int, given: float, *, now: int) -> tuple[Int32s, float]:
        """Return the classes and the weight that the ridges still hold of an earlier label."""
        if not self._encoded_labels.holds(serial, now):
            return targets[:0], 0.0
        decay, columns, serials = self._words.decay, self._words.columns, np.array([serial])
        targets = decay.columns_now(targets[None], serials)[0]
        targets = targets[targets != NO_CLASS]
        targets = targets[(columns.since[targets] <= serial) & (columns.labels[targets] > 0)]
        held = len(targets) > 0 or self._multi_label
        return targets, held * float(decay.remaining(serials)[0]) * self._applied(serial, given)

    def _drop_embeddings(self) -> None:
        """Keep only those of the labels that are held back."""
        stores = self._words.screening.disputes.held, self._words.probation
        held = {serial for store in stores for serial in store.serials[: store.size].tolist()}
        self._embeddings = {serial: each for serial, each in self._embeddings.items() if serial in held}

    def _remove_column(self, column: int) -> None:
        classes = self._words.classes
        self.ensemble.rearrange(np.delete(np.arange(classes + 1), column), classes)

    def _margin(self, words: WordScores) -> float:
        return margin_of(words.probabilities[words.labelled], self._multi_label)

    def _encodes_unlabelled(self, words: WordScores, *, spend: bool) -> bool:
        if spend:
            return self.unlabelled_budget.admit(self._margin(words))
        busier = max(self.unlabelled_budget, self.labelled_budget, key=lambda each: each.offered)
        return busier.wants(self._margin(words))

    def _mix(self, words: WordScores, embedding: Doubles) -> Mixed:
        model, live = self._words, words.labelled | self._descriptions.described
        likeness = self._descriptions.scores(embedding, model.columns.labels[: model.classes])
        inputs = self.mixture.inputs_of(words, self.ensemble.scores(embedding), likeness)[:, live]
        leaning = model.columns.log_weights[: model.classes] - model.params.balance * words.priors
        scores = self.mixture.terms(inputs).sum(axis=0) + leaning[live]
        return Mixed(live, inputs, scores, self.mixture.probabilities(scores) if live.any() else scores)

    def _serve(self, words: WordScores, embedding: Doubles | None, result: Scores) -> Mixed | None:
        result.familiar[0], result.may_be_empty[0] = words.familiar, self._words.totals[SAW_EMPTY] > 0
        result.probabilities[0] = -1
        served = result.probabilities[0, : self._words.classes]
        if embedding is None:
            served[:] = words.probabilities
            return None
        mixed = self._mix(words, embedding)
        served[mixed.live] = mixed.probabilities
        return mixed
