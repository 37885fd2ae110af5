"""Notes what some events taught, so that it can be taken back after the model has moved on."""

from collections.abc import Sequence

import msgspec
import numpy as np

from stream_cls.batch import LEARN, Documents, Events, Records
from stream_cls.decode import Decoder
from stream_cls.engine import Engine, Outcome
from stream_cls.engine.commands import Drop
from stream_cls.engine.operations import correction
from stream_cls.events import DeadLetter
from stream_cls.settings.input import InputSettings

_NO_WEIGHT = 1e-7  # Below the least that a label can have.


class Lesson(msgspec.Struct):
    id: str
    title: str
    text: str
    fields: dict[str, str]
    label: str
    weight: float
    serial: int


def lessons_of(events: Events, outcome: Outcome, fields: Sequence[str]) -> list[Lesson]:
    """List the events' own labels that were learned. One that waited for its document is not theirs."""
    operations, lessons = outcome.plan.operations, []
    for i in np.flatnonzero(outcome.decisions.actions & LEARN).tolist():
        event, label = int(outcome.plan.events[i]), operations.labels.text(i)
        if label == events.labels.text(event):
            title, text, *values = (operations.documents.part(i, part) for part in range(2 + len(fields)))
            named = dict(zip(fields, values, strict=True))
            weight, serial = float(operations.weights[i]), int(operations.serials[i])
            lessons.append(Lesson(events.ids.text(event), title, text, named, label, weight, serial))
    return lessons


def unlearn(engine: Engine, lessons: Sequence[Lesson], new_classes: Sequence[str]) -> list[DeadLetter]:
    """Retract the lessons, and drop each class that they began unless it has had other labels."""
    letters = []
    for lesson in lessons:
        if lesson.id:
            letters += _retract_by_id(engine, lesson)
        else:
            _retract_directly(engine, lesson)
    learner = engine.learner
    weights = learner.candidates[engine.settings.model.kind].model.columns.labels
    for label in new_classes:
        if (column := learner.classes.column(label)) >= 0 and weights[column] < _NO_WEIGHT:
            engine.execute(Drop(label))
    return letters


def _retract_by_id(engine: Engine, lesson: Lesson) -> list[DeadLetter]:
    """The join must hear of it, or it would take the label back again when the id returns."""
    settings = msgspec.structs.replace(engine.settings, input=InputSettings())
    retraction = msgspec.json.encode({"id": lesson.id, "retract": True})
    events, _ = Decoder(settings).decode(Records("last line", [retraction], np.ones(1, np.int64)))
    return engine.process(events).dead_letters


def _retract_directly(engine: Engine, lesson: Lesson) -> None:
    learner, values = engine.learner, (lesson.fields.get(name, "") for name in engine.settings.event_fields)
    document = Documents.of(*([part] for part in (lesson.title, lesson.text, *values)))
    learner.apply(correction(learner.serial, document, "", (lesson.label, lesson.weight, lesson.serial)))
