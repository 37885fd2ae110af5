"""Mixes the word model's scores with the encoder's, z = Σ_i θ[i] · inputs[i], for an encoded document.

θ takes an online Newton step on the log loss at each label. The inputs are correlated and differ in scale, so
gradient steps would need thousands of labels to find that the encoder is all that matters, or is of no use.
"""

import numpy as np

from stream_cls.batch import Doubles, Snapshot
from stream_cls.models.selection import Undo, note_step, undo_steps

WORDS, PRIOR, CONSTANT, HEAD, BALANCED_HEAD, DESCRIPTION = range(6)
INPUTS = 6
OF_ENCODER = slice(HEAD, INPUTS)

_FIRST_THETA = (0.7, 0.0, 0.0, 2.0, 2.0, 20.0)
_FIRST_MULTI_LABEL_THETA = (1.0, 0.0, 0.0, 2.0, 0.0, 15.0)
_FIRST_CURVATURE = np.diag([30, 10, 10, 0.1, 0.1, 0.1])  # One over the variance of the first θ.
_MEMORY = 300  # Labels. Both parts keep improving, at different rates, so old evidence must fade.


class Mixture:
    def __init__(self, multi_label: bool, stored: Snapshot | None = None) -> None:
        self._multi_label = multi_label
        first = _FIRST_MULTI_LABEL_THETA if multi_label else _FIRST_THETA
        parts = (stored["theta"], stored["curvature"]) if stored else (first, _FIRST_CURVATURE)
        self._learned: Doubles = np.vstack(parts)
        self.theta, self._curvature = self._learned[0], self._learned[1:]
        self._undo = Undo.opened(self._learned, stored and stored.get("undo"))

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
