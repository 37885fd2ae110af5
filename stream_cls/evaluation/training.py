"""Teaches the model of a state directory from history, for a worker to carry on from."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stream_cls.batch import DOCUMENT, LEARN, UNSERVED, Events, Ints, Strings
from stream_cls.distinct import distinct
from stream_cls.engine import Engine, stored_settings
from stream_cls.engine.confirming import confirm
from stream_cls.errors import SettingsError, StateError
from stream_cls.evaluation.examples import Examples
from stream_cls.evaluation.lessons import batches, teach
from stream_cls.evaluation.reading import Reading, read_examples
from stream_cls.evaluation.splits import order_of
from stream_cls.events import Reason
from stream_cls.quality.report import Report
from stream_cls.settings import Settings
from stream_cls.state.directory import StateDirectory
from stream_cls.state.documents import DocumentFiles
from stream_cls.state.remembered import recall, remembered_in, to_remember


class Training(NamedTuple):
    reading: Reading
    learned: int
    grouped_by_label: bool
    notices: list[str]
    report: Report
    recent_labels: int  # That the models' accuracy covers.


def train(
    path: str | os.PathLike[str],
    folder: Path,
    configure: Callable[[Settings], Settings],
    *,
    passes: int = 1,
    shuffle: bool = True,
    seed: int = 0,
) -> Training:
    """`configure` lays the user's settings over those stored. The state changes only at the end."""
    settings = configure(Settings())
    with contextlib.ExitStack() as stack:
        directory = stack.enter_context(StateDirectory(folder, settings))
        checkpoint = directory.load() or {"clean": True, "positions": {}}
        if not checkpoint["clean"]:
            raise StateError(
                f"the worker of {folder} did not stop cleanly, so it has events to replay; "
                "run it and stop it, then train"
            )
        if stored := checkpoint.get("engine"):
            settings = recall(remembered_in(checkpoint), stored_settings(stored["learner"]), configure)
        if settings.model.frozen:
            raise SettingsError("model.frozen is set, so nothing would be learned")
        documents = stack.enter_context(contextlib.closing(DocumentFiles(directory.documents_path)))
        engine = Engine(settings, documents, stored)
        engine.learner.scorecard.training = True
        examples, reading = read_examples(path, settings)
        pupil = _Pupil(engine, examples, reading)
        teach(
            engine.learner,
            examples,
            order_of(examples, shuffle=shuffle, seed=seed),
            pupil.learn,
            passes,
            seed,
        )
        documents.sync()
        # A file of history may have a layout of its own, so its field names are not kept for the worker.
        checkpoint["settings"] = checkpoint.get("settings", {}) | {"join": to_remember(settings)["join"]}
        directory.save(checkpoint | {"engine": engine.snapshot()}, engine.learner.version, keep_model=True)
    report, recent = engine.learner.report(), len(engine.learner.scorecard.recent.entries().serials)
    return Training(reading, pupil.learned, examples.grouped_by_label, pupil.notices, report, recent)


class _Pupil:
    """Learns through the join, which numbers the labels, and remembers documents for later corrections."""

    def __init__(self, engine: Engine, examples: Examples, reading: Reading) -> None:
        self._engine, self._examples, self._reading = engine, examples, reading
        self._ids = _last_uses(examples.ids)
        self.learned = 0
        self.notices: list[str] = []

    def learn(self, rows: Ints) -> Ints:
        """Return the rows that were learned, which excludes those that the state already had."""
        join, learned = self._engine.join, [rows[:0]]
        for batch in batches(rows):
            plan = join.plan(self._events(batch))
            decisions = self._engine.learner.apply(plan.operations)
            decisions.answers.flags[:] |= UNSERVED
            confirm(self._engine.learner, join.remember(plan, decisions.answers))
            learned.append(batch[plan.events[decisions.actions & LEARN > 0]])
            self.learned += decisions.learned
            self.notices += decisions.notices
            for letter in plan.dead_letters:
                self._reading.reject(letter.reason, letter.source, letter.detail)
            for i, label in decisions.refused:
                source = f"{self._examples.source}:{self._examples.places[batch[plan.events[i]]]}"
                detail = f"{label!r} would be a class past model.max_classes"
                self._reading.reject(Reason.TOO_MANY_CLASSES, source, detail)
        return np.concatenate(learned)

    def _events(self, rows: Ints) -> Events:
        examples = self._examples
        return Events(
            source=examples.source,
            records=np.arange(len(rows)),
            places=examples.places[rows],
            kinds=np.full(len(rows), DOCUMENT, np.uint8),
            ids=self._ids.take(rows),
            documents=examples.documents.take(rows),
            labels=examples.labels.take(rows),
            weights=examples.weights[rows],
            times=np.zeros(len(rows), np.int64),  # Shuffled times would mean nothing to expiry.
        )


def _last_uses(ids: Strings) -> Strings:
    """Leave an id only with the last document that had it, which is the one that a later label means."""
    texts, codes = distinct(ids)
    last = np.zeros(len(texts), np.int64)
    np.maximum.at(last, codes, np.arange(ids.size))
    return ids._replace(ends=np.where(last[codes] == np.arange(ids.size), ids.ends, ids.starts))
