"""Mixes the word model's scores with the encoder's, z = Σ_i θ[i] · inputs[i], for an encoded document.

θ takes an online Newton step on the log loss at each label. The inputs are correlated and differ in scale, so
gradient steps would need thousands of labels to find that the encoder is all that matters, or is of no use.
"""

import numpy as np

from stream_cls.batch import LEAST_PROBABILITY, Doubles, Flags, Snapshot
from stream_cls.encoder.ensemble import EncoderScores
from stream_cls.models.model import WordScores
from stream_cls.models.selection import EarlierValues, note_step, undo_steps

# A linear head has only the first six inputs, and a network may have no inner layers to give the last two.
WORDS, PRIOR, CONSTANT, HEAD, BALANCED_HEAD, DESCRIPTION, NEIGHBOURS, CENTROID, LOWER, UPPER = range(10)
OF_ENCODER = slice(HEAD, None)
_LINEAR_INPUTS = 6

_FIRST_THETA = (0.2, 0.0, 0.0, 0.0, 1.0, 20.0, 1.5, 1.5, 0.4, 0.8)
_FIRST_MULTI_LABEL_THETA = (1.0, 0.0, 0.0, 1.0, 0.0, 15.0, 1.0, 0.0, 0.25, 0.25)
_FIRST_CURVATURE = (15, 30, 0.05, 0.5, 0.5, 0.1, 0.5, 0.5, 0.5, 0.5)  # One over the variance of the first θ.
_FIRST_MULTI_LABEL_CURVATURE = (30, 10, 10, 0.1, 0.1, 0.1, 0.5, 0.5, 0.5, 0.5)
_LINEAR_CURVATURE = (30, 10, 10, 0.1, 0.1, 0.1)
_MEMORY = 300  # Labels. Both parts keep improving, at different rates, so old evidence must fade.
_UNTAUGHT = -3.0  # The log odds, one class against the rest, of a class that has only a description.


def trusted(words: WordScores, multi_label: bool) -> Flags:
    """A text that is nearly all unknown to the words counts for no class."""
    return words.labelled & (words.familiar | (multi_label & (words.scores <= 0)))


def centred(scores: Doubles, among: Flags) -> Doubles:
    """Take off the mean of some classes, which a softmax ignores, and put the other classes at that mean."""
    return np.where(among, scores - scores[..., among].sum(axis=-1, keepdims=True) / max(among.sum(), 1), 0)


class Mixture:
    def __init__(self, multi_label: bool, inner_parts: int, stored: Snapshot | None, *, linear: bool) -> None:
        self._multi_label, self._linear = multi_label, linear
        inputs = _LINEAR_INPUTS if linear else LOWER + inner_parts
        self._first_theta = np.array((_FIRST_MULTI_LABEL_THETA if multi_label else _FIRST_THETA)[:inputs])
        curvature = _FIRST_MULTI_LABEL_CURVATURE if multi_label else _FIRST_CURVATURE
        self._first_curvature = np.diag(_LINEAR_CURVATURE if linear else curvature[:inputs])
        parts = (
            (stored["theta"], stored["curvature"]) if stored else (self._first_theta, self._first_curvature)
        )
        self._learned: Doubles = np.vstack(parts)
        self.theta, self._curvature = self._learned[0], self._learned[1:]
        self._undo = EarlierValues.opened(self._learned, stored and stored.get("undo"))

    def inputs_of(self, words: WordScores, own: EncoderScores, likeness: Doubles) -> Doubles:
        """Return an (inputs, classes) matrix.

        Least squares holds down a small class's scores, so they come a second time, over √(relative size).
        """
        (head, *inner), labelled, multi_label = own.ridges, words.labelled, self._multi_label
        sizes = (own.weights + 1) / ((own.weights[labelled] + 1).mean() if labelled.any() else 1)
        further = [*own.nearness, *(each if multi_label else each / np.sqrt(sizes) for each in inner)]
        inputs = np.vstack([np.zeros((_LINEAR_INPUTS, len(head))), *further])
        inputs[WORDS] = np.where(trusted(words, multi_label), words.scores, 0)
        inputs[PRIOR], inputs[CONSTANT], inputs[DESCRIPTION] = words.priors, multi_label, likeness
        inputs[HEAD], inputs[BALANCED_HEAD] = head, head / np.sqrt(sizes)
        if multi_label:
            inputs[WORDS, ~labelled] = _UNTAUGHT
        else:
            learned = [HEAD, BALANCED_HEAD, *range(NEIGHBOURS, len(inputs))]
            inputs[[WORDS, *learned]] = centred(inputs[[WORDS, *learned]], labelled)
            if not self._linear:
                # To be as sure among more classes, a softmax needs a lead that grows with their log.
                inputs[learned] *= np.log(max(labelled.sum(), 2))
                # Or else each first label of a described class would count against all that was learned.
                inputs[CONSTANT] = ~labelled
        return inputs

    def terms(self, inputs: Doubles) -> Doubles:
        terms: Doubles = self.theta[:, None] * inputs
        return terms

    def probabilities(self, scores: Doubles) -> Doubles:
        if self._multi_label:
            each: Doubles = 1 / (1 + np.exp(-np.maximum(scores, -40)))
            return each
        odds: Doubles = np.exp(scores - scores.max())
        return odds / float(odds.sum())

    def learn(self, inputs: Doubles, truth: Doubles, weight: float) -> None:
        """θ -= C⁻¹·g, where C is a fading sum of (Hessian + g·gᵀ) / 2.

        The Hessian vanishes at a confident mistake; g·gᵀ keeps that step short.
        """
        p = self.probabilities(self.terms(inputs).sum(axis=0))
        slope = weight * (inputs * (p - truth)).sum(axis=1)
        spread = inputs if self._multi_label else inputs - (inputs * p).sum(axis=1, keepdims=True)
        hessian = weight * (spread[:, None] * spread * (p * (1 - p) if self._multi_label else p)).sum(axis=2)
        self._curvature += (self._first_curvature - self._curvature) / _MEMORY
        self._curvature += (hessian + np.outer(slope, slope)) / 2
        self.theta -= np.linalg.solve(self._curvature, slope)
        if not inputs[CONSTANT].any():  # Every class has labels, so one that is described later starts even.
            self.theta[CONSTANT] = 0
        note_step(self._undo, self._learned)

    def leader_is_right(self, inputs: Doubles, truth: Doubles) -> bool:
        """Is the class that the encoder alone puts first a true one? The learned θ leans on the words."""
        alone = (self._first_theta[:, None] * inputs)[OF_ENCODER].sum(axis=0)
        return len(truth) > 0 and bool(truth[alone.argmax()])

    def undo(self) -> None:
        """Take back the last steps, since their labels have turned out not to be typical."""
        undo_steps(self._undo, self._learned)

    def snapshot(self) -> Snapshot:
        return {"theta": self.theta, "curvature": self._curvature, "undo": self._undo._asdict()}


def judge(
    p: Doubles, truth: Doubles, missing: int, multi_label: bool, may_be_empty: bool
) -> tuple[float, bool]:
    """Return the log loss and whether the answer was right, as the word model defines those.

    `truth` is 1 for a true class, and `missing` true classes were not in play.
    """
    said = p >= 0.5 if multi_label else np.zeros(len(p), np.bool_)
    if len(p) and not (multi_label and may_be_empty):
        said[p.argmax()] = True
    given = np.where(truth, p, 1 - p) if multi_label else p[truth > 0]
    loss = -np.log(np.maximum(given, LEAST_PROBABILITY)).sum() - missing * np.log(LEAST_PROBABILITY)
    return float(loss), not missing and bool((said == truth).all())
