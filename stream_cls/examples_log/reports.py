"""What the log tells an operator: the labels that stand, each labeller's record, a rebuild's effect."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from stream_cls.batch import FIRST_FIELD, LEARN, REPEAT, TEXT, TITLE, Flags, Strings
from stream_cls.distinct import distinct
from stream_cls.engine import Learner
from stream_cls.examples_log.blocks import ExampleLog, Examples
from stream_cls.examples_log.standing import present_names, standing_examples, took_effect
from stream_cls.join.taught import of_people
from stream_cls.settings import Settings
from stream_cls.settings.input import InputSettings
from stream_cls.settings.reloading import differences, differing_values
from stream_cls.settings.section import Scope
from stream_cls.spans import texts


def exported_events(learner: Learner, log: ExampleLog) -> Iterator[list[dict[str, Any]]]:
    """Yield each document with the label that stands, under the default field names."""
    for standing in standing_examples(learner, log):
        if (examples := standing.take(~learner.removed.has_erased(standing.ids))).size:
            yield list(_events(learner, examples))


def _events(learner: Learner, examples: Examples) -> Iterator[dict[str, Any]]:
    (lists, codes), facts, (data, starts, ends) = (
        present_names(learner, examples),
        examples.facts,
        examples.documents,
    )
    parts = [texts(Strings(data, starts[:, p], ends[:, p])) for p in range(starts.shape[1])]
    times = np.datetime_as_string(facts["times"].astype("datetime64[ms]"), timezone="UTC").tolist()
    weights = facts["weights"].astype(str).astype(float).tolist()  # Their shortest digits.
    columns = texts(examples.ids), texts(examples.labellers), codes.tolist(), facts["serials"].tolist()
    for i, (id_, labeller, code, serial) in enumerate(zip(*columns, strict=True)):
        names = lists[code]
        if held := learner.probation.held.get(serial):
            names = [*(names or ()), *held.waiting]
        if names is None or not (parts[TITLE][i].strip() or parts[TEXT][i].strip()):
            continue
        event: dict[str, Any] = {"id": id_, "title": parts[TITLE][i], "text": parts[TEXT][i]}
        event |= {"labels": sorted(names)} if learner.settings.model.multi_label else {"label": names[0]}
        event |= {"weight": weights[i] if weights[i] != 1 else "", "labeller": labeller, "time": times[i]}
        event = {key: value for key, value in event.items() if value != ""}
        further = {name: part[i] for name, part in zip(examples.fields, parts[FIRST_FIELD:], strict=True)}
        yield InputSettings().event_of(event, further) if further else event


@dataclass
class Labeller:
    name: str
    first: datetime
    last: datetime
    labels: int = 0  # With corrections, repeats and retractions.
    compared: int = 0  # Those whose document had an answer.
    agreed: int = 0

    @property
    def agreement(self) -> float | None:
        return self.agreed / self.compared if self.compared else None


def labellers(learner: Learner, log: ExampleLog) -> list[Labeller]:
    """Compare each label with the answer that its document got, before the model had that label.

    The teacher's are not compared, since that answer rested on them.
    """
    found: dict[str, Labeller] = {}
    for *_, logged in log.read():
        examples = logged.take(took_effect(learner, logged.serials) & ~learner.removed.has_erased(logged.ids))
        facts, (names, codes) = examples.facts, distinct(examples.labellers)
        answered = facts["classes"].any(axis=1) | learner.settings.model.multi_label
        compared = answered & (of_people(facts["actions"]) & (LEARN | REPEAT) > 0)
        agreed = compared & _agree(learner, examples)
        order = np.argsort(codes, kind="stable")
        for name, rows in zip(names, np.split(order, np.bincount(codes).cumsum()), strict=False):
            times = facts["times"][rows] / 1000
            first, last = (datetime.fromtimestamp(each, UTC) for each in (times.min(), times.max()))
            own = found.setdefault(name, Labeller(name, first, last))
            own.first, own.last = min(own.first, first), max(own.last, last)
            own.labels += len(rows)
            own.compared += int(compared[rows].sum())
            own.agreed += int(agreed[rows].sum())
    return sorted(found.values(), key=lambda each: (each.agreement is None, each.agreement, each.name))


def _agree(learner: Learner, examples: Examples) -> Flags:
    classes, (labels, codes) = learner.classes, distinct(examples.labels)
    served = np.sort(classes.current_ids(examples.facts["classes"].copy()), axis=1)
    truths = np.full((len(labels), served.shape[1]), -1)
    for code, label in enumerate(labels):
        ids = sorted(set(map(classes.id_of, classes.labels_in(label)))) if label else []
        if len(ids) <= served.shape[1]:
            truths[code] = [0] * (served.shape[1] - len(ids)) + ids
    return np.asarray((truths[codes] == served).all(axis=1))


def changed_settings(before: Settings, after: Settings) -> Iterator[str]:
    """Describe what a rebuild changes, a line each."""
    for key, old, new in differing_values(before, after):
        yield f"{key}: {old} becomes {new}"
    if live := differences(before, after, Scope.LIVE):
        yield f"Give the worker these too, or they last only until it restarts: {', '.join(live)}."
    if ignored := differences(before, after, Scope.STREAM):
        yield f"These are not of the model, so restart the worker with them: {', '.join(ignored)}."
    for field in sorted({*after.event_fields} - {*before.event_fields}):
        yield f"The field {field!r} is empty in the labels that were logged while it was not read."


def compared(present: Learner, successor: Learner) -> str:
    """Score each serving model just before it learned each of the latest labels."""
    old, new = (each.scorecard.recent.entries() for each in (present, successor))
    _, old_rows, new_rows = np.intersect1d(old.serials, new.serials, return_indices=True)
    seen = old.serials[old_rows] > present.served_by.began
    if not seen.any():
        return "No recent label has scored both models."
    before, after = (
        (entries.hits[rows[seen]] >> learner.served_by.bit & 1).mean()
        for entries, rows, learner in ((old, old_rows, present), (new, new_rows, successor))
    )
    return f"Progressive accuracy over the last {seen.sum():,} labels: now {before:.1%}, rebuilt {after:.1%}."
