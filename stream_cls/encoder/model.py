"""The word model with an encoder beside it. A document costs milliseconds here, so Python does the fold."""

from typing import NamedTuple

import numpy as np

from stream_cls.batch import (
    LEARN,
    NO_CLASS,
    PREDICT,
    UNLEARN,
    Documents,
    Doubles,
    Features,
    Flags,
    Int32s,
    Ints,
    Snapshot,
)
from stream_cls.encoder.cascade import EncodedLabels, Gate, margin_of
from stream_cls.encoder.descriptions import Descriptions
from stream_cls.encoder.embedder import Embedder
from stream_cls.encoder.mixture import OF_ENCODER, WORDS, Mixture
from stream_cls.encoder.reading import WordReading, centred, inputs_of
from stream_cls.encoder.ridge import RidgeHead
from stream_cls.encoder.verdicts import judge, leader_is_right
from stream_cls.models.arrays import PRIORS, SAW_EMPTY, Scores, Steps
from stream_cls.models.attribution import attribute
from stream_cls.models.drift import Verdict
from stream_cls.models.fold import FROZEN, LEARNING, RELEASING
from stream_cls.models.guard import COMPLAINT, LOPSIDED
from stream_cls.models.importance import applied_weight
from stream_cls.models.model import Model
from stream_cls.settings import Settings

ENCODED, HEAD_RIGHT = 1, 2  # What became of a label.

_MOST_WEIGHT = 1e4  # Past this, rounding would spoil taking a label back.
_MOST_MIXTURE_WEIGHT = 10.0
_HANDICAP_DISCOUNT = 4.0
_ONLY_PREDICT = Steps(
    np.full(1, PREDICT, np.uint8),
    np.full((1, 1), NO_CLASS, np.int32),
    np.ones(1, np.float32),
    np.full((1, 1), NO_CLASS, np.int32),
    np.ones(1, np.float32),
    np.zeros(1, np.int64),
    np.zeros(1, np.int64),
)


class Mixed(NamedTuple):
    """The classes that have labels or a description are `live`; the rest of these hold those alone."""

    live: Flags
    inputs: Doubles
    scores: Doubles
    probabilities: Doubles


class EncodedModel(Model):
    """The word model learns just as it would alone, and answers alone for a document that is not encoded.

    Labelled and unlabelled documents have a gate each, so that what is learned depends on labels alone.
    """

    def __init__(self, settings: Settings, stored: Snapshot | None = None) -> None:
        own = stored["encoder"] if stored else {}
        self.embedder = Embedder(settings, own.get("identity"))
        super().__init__(settings, stored)
        self.head = RidgeHead(self.embedder.size, self.classes, own.get("head"))
        self.encoded_mixture = Mixture(self.recipe.multi_label, own.get("mixture"))
        self.labelled_gate = Gate(settings.encoder.budget, own.get("labelled_gate"))
        self.unlabelled_gate = Gate(settings.encoder.budget, own.get("unlabelled_gate"))
        self._encoded_labels = EncodedLabels(own.get("encoded_labels"))
        # By serial, for the label at hand and those that are held back.
        self._embeddings: dict[int, Doubles] = {
            int(serial): each.copy()
            for serial, each in zip(own.get("embedded", ()), own.get("embeddings", ()), strict=True)
        }
        self.describe({})

    def describe(self, by_column: dict[int, str]) -> None:
        self._descriptions = Descriptions(self.embedder, by_column, self.classes)

    def fold_documents(
        self, documents: Documents, features: Features, steps: Steps, serials: Ints, mode: int, peeking: bool
    ) -> tuple[Scores, list[Verdict], Ints]:
        """As `fold`. Also return, for each label, the bits ENCODED and HEAD_RIGHT."""
        size = len(steps.actions)
        scores, verdicts, fates = Scores.blank(size, self.classes), [], np.zeros(size, np.int64)
        for i in np.flatnonzero(steps.actions).tolist():
            one = slice(i, i + 1)
            document, own, step = (
                documents.take(one),
                _one_of(features, i),
                Steps._make(a[one] for a in steps),
            )
            result = Scores._make(each[one] for each in scores)
            if step.actions[0] & (LEARN | UNLEARN):
                fates[i], changes = self._fold_labelled(document, own, step, serials[one], mode, result)
                verdicts += changes
            else:
                words = self._read_words(own)
                chosen = not own.blank[0] and self._admit_unlabelled(words, peeking)
                self._serve(words, self.embedder.document(document, 0) if chosen else None, result)
        return scores, verdicts, fates

    def attribute(self, document: Documents, features: Features) -> tuple[Ints, Doubles, Doubles] | None:
        """Return the classes in play, their biases, and a row of contributions for each feature and then one
        for the encoder. Return None if a peek at the document would not encode it.
        """
        words, multi_label = self._read_words(features), self.recipe.multi_label
        if features.blank[0] or not self._admit_unlabelled(words, peeking=True):
            return None
        mixed = self._mix(words, self.embedder.document(document, 0))
        of_words = attribute(self, features, np.arange(self.classes), doubting=False)[1]
        of_words = np.where(words.trust(multi_label), of_words * self.encoded_mixture.theta[WORDS], 0)
        of_words = of_words if multi_label else centred(of_words, words.labelled)
        of_encoder = self.encoded_mixture.terms(mixed.inputs)[OF_ENCODER].sum(axis=0)
        contributions = np.vstack([of_words[:, mixed.live], of_encoder])
        return np.flatnonzero(mixed.live), mixed.scores - contributions.sum(axis=0), contributions

    def forget_class(self, column: int) -> None:
        super().forget_class(column)
        self.head.forget(column, with_documents=not self.recipe.multi_label)

    def merge_class(self, column: int, into: int) -> None:
        super().merge_class(column, into)
        self.head.merge(column, into)

    def _admit(self, features: Features, step: Steps) -> None:
        serial = int(step.previous_serials[0])
        previous, weight = self._to_take_back(step, serial, RELEASING)
        if weight:
            self.head.learn(self._embeddings[serial], previous, -weight)
        super()._admit(features, step)

    def snapshot(self) -> Snapshot:
        own = {
            "identity": self.embedder.identity,
            "head": self.head.snapshot(),
            "mixture": self.encoded_mixture.snapshot(),
            "labelled_gate": self.labelled_gate.snapshot(),
            "unlabelled_gate": self.unlabelled_gate.snapshot(),
            "encoded_labels": self._encoded_labels.bits,
            "embedded": np.array(list(self._embeddings), np.int64),
            "embeddings": np.array(list(self._embeddings.values())),
        }
        return super().snapshot() | {"encoder": own}

    def _scale_counts(self, factor: float, serial: int) -> None:
        super()._scale_counts(factor, serial)
        self.head.scale(factor)

    def _rearrange_columns(self, kept: Ints, classes: int) -> None:
        super()._rearrange_columns(kept, classes)
        self.head.rearrange(kept, classes)
        self.describe({})

    def _swap_classes(self, moved: Ints, serial: int) -> None:
        super()._swap_classes(moved, serial)
        self.head.rearrange(np.argsort(moved), self.classes)

    def _fold_labelled(
        self, document: Documents, features: Features, step: Steps, serial: Ints, mode: int, result: Scores
    ) -> tuple[int, list[Verdict]]:
        actions, words = int(step.actions[0]), self._read_words(features)
        previous, weight_back = self._to_take_back(step, int(serial[0]), mode)
        embedding = None
        if (actions & LEARN or weight_back) and self.labelled_gate.admit(
            self._margin(words), already_encoded=weight_back > 0
        ):
            embedding = self.embedder.document(document, 0)
        mixed = self._serve(words, embedding, result)
        self._encoded_labels.record(int(serial[0]), False)
        self._drop_embeddings()

        if actions & UNLEARN:
            if embedding is not None and weight_back:
                self.head.learn(embedding, previous, -weight_back)
            self.fold(features, step._replace(actions=step.actions & np.uint8(UNLEARN)), serial, mode)
            if not actions & LEARN:
                return 0, []
            step = step._replace(actions=step.actions & ~np.uint8(UNLEARN))
            mixed = None if embedding is None else self._mix(self._read_words(features), embedding)

        targets = step.targets[0][step.targets[0] != NO_CLASS]
        may_be_empty, handicap = self.totals[SAW_EMPTY] > 0, float(self.columns.handicaps[targets].sum())
        if embedding is not None and mode == LEARNING:
            self._embeddings[int(serial[0])] = embedding
        of_words, changes = self.fold(features, step, serial, mode)
        result.losses[0], result.hits[0], result.findings[0] = (
            of_words.losses[0],
            of_words.hits[0],
            of_words.findings[0],
        )
        if mixed is None:
            return 0, changes

        multi_label, truth = self.recipe.multi_label, np.zeros(self.classes)
        truth[targets] = 1
        truth, missing = truth[mixed.live], int(np.count_nonzero(~mixed.live[targets]))
        missing += not (len(targets) or multi_label)
        result.losses[0], right = judge(mixed.probabilities, truth, missing, multi_label, may_be_empty)
        result.hits[0] = of_words.hits[0] & ~1 | right
        if result.findings[0] & (COMPLAINT | LOPSIDED):
            self.encoded_mixture.undo()
        elif mode == LEARNING and len(truth) and (multi_label or not missing) and not changes:
            # A burst of labels for a new class would teach the mixture to favour whatever is small.
            say = np.exp(-_HANDICAP_DISCOUNT * handicap)
            if weight := min(self._applied(int(serial[0]), float(step.weights[0])), _MOST_MIXTURE_WEIGHT):
                self.encoded_mixture.learn(mixed.inputs, truth, say * weight)
        return ENCODED | HEAD_RIGHT * leader_is_right(mixed.inputs, truth), changes

    def _folded(self, steps: Steps, serials: Ints, part: slice, mode: int) -> None:
        """The head learns a label when the words do, and with the same weight."""
        if mode not in (LEARNING, RELEASING):
            return
        for i in range(part.start, part.stop):
            serial, targets = int(serials[i]), steps.targets[i]
            encoded = steps.actions[i] & LEARN and serial in self._embeddings
            if encoded and (weight := self._applied(serial, float(steps.weights[i]))):
                self.head.learn(self._embeddings[serial], targets[targets != NO_CLASS], weight)
                self._encoded_labels.record(serial, True)

    def _drop_embeddings(self) -> None:
        """Keep only those of the labels that are held back."""
        stores = self.guard.disputes.held, self.probation
        held = {serial for store in stores for serial in store.serials[: store.size].tolist()}
        self._embeddings = {serial: each for serial, each in self._embeddings.items() if serial in held}

    def _applied(self, serial: int, given: float) -> float:
        return min(applied_weight(self.guard.importance, serial, given), _MOST_WEIGHT)

    def _to_take_back(self, step: Steps, now: int, mode: int) -> tuple[Int32s, float]:
        """Return the classes and the weight that the head still holds of the step's previous label."""
        targets = self.ledger.columns_now(step.previous_targets, step.previous_serials)[0]
        serial = int(step.previous_serials[0])
        if mode == FROZEN or not step.actions[0] & UNLEARN or not self._encoded_labels.holds(serial, now):
            return targets[:0], 0.0
        targets = targets[targets != NO_CLASS]
        targets = targets[(self.columns.since[targets] <= serial) & (self.columns.labels[targets] > 0)]
        share = float(self.ledger.remaining(step.previous_serials)[0])
        held = len(targets) > 0 or self.recipe.multi_label
        return targets, held * share * self._applied(serial, float(step.previous_weights[0]))

    def _read_words(self, features: Features) -> WordReading:
        scores, _ = self.fold(features, _ONLY_PREDICT, _ONLY_PREDICT.previous_serials, FROZEN)
        classes = slice(self.classes)
        blended = self._work.blended[classes] - self.columns.handicaps[classes]
        probabilities, priors = scores.probabilities[0, classes], self._work.inputs[PRIORS, classes]
        return WordReading(
            probabilities, blended.astype(float), priors.astype(float), probabilities >= 0, scores.familiar[0]
        )

    def _margin(self, words: WordReading) -> float:
        return margin_of(words.probabilities[words.labelled], self.recipe.multi_label)

    def _admit_unlabelled(self, words: WordReading, peeking: bool) -> bool:
        if not peeking:
            return self.unlabelled_gate.admit(self._margin(words))
        gate = max(self.unlabelled_gate, self.labelled_gate, key=lambda gate: gate.offered)
        return gate.wants(self._margin(words))

    def _mix(self, words: WordReading, embedding: Doubles) -> Mixed:
        classes, live = slice(self.classes), words.labelled | self._descriptions.described
        likeness = self._descriptions.scores(embedding, self.columns.labels[classes])
        head = self.head.scores(embedding)
        inputs = inputs_of(words, head, self.head.weights, likeness, self.recipe.multi_label)[:, live]
        leaning = self.columns.log_weights[classes] - self.recipe.balance * words.priors
        scores = self.encoded_mixture.terms(inputs).sum(axis=0) + leaning[live]
        return Mixed(
            live, inputs, scores, self.encoded_mixture.probabilities(scores) if live.any() else scores
        )

    def _serve(self, words: WordReading, embedding: Doubles | None, result: Scores) -> Mixed | None:
        result.familiar[0], result.may_be_empty[0] = words.familiar, self.totals[SAW_EMPTY] > 0
        result.probabilities[0] = -1
        served = result.probabilities[0, : self.classes]
        if embedding is None:
            served[:] = words.probabilities
            return None
        mixed = self._mix(words, embedding)
        served[mixed.live] = mixed.probabilities
        return mixed


def _one_of(features: Features, i: int) -> Features:
    own, one = slice(features.offsets[i], features.offsets[i + 1]), slice(i, i + 1)
    return Features(
        features.offsets[i : i + 2] - own.start,
        features.keys[own],
        features.counts[own],
        features.scales[own],
        features.blank[one],
        features.forced[one],
    )
