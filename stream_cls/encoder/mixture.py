"""Mixes the word model's scores with the encoder's, z = Σ_i θ[i] · inputs[i], for an encoded document.

θ takes an online Newton step on the log loss at each label. The inputs are correlated and differ in scale, so
gradient steps would need thousands of labels to find that the encoder is all that matters, or is of no use.
"""

import numpy as np

from stream_cls.batch import LEAST_PROBABILITY, Doubles, Flags, Snapshot
from stream_cls.models.model import WordScores
from stream_cls.models.selection import EarlierValues, note_step, undo_steps

WORDS, PRIOR, CONSTANT, HEAD, BALANCED_HEAD, DESCRIPTION = range(6)
INPUTS = 6
OF_ENCODER = slice(HEAD, INPUTS)

_FIRST_THETA = (0.7, 0.0, 0.0, 2.0, 2.0, 20.0)
_FIRST_MULTI_LABEL_THETA = (1.0, 0.0, 0.0, 2.0, 0.0, 15.0)
_FIRST_CURVATURE = np.diag([30, 10, 10, 0.1, 0.1, 0.1])  # One over the variance of the first θ.
_MEMORY = 300  # Labels. Both parts keep improving, at different rates, so old evidence must fade.
_UNTAUGHT = -3.0  # The log odds, one class against the rest, of a class that has only a description.


def trusted(words: WordScores, multi_label: bool) -> Flags:
    """A text that is nearly all unknown to the words counts for no class."""
    return words.labelled & (words.familiar | (multi_label & (words.scores <= 0)))


def centred(scores: Doubles, among: Flags) -> Doubles:
    """Take off the mean of some classes, which a softmax ignores, and put the other classes at that mean."""
    return np.where(among, scores - scores[..., among].sum(axis=-1, keepdims=True) / max(among.sum(), 1), 0)


def inputs_of(
    words: WordScores, head: Doubles, head_weights: Doubles, likeness: Doubles, multi_label: bool
) -> Doubles:
    """Return an (INPUTS, classes) matrix.

    Least squares holds down the scores of a small class, so they come a second time, over √(relative size).
    """
    inputs, labelled = np.zeros((INPUTS, len(head))), words.labelled
    sizes = (head_weights + 1) / ((head_weights[labelled] + 1).mean() if labelled.any() else 1)
    inputs[WORDS] = np.where(trusted(words, multi_label), words.scores, 0)
    inputs[PRIOR], inputs[CONSTANT], inputs[DESCRIPTION] = words.priors, multi_label, likeness
    inputs[HEAD], inputs[BALANCED_HEAD] = head, head / np.sqrt(sizes)
    if multi_label:
        inputs[WORDS, ~labelled] = _UNTAUGHT
    else:
        inputs[[WORDS, HEAD, BALANCED_HEAD]] = centred(inputs[[WORDS, HEAD, BALANCED_HEAD]], labelled)
    return inputs


class Mixture:
    def __init__(self, multi_label: bool, stored: Snapshot | None = None) -> None:
        self._multi_label = multi_label
        first = _FIRST_MULTI_LABEL_THETA if multi_label else _FIRST_THETA
        parts = (stored["theta"], stored["curvature"]) if stored else (first, _FIRST_CURVATURE)
        self._learned: Doubles = np.vstack(parts)
        self.theta, self._curvature = self._learned[0], self._learned[1:]
        self._undo = EarlierValues.opened(self._learned, stored and stored.get("undo"))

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
        self._curvature += (_FIRST_CURVATURE - self._curvature) / _MEMORY
        self._curvature += (hessian + np.outer(slope, slope)) / 2
        self.theta -= np.linalg.solve(self._curvature, slope)
        note_step(self._undo, self._learned)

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


def leader_is_right(inputs: Doubles, truth: Doubles) -> bool:
    """Is the class that the encoder alone puts first a true one?"""
    return len(truth) > 0 and bool(truth[(inputs[HEAD] + inputs[DESCRIPTION]).argmax()])
