"""`Classifier`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from river import base

from stream_cls.batch import LEARN, UNLEARN, Documents, Snapshot, Strings
from stream_cls.classifier.arguments import Arguments, Parts, checked_weight, rows_of
from stream_cls.classifier.history import History, Lesson
from stream_cls.decide.decisions import Decisions
from stream_cls.engine import Learner, direct_operations
from stream_cls.labels import class_id, unpack_labels
from stream_cls.settings import Settings, changed
from stream_cls.state.checkpoint import read_checkpoint, write_checkpoint
from stream_cls.state.models import read_state

Document = str | Mapping[Any, Any]


class Classifier(base.MiniBatchClassifier):
    """The worker's model as a river classifier of raw text.

    A document is a string, or a dictionary with the text under `on` and perhaps a "title". `settings` are
    the worker's, as in `{"model.kind": "naive_bayes"}`. The last `remember` documents that were learned can
    be corrected or retracted. Use an instance from one thread at a time.

    >>> model = Classifier()
    >>> model.learn_one("please refund my invoice", "billing")
    >>> model.learn_one("the app crashes when I log in", "bug")
    >>> model.predict_one("where is my refund?")
    'billing'
    """

    def __init__(
        self, settings: Mapping[str, Any] | None = None, on: str = "text", remember: int = 100_000
    ) -> None:
        self.settings, self.on, self.remember = settings, on, remember
        self._open(None, None)

    @property
    def model_version(self) -> int:
        """How many labels were learned, corrected or retracted."""
        return self._learner.version

    def learn_one(self, x: Document, y: Any, w: float = 1.0) -> None:
        """Learn a label or, in multi-label mode, a list of them. `w` is its importance."""
        weight = checked_weight(w)
        self._learn([self._arguments.parts(x)], [self._arguments.label(y)], [weight])

    def predict_one(self, x: Document, **_: Any) -> Any:
        """Return the label, or None before anything is learned and on abstaining; multi-label, a list."""
        return self._answer(self._peek([x], 0), 0)

    def predict_proba_one(self, x: Document, **_: Any) -> dict[Any, float]:
        """Return the probability of every class, the likeliest first."""
        return self._probabilities(self._peek([x], len(self._learner.classes)), 0)

    def correct_one(self, x: Document, y: Any) -> None:
        """Replace the label that the document was last learned with."""
        self._take_back(self._arguments.parts(x), self._arguments.label(y))

    def retract_one(self, x: Document) -> None:
        """Take back the label that the document was last learned with."""
        self._take_back(self._arguments.parts(x), "")

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Do as `learn_one` does for each document in turn, much faster."""
        documents = [self._arguments.parts(x) for x in rows_of(X)]
        labels = [self._arguments.label(each) for each in rows_of(y)]
        weights = [1.0] * len(labels) if w is None else [checked_weight(each) for each in rows_of(w)]
        if not len(documents) == len(labels) == len(weights):
            raise ValueError(
                f"got {len(documents)} documents, {len(labels)} labels and {len(weights)} weights"
            )
        self._learn(documents, labels, weights)

    def predict_many(self, X: Any) -> Any:
        """Return a list of answers, or a series if given pandas data."""
        decisions = self._peek(rows_of(X), 0)
        return _like(X, "Series", [self._answer(decisions, i) for i in range(len(decisions.actions))])

    def predict_proba_many(self, X: Any) -> Any:
        """Return a list of dictionaries, or a frame with a column a class if given pandas data."""
        decisions = self._peek(rows_of(X), len(self._learner.classes))
        return _like(
            X, "DataFrame", [self._probabilities(decisions, i) for i in range(len(decisions.actions))]
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything to one file, atomically."""
        write_checkpoint(Path(path), self.__getstate__())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `save` wrote, or the model in a worker's state directory."""
        model = cls.__new__(cls)
        model.__setstate__(read_state(Path(path)) if Path(path).is_dir() else read_checkpoint(Path(path)))
        return model

    def __getstate__(self) -> Snapshot:
        own = {
            "on": self.on,
            "remember": self.remember,
            **self._arguments.snapshot(),
            **self._history.snapshot(),
        }
        return {"engine": {"learner": self._learner.snapshot()}, "classifier": own}

    def __setstate__(self, state: Snapshot) -> None:
        learner, own = state["engine"]["learner"], state.get("classifier")
        self.settings = learner["settings"]
        self.on, self.remember = (own["on"], own["remember"]) if own else ("text", 100_000)
        self._open(learner, own)

    @property
    def _multiclass(self) -> bool:
        return True

    def _open(self, learner: Snapshot | None, own: Snapshot | None) -> None:
        settings = changed(Settings(), self.settings or {})
        self._learner = Learner(settings, learner)
        self._arguments, self._history = Arguments(settings, self.on, own), History(self.remember, own)

    def _documents(self, documents: Sequence[Parts]) -> Documents:
        return Documents.of(*zip(*documents, strict=True)) if documents else Documents.of([], [])

    def _peek(self, xs: Sequence[Document], top: int) -> Decisions:
        return self._learner.peek(self._documents([self._arguments.parts(x) for x in xs]), top=top)

    def _answer(self, decisions: Decisions, i: int) -> Any:
        labels = [self._arguments.value_of(name) for name in decisions.labels(i)]
        return labels if self._learner.settings.model.multi_label else next(iter(labels), None)

    def _probabilities(self, decisions: Decisions, i: int) -> dict[Any, float]:
        return {self._arguments.value_of(name): p for name, p in decisions.probabilities(i).items()}

    def _learn(self, documents: list[Parts], labels: list[str], weights: list[float]) -> None:
        self._check_room(labels)
        operations = direct_operations(self._learner, self._documents(documents), Strings.of(labels), weights)
        self._learner.apply(operations)
        lessons = map(Lesson, labels, weights, operations.serials.tolist())
        for parts, lesson in zip(documents, lessons, strict=True):
            self._history.add(parts, lesson)

    def _take_back(self, parts: Parts, label: str) -> None:
        earlier = self._history.last(parts)
        if label and self._ids(label) == self._ids(earlier.label):
            return
        self._check_room([label] if label else [])
        operations = direct_operations(
            self._learner, self._documents([parts]), Strings.of([label]), [earlier.weight]
        )
        operations.actions[0] = UNLEARN | LEARN if label else UNLEARN
        operations.previous_labels, operations.previous_serials = (
            Strings.of([earlier.label]),
            np.array([earlier.serial]),
        )
        operations.serials[0], operations.served[0] = self._learner.serial + 1, -1
        self._learner.apply(operations)
        if label:
            self._history.add(parts, Lesson(label, earlier.weight, self._learner.serial))
        else:
            self._history.remove(parts)

    def _ids(self, label: str) -> set[int]:
        names = unpack_labels(label, multi_label=self._learner.settings.model.multi_label)
        return set(map(self._learner.classes.id_of, names))

    def _check_room(self, labels: list[str]) -> None:
        model, classes = self._learner.settings.model, self._learner.classes
        names = (
            name for label in set(labels) for name in unpack_labels(label, multi_label=model.multi_label)
        )
        new = {class_id(name) for name in names if classes.column(name) < 0}
        if new and len(classes) + len(new) > model.max_classes:
            raise ValueError(f"that would make more classes than model.max_classes ({model.max_classes})")


def _like(given: Any, kind: str, results: list[Any]) -> Any:
    if not hasattr(given, "iloc"):
        return results
    import pandas

    return getattr(pandas, kind)(results, index=given.index)
