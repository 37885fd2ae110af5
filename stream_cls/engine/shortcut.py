"""Takes one document through the learner's own kernels, without the arrays that a batch has to make.

It leaves the learner exactly as `Learner.apply` would. Whatever is rare it declines, having changed nothing.
"""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cls.batch import LEARN, NO_CLASS, PREDICT, Answers, Bytes, Floats
from stream_cls.engine.learner import Learner
from stream_cls.features.one_document import OneDocument
from stream_cls.models.arrays import Scores, Steps
from stream_cls.models.drift import Verdict
from stream_cls.quality.window import Verdicts

log = logging.getLogger(__name__)


class Shortcut:
    def __init__(self, learner: Learner) -> None:
        self._learner, self._document = learner, OneDocument(learner.settings.features)
        actions, weights = np.zeros(1, np.uint8), np.ones(1, np.float32)
        columns, (self._serials, zero) = np.zeros((1, 1), np.int32), np.zeros((2, 1), np.int64)
        self._steps = Steps(actions, columns, weights, columns, weights, zero, np.full(1, -1))
        self._truths, self._answers = np.zeros((1, 1), np.int64), Answers.blank(1, 1)
        self._action, self._target, self._weight = _view(actions), _view(columns), _view(weights)
        self._serial, self._truth = _view(self._serials), _view(self._truths)
        self._said, self._confidence = _view(self._answers.classes), _view(self._answers.confidences)
        self._blank = _view(self._document.features.blank)
        self._fold: Callable[[], list[Verdict] | None] | None = None

    @staticmethod
    def serves(learner: Learner) -> bool:
        """Whether one model answers with its likeliest class, and nothing else has a say or keeps a note."""
        settings, served = learner.settings, learner.served_by
        model, abstain = settings.model, settings.abstain
        return not (
            len(learner.candidates) > 1
            or served.bit
            or served.encoded
            or served.featuriser.has_steps
            or served.model.recipe.batch_size > 1
            or model.multi_label
            or model.frozen
            or model.lexicon_words
            or settings.prediction.thresholds
            or settings.review.share
            or abstain.min_confidence
            or abstain.target_precision
        )

    def predict(self, parts: tuple[str, ...]) -> Floats | None:
        """Return the probability of each column until the next call, or -1 where no class has labels."""
        if not self._document.load(parts):
            return None
        self._action[0] = PREDICT
        return None if (self._fold or self._bind())() is None else self._probabilities

    def learn(self, parts: tuple[str, ...], label: str, weight: float) -> bool:
        learner, column = self._learner, self._learner.classes.column(label)
        if column == NO_CLASS or not self._document.load(parts) or self._blank[0]:
            return False
        self._action[0], self._target[0], self._weight[0] = PREDICT | LEARN, column, weight
        self._serial[0] = learner.serial + 1
        if (changes := (self._fold or self._bind())()) is None:
            return False
        learner.serial += 1
        learner.version += 1
        if changes or self._found[0] or len(learner.classes) == 1:
            for warning in learner.take_note(self._findings, self._serials, changes, lambda _: [label]):
                log.warning("%s", warning)
        ids, best = learner.classes.ids, self._probabilities.argmax()
        confidence, self._truth[0] = self._probabilities.item(best), ids.item(column)
        self._said[0], self._confidence[0] = (ids.item(best), confidence) if confidence >= 0 else (0, 0.0)
        self._record()
        return True

    def unbind(self) -> None:
        """Call this before the learner is changed in any other way, which may replace its arrays."""
        self._fold = None

    def _bind(self) -> Callable[[], list[Verdict] | None]:
        learner, steps, zero = self._learner, self._steps, self._steps.previous_serials
        scores = Scores.blank(1, len(learner.classes))
        self._probabilities: Floats = scores.probabilities[0]
        self._findings: Bytes = scores.findings
        self._found: Any = _view(scores.findings)
        verdicts = Verdicts(
            steps.actions, self._serials, zero, self._truths, zero, scores.losses, scores.hits
        )
        self._record = learner.scorecard.recent.bind(verdicts, self._answers)
        self._fold = learner.served_by.model.bind(self._document.features, steps, self._serials, scores)
        return self._fold


def _view(array: NDArray[Any]) -> Any:
    """A memoryview takes or gives one number sooner than its array does."""
    return array.reshape(-1).data
