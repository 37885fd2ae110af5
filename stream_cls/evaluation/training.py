"""Teaches the model of a state directory from history, for a worker to carry on from."""

import contextlib
import dataclasses
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stream_cls.batch import LEARN, Ints, Strings
from stream_cls.distinct import distinct
from stream_cls.engine import Engine
from stream_cls.engine.admission import erasure_events
from stream_cls.engine.commands import Rehearse, note
from stream_cls.engine.reporting import report_of
from stream_cls.errors import SettingsError, StateError
from stream_cls.evaluation.dataset import Dataset
from stream_cls.evaluation.reading import Reading, read_examples
from stream_cls.evaluation.splits import order_of
from stream_cls.evaluation.trials import batches, teach
from stream_cls.examples_log.blocks import Examples
from stream_cls.quality.report import Report
from stream_cls.settings import Settings
from stream_cls.settings.stored import recall, to_remember
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.state.directory import StateDirectory
from stream_cls.state.documents import DocumentFiles
from stream_cls.state.examples import ExampleFiles
from stream_cls.wall_clock import now_ms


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
        before = Checkpoint.of(stored) if (stored := directory.load()) else None
        if before and not before.clean:
            raise StateError(
                f"the worker of {folder} did not stop cleanly, so it has events to replay; "
                "run it and stop it, then train"
            )
        if before:
            settings = recall(before.remembered, before.model_settings(), configure)
        if settings.model.frozen:
            raise SettingsError("model.frozen is set, so nothing would be learned")
        documents = stack.enter_context(contextlib.closing(DocumentFiles(directory.documents_path)))
        engine = Engine(settings, documents, before.engine if before else None)
        log = ExampleFiles(
            directory.examples_path, settings, before.blocks if before else 0, engine.learner.serial
        )
        stack.callback(log.close)
        erased: list[str] = []
        examples, reading = read_examples(path, settings, erased, taught=True)
        for events in erasure_events(erased, settings):
            log.append(Examples.learned_in(events, engine.process(events), settings.event_fields, now_ms()))
        order = order_of(examples, shuffle=shuffle, seed=seed)
        learned, notices = _learn(engine, log, examples, order, reading, passes, seed)
        if erased and before:
            notices.append("what the state held of the erased ids is removed when its worker next starts")
        documents.sync()
        parts = engine.snapshot()
        after = dataclasses.replace(before, **parts) if before else Checkpoint(**parts)
        after.blocks = log.flush()
        log.sync()
        # A file of history may have a layout of its own, so its field names are not kept for the worker.
        after.settings = after.settings | {name: to_remember(settings)[name] for name in ("join", "examples")}
        directory.save(after.snapshot(), after.model_version, keep_model=True)
        directory.wait()
        log.trim()
    report, recent = report_of(engine.learner), len(engine.learner.scorecard.recent.entries().serials)
    return Training(reading, learned, examples.grouped_by_label, notices, report, recent)


def _learn(
    engine: Engine,
    log: ExampleFiles,
    examples: Dataset,
    order: Ints,
    reading: Reading,
    passes: int,
    seed: int,
) -> tuple[int, list[str]]:
    """Return the number of labels learned, and any warnings. The join remembers them for corrections."""
    remembered = dataclasses.replace(examples, ids=_last_uses(examples.ids))
    counts, notices = [], []

    def learn(rows: Ints) -> Ints:
        learned = [rows[:0]]
        for batch in batches(rows):
            outcome = engine.process(remembered.events(batch), published=False)
            given = dataclasses.replace(outcome.plan, times=examples.times[batch][outcome.plan.events])
            outcome, fields = dataclasses.replace(outcome, plan=given), engine.settings.event_fields
            log.append(Examples.learned_in(examples.events(batch), outcome, fields, now_ms()))
            learned.append(batch[outcome.plan.events[outcome.decisions.actions & LEARN > 0]])
            counts.append(outcome.learned)
            notices.extend(outcome.notices)
            for letter in outcome.dead_letters:
                reading.reject(letter.reason, letter.source, letter.detail)
        return np.concatenate(learned)

    order = order[~engine.learner.removed.has_erased(examples.ids)[order]]
    rehearsal = Rehearse(after=engine.learner.serial)
    teach(engine.learner, examples, order, learn, passes, seed, lambda: note(engine.learner, rehearsal))
    return sum(counts), notices


def _last_uses(ids: Strings) -> Strings:
    """Leave an id only with the last document that had it, which is the one that a later label means."""
    texts, codes = distinct(ids)
    last = np.zeros(len(texts), np.int64)
    np.maximum.at(last, codes, np.arange(ids.size))
    return ids._replace(ends=np.where(last[codes] == np.arange(ids.size), ids.ends, ids.starts))
