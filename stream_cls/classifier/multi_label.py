"""`MultiLabelClassifier`."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from river import base

from stream_cls.classifier.estimator import Classifier, Document
from stream_cls.classifier.frames import frame_like


class MultiLabelClassifier(Classifier, base.MultiLabelClassifier):
    """A `Classifier` in multi-label mode that answers in the form of river's multi-output metrics.

    >>> model = MultiLabelClassifier()
    >>> model.learn_one("refund me at once", {"billing": True, "bug": False})
    >>> model.predict_one("a refund") == {"billing": True, "bug": False}
    True
    """

    _IMPLIED: Mapping[str, Any] = {"model.multi_label": True}

    def predict_one(self, x: Document, **_: Any) -> Any:
        """Say of each label whether it applies. One that was never named is False too, if it is looked up."""
        return defaultdict(bool, self._verdicts(super().predict_one(x)))

    def predict_proba_one(self, x: Document, **_: Any) -> dict[Any, Any]:
        """Return for each label the probabilities of False and of True."""
        chances = dict.fromkeys(self._arguments.denied, 0.0) | super().predict_proba_one(x)
        return {label: {False: 1 - p, True: p} for label, p in chances.items()}

    def predict_many(self, X: Any) -> Any:
        """Return a list of dictionaries or, if given a frame or a series, a frame with a column a label."""
        return frame_like(X, [self._verdicts(each) for each in self._answers(self._documents(X))])

    def _verdicts(self, chosen: list[Any]) -> dict[Any, bool]:
        labels = [*self._arguments.denied, *map(self._arguments.value_of, self._classes.names)]
        return dict.fromkeys(labels, False) | dict.fromkeys(chosen, True)
