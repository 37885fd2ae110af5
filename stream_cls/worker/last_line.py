"""A file's last line may be half written: it is used, and taken back if the file then continues it.

The whole state from just before the line is set aside, and the checkpoints after it refer to that as "undo".
Going back there is exact, for the output files too. Once anything else has changed the state that would lose
the change, so then only the line's labels are retracted. They are noted in the file's position.
"""

import contextlib
import hashlib
import json
import logging
import secrets
from collections.abc import Sequence

import msgspec
import numpy as np

from stream_cls.batch import LEARN, Documents, Events, Snapshot
from stream_cls.engine import Engine, Outcome
from stream_cls.engine.commands import Drop
from stream_cls.engine.operations import correction
from stream_cls.errors import StateError
from stream_cls.settings import Settings
from stream_cls.state.checkpoint import Checkpoint, Undo
from stream_cls.state.checkpoint_file import read_checkpoint, write_checkpoint
from stream_cls.state.directory import StateDirectory
from stream_cls.state.documents import DocumentFiles
from stream_cls.streams.files import FileSource
from stream_cls.streams.interface import Position, Source
from stream_cls.worker.job import Job
from stream_cls.worker.streams import as_moved, source_key

_NO_WEIGHT = 1e-7  # Below the least that a label can have.

log = logging.getLogger(__name__)


class LineLabel(msgspec.Struct):
    title: str
    text: str
    fields: dict[str, str]
    label: str
    weight: float
    serial: int


def labels_of(events: Events, outcome: Outcome, fields: Sequence[str]) -> list[LineLabel]:
    """List the events' own labels that were learned. One that waited for its document is not theirs."""
    operations, labels = outcome.plan.operations, []
    for i in np.flatnonzero(outcome.decisions.actions & LEARN).tolist():
        event, label = int(outcome.plan.events[i]), operations.labels.text(i)
        if label == events.labels.text(event):
            title, text, *values = (operations.documents.part(i, part) for part in range(2 + len(fields)))
            named = dict(zip(fields, values, strict=True))
            weight, serial = float(operations.weights[i]), int(operations.serials[i])
            labels.append(LineLabel(title, text, named, label, weight, serial))
    return labels


def unlearn(engine: Engine, labels: Sequence[LineLabel], new_classes: Sequence[str]) -> None:
    """Take back the labels, and drop each class that they began unless it has had other labels.

    The join is not told, or it would take the line's return for a redelivery of a retracted label.
    """
    learner = engine.learner
    for each in labels:
        if not learner.standing.was_replaced(each.serial):
            values = (each.fields.get(name, "") for name in engine.settings.event_fields)
            document = Documents.of(*([part] for part in (each.title, each.text, *values)))
            learner.apply(correction(learner.serial, document, "", (each.label, each.weight, each.serial)))
            learner.standing.not_learned(each.serial, None)
            learner.standing.accepted.scale(each.serial - 1, each.serial, 0)  # So that a rebuild omits it.
    weights = learner.candidates[engine.settings.model.kind].model.columns.labels
    for label in new_classes:
        if (column := learner.classes.column(label)) >= 0 and weights[column] < _NO_WEIGHT:
            engine.execute(Drop(label))


def is_provisional(position: Position) -> bool:
    return bool(position) and "provisional" in position


class LastLine:
    def __init__(
        self, job: Job, settings: Settings, directory: StateDirectory, documents: DocumentFiles
    ) -> None:
        self._job, self._key, self._settings = job, source_key(job), settings
        self._directory, self._documents = directory, documents
        self._before: Snapshot | None = None  # Some of the state, once this run has come to such a line.
        self._labels: list[LineLabel] = []

    def undo_if_continued(self, checkpoint: Checkpoint) -> bool:
        """Put the directory back to before a line that is to be read again, and return whether it was."""
        if not _can_undo(checkpoint):
            return False
        position = as_moved(checkpoint.positions, self._directory.path).get(self._key)
        if not is_provisional(position):
            return False
        with contextlib.closing(FileSource(self._job.inputs[0], self._settings, self._job.follow)) as source:
            source.open(position)
        if not source.reopened:
            return False
        try:
            before = read_checkpoint(self._directory.before_last_line_path)
        except StateError as error:
            log.warning("%s; retracting the line's labels instead", error)
            return False
        if before.get("id") != source.reopened.get("id"):  # It is from before another file's last line.
            return False
        _log_taking_back(source)
        earlier = Checkpoint.of(before)
        self._directory.replace(earlier.snapshot(), earlier.model_version)
        return True

    def retract_if_continued(self, source: Source, engine: Engine) -> None:
        """Take back the labels of a line that was not undone, if the open source will read it again."""
        if not (isinstance(source, FileSource) and source.reopened):
            return
        _log_taking_back(source)
        labels = msgspec.convert(source.reopened.get("labels", []), list[LineLabel])
        unlearn(engine, labels, source.reopened.get("classes", []))

    def set_aside(self, checkpoint: Checkpoint) -> None:
        """Keep the state of a worker that has read a provisional line, and has yet to use it."""
        positions, id_ = checkpoint.positions, secrets.token_hex(8)
        positions[self._key] = positions[self._key]["provisional"]["start"]
        self._documents.sync()
        write_checkpoint(self._directory.before_last_line_path, checkpoint.snapshot() | {"id": id_})
        self._before = {"id": id_, "join": checkpoint.join, "classes": _classes_in(checkpoint)}

    def observe(self, events: Events, outcome: Outcome) -> None:
        if self._before:
            self._labels += labels_of(events, outcome, self._settings.event_fields)

    def annotate(self, checkpoint: Checkpoint) -> None:
        """Add how to take back this run's last line, or drop an "undo" that no longer applies."""
        if before := self._before:
            checkpoint.positions[self._key]["provisional"] |= {
                "id": before["id"],
                "labels": msgspec.to_builtins(self._labels),
                "classes": [name for name in _classes_in(checkpoint) if name not in before["classes"]],
            }
            checkpoint.undo = Undo(before["join"], _fingerprint(checkpoint))
        elif not _can_undo(checkpoint):
            checkpoint.undo = None
            with contextlib.suppress(OSError):  # Usually there is none, and a stale one is never used.
                self._directory.before_last_line_path.unlink()


def _log_taking_back(source: FileSource) -> None:
    line = source.position()["format"]["line"]
    log.info("%s:%d was unfinished when it was read; taking it back, to read it again", source.name, line)


def _classes_in(checkpoint: Checkpoint) -> list[str]:
    return list(checkpoint.learner["classes"]["names"])


def _can_undo(checkpoint: Checkpoint) -> bool:
    return checkpoint.undo is not None and checkpoint.undo.fingerprint == _fingerprint(checkpoint)


def _fingerprint(checkpoint: Checkpoint) -> str:
    """It changes with any event, operator's command or setting."""
    parts = checkpoint.model_version, checkpoint.join, checkpoint.positions, checkpoint.settings
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()
