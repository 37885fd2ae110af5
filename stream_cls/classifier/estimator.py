"""`Classifier`."""

import copy
import math
import os
from collections.abc import Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any, Self

from river import base

from stream_cls.batch import Snapshot
from stream_cls.classifier.arguments import Arguments, Parts, checked_weight, refuse_unused
from stream_cls.classifier.backlog import Backlog, pack
from stream_cls.classifier.frames import frame_like, rows_of, series_like
from stream_cls.classifier.recent_labels import RecentLabels, document_hash
from stream_cls.engine import Learner
from stream_cls.engine.operations import correction
from stream_cls.labels import unpack_labels
from stream_cls.settings import Settings, changed
from stream_cls.settings.stored import describe, settings_from
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.state.checkpoint_file import read_checkpoint, write_checkpoint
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

    _IMPLIED: Mapping[str, Any] = {}  # Settings that the class itself stands for.

    def __init__(
        self, settings: Mapping[str, Any] | None = None, *, on: str = "text", remember: int = 100_000
    ) -> None:
        self.settings, self.on, self.remember = settings, on, remember
        refuse_unused(settings or {})
        self._open(None, None)

    @property
    def model_version(self) -> int:
        """How many labels were learned, corrected or retracted."""
        return self._backlog.caught_up().version

    def learn_one(self, x: Document, y: Any, w: float = 1.0) -> None:
        """Learn a label or, in multi-label mode, a list or `{label: bool}`. `w` is its importance."""
        weight, parts, label = checked_weight(w), self._arguments.parts(x), self._arguments.label(y)
        if self._model_settings.multi_label or self._classes.column(label) < 0:
            self._learn([parts], [label], [weight])
        else:
            self._queue(document_hash(parts), parts, label, weight)

    def predict_one(self, x: Document, **_: Any) -> Any:
        """Return the label, or None before anything is learned and on abstaining; multi-label, a list."""
        if (by_column := self._backlog.predict_one(parts := self._arguments.parts(x))) is None:
            return self._answers([parts])[0]
        best = int(by_column.argmax())
        return self._arguments.value_of(self._classes.names[best]) if by_column.item(best) >= 0 else None

    def predict_proba_one(self, x: Document, **_: Any) -> dict[Any, float]:
        """Return the probability of every class, the likeliest first."""
        if (by_column := self._backlog.predict_one(parts := self._arguments.parts(x))) is None:
            return self._probabilities([parts])[0]
        ranking = sorted(
            zip(self._classes.names, by_column.tolist(), strict=False), key=itemgetter(1), reverse=True
        )
        return self._by_label([(name, p) for name, p in ranking if p >= 0])

    def correct_one(self, x: Document, y: Any) -> None:
        """Replace the label that the document was last learned with."""
        self._take_back(self._arguments.parts(x), self._arguments.label(y))

    def retract_one(self, x: Document) -> None:
        """Take back the label that the document was last learned with."""
        self._take_back(self._arguments.parts(x), "")

    def learn_many(self, X: Any, y: Any, w: Any = None) -> None:
        """Do as `learn_one` does for each document in turn, having checked them all."""
        documents = self._documents(X)
        labels = [self._arguments.label(each) for each in rows_of(y)]
        weights = [1.0] * len(labels) if w is None else [checked_weight(each) for each in rows_of(w)]
        if not len(documents) == len(labels) == len(weights):
            raise ValueError(
                f"got {len(documents)} documents, {len(labels)} labels and {len(weights)} weights"
            )
        self._learn(documents, labels, weights)

    def predict_many(self, X: Any) -> Any:
        """Return a list of answers, or a series if given a frame or a series."""
        return series_like(X, self._answers(self._documents(X)))

    def predict_proba_many(self, X: Any) -> Any:
        """Return a list of dictionaries, or a frame with a column a class if given a frame or a series."""
        return frame_like(X, self._probabilities(self._documents(X)))

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """Return a model with the same parameters and, with `include_attributes`, all that was learned."""
        clone = super().clone(new_params)
        if include_attributes:
            checkpoint = Checkpoint.of(copy.deepcopy(self.__getstate__()))
            clone._open(checkpoint.learner, checkpoint.classifier)
        return clone

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything to one file, atomically."""
        write_checkpoint(Path(path), self.__getstate__())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a file that `save` wrote, or the model in a worker's state directory."""
        model = cls.__new__(cls)
        path = Path(path)
        model.__setstate__(read_state(path).snapshot() if path.is_dir() else read_checkpoint(path))
        return model

    def __getstate__(self) -> Snapshot:
        own = {
            "on": self.on,
            "remember": self.remember,
            **self._arguments.snapshot(),
            **self._recent.snapshot(),
        }
        return Checkpoint(self._backlog.caught_up().snapshot(), classifier=own).snapshot()

    def __setstate__(self, state: Snapshot) -> None:
        checkpoint = Checkpoint.of(state)
        learner, own = checkpoint.learner, checkpoint.classifier
        self.settings = describe(settings_from(learner["settings"]))
        self.on, self.remember = (own["on"], own["remember"]) if own else ("text", 100_000)
        self._open(learner, own)

    @property
    def _multiclass(self) -> bool:
        return True

    def _more_tags(self) -> set[str]:
        return {base.tags.TEXT_INPUT}

    def _open(self, stored: Snapshot | None, own: Snapshot | None) -> None:
        # Only `inspect` reads the lexicon, and only from a state directory.
        settings = changed(
            changed(Settings(), self.settings or {}), {"model.lexicon_words": 0, **self._IMPLIED}
        )
        learner = Learner(settings, stored)
        self._backlog, self._classes, self._model_settings = Backlog(learner), learner.classes, settings.model
        self._arguments, self._recent = Arguments(settings, self.on, own), RecentLabels(self.remember, own)

    def _documents(self, many: Any) -> list[Parts]:
        return [self._arguments.parts(x) for x in rows_of(many)]

    def _answers(self, documents: list[Parts]) -> list[Any]:
        decisions, rows = self._backlog.predict(documents, 0), range(len(documents))
        answers = [[self._arguments.value_of(name) for name in decisions.labels(i)] for i in rows]
        return (
            answers if self._model_settings.multi_label else [each[0] if each else None for each in answers]
        )

    def _probabilities(self, documents: list[Parts]) -> list[dict[Any, float]]:
        decisions, rows = self._backlog.predict(documents, len(self._classes)), range(len(documents))
        return [self._by_label(list(decisions.probabilities(i).items())) for i in rows]

    def _by_label(self, ranking: list[tuple[str, float]]) -> dict[Any, float]:
        """The model computes in single precision, in which a sum misses 1 by more than river allows."""
        total = 1.0 if self._model_settings.multi_label else math.fsum([p for _, p in ranking])
        return {self._arguments.value_of(name): p / total for name, p in ranking}

    def _learn(self, documents: list[Parts], labels: list[str], weights: list[float]) -> None:
        keys, adds_classes = [document_hash(parts) for parts in documents], self._adds_classes(labels)
        for recent in zip(keys, documents, labels, weights, strict=True):
            self._queue(*recent)
        if adds_classes:  # So that the classes are always up to date.
            self._backlog.caught_up()

    def _queue(self, key: int, parts: Parts, label: str, weight: float) -> None:
        self._recent.add(key, (label, weight, self._backlog.add(parts, label, weight)))

    def _take_back(self, parts: Parts, label: str) -> None:
        key, learner = document_hash(parts), self._backlog.caught_up()
        earlier = self._recent.last(key)
        if label and self._ids(label) == self._ids(earlier.label):
            return
        self._adds_classes([label] if label else [])
        self._backlog.apply(correction(learner.serial + 1, pack([parts]), label, earlier))
        if label:
            self._recent.add(key, (label, earlier.weight, learner.serial))
        else:
            self._recent.remove(key)

    def _names(self, label: str) -> list[str]:
        return unpack_labels(label, multi_label=self._model_settings.multi_label)

    def _ids(self, label: str) -> set[int]:
        return set(map(self._classes.id_of, self._names(label)))

    def _adds_classes(self, labels: list[str]) -> bool:
        """Raise `ValueError` if the labels would add too many."""
        new = self._classes.new_among(name for label in labels for name in self._names(label))
        if refusal := self._classes.refusal(new):
            raise ValueError(refusal)
        return bool(new)
