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
from stream_cls.features.featuriser import OneDocument
from stream_cls.models.arrays import Scores, Steps
from stream_cls.models.head import Change
from stream_cls.quality.window import ScoredLabels
from stream_cls.settings import Settings, changed
from stream_cls.settings.loading import flatten
from stream_cls.settings.stored import describe, setting_of

log = logging.getLogger(__name__)

# The settings that the kernels themselves apply. Under any other, even a new one, the shortcut is not taken.
_HONOURED = {
    "features": "fold_case fold_accents max_tokens word_ngrams boundary_marks bigram_scale trigram_scale "
    "prefix_letters prefix_scale title_scale html fold_marks fold_look_alikes",
    "weighting": "term idf_power specificity normalise min_df max_df",
    "model": "kind memory_mib max_classes allowed_labels class_weights balance min_known_share "
    "half_life_labels",
    "naive_bayes": "variant counts alpha",
    "logistic": "loss margin optimiser rate schedule schedule_steps rarity_power bias_rate l2 l1 "
    "min_gradient",
    "drift": "forget threshold detector",
    "prediction": "top",
    "quality": "window",
}
_HONOURED_KEYS = {f"{section}.{name}" for section, names in _HONOURED.items() for name in names.split()}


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
        self._fold: Callable[[], list[Change] | None] | None = None

    @staticmethod
    def serves(learner: Learner) -> bool:
        """Whether only settings that it honours differ from the defaults. It keeps no lexicon."""
        usual = flatten(describe(changed(Settings(), {"model.lexicon_words": 0})))
        own = flatten(describe(learner.settings))
        differing = (key for key, value in own.items() if value != usual.get(key))
        return not learner.removed.serials and all(setting_of(key) in _HONOURED_KEYS for key in differing)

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

    def _bind(self) -> Callable[[], list[Change] | None]:
        learner, steps, zero = self._learner, self._steps, self._steps.previous_serials
        scores = Scores.blank(1, len(learner.classes))
        self._probabilities: Floats = scores.probabilities[0]
        self._findings: Bytes = scores.findings
        self._found: Any = _view(scores.findings)
        scored = ScoredLabels(
            steps.actions, self._serials, zero, self._truths, zero, scores.losses, scores.hits
        )
        self._record = learner.scorecard.recent.bind(scored, self._answers)
        self._fold = learner.served_by.model.bind(self._document.features, steps, self._serials, scores)
        return self._fold


def _view(array: NDArray[Any]) -> Any:
    """A memoryview takes or gives one number sooner than its array does."""
    return array.reshape(-1).data
