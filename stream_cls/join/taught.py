"""The labels that a language model gave. The join gives each a negative key."""

import numpy as np

from stream_cls.batch import LEARN, PREDICT, RETRACTION, TAUGHT, Bytes, Events, Flags, Strings
from stream_cls.distinct import distinct
from stream_cls.labels.teacher import TEACHER


def are_taught(events: Events) -> Flags | None:
    """Say which events are labels or retractions of the teacher's. Return None if none is."""
    if (labellers := events.labellers) is None or not (
        labellers.ends - labellers.starts == len(TEACHER)
    ).any():
        return None
    names, codes = distinct(labellers)
    if TEACHER not in names:
        return None
    retracts = events.kinds == RETRACTION
    if events.erasures is not None:  # Those count whoever asks.
        retracts &= ~events.erasures
    labelled = events.labels.ends > events.labels.starts
    return np.asarray((codes == names.index(TEACHER)) & (labelled | retracts))


def of_people(actions: Bytes) -> Bytes:
    """Return the actions as they would be without the teacher's labels, for whatever needs true ones."""
    taught = actions & TAUGHT > 0
    return np.where(taught, actions & PREDICT, actions) if taught.any() else actions


def marked(actions: Bytes, events: Events) -> Bytes:
    """Add TAUGHT to the actions of events that have no past."""
    if (taught := are_taught(events)) is None:
        return actions
    return np.where(taught & (actions & LEARN > 0), actions | TAUGHT, actions)


def with_teacher(labellers: Strings, actions: Bytes) -> Strings:
    """Name the teacher as the labeller of its operations, such as one by which its label gives way."""
    rows = np.flatnonzero(actions & TAUGHT).tolist()
    return replaced(labellers, rows, [TEACHER] * len(rows)) if rows else labellers


def replaced(strings: Strings, rows: list[int], texts: list[str]) -> Strings:
    new, starts, ends = Strings.of(texts), strings.starts.copy(), strings.ends.copy()
    starts[rows], ends[rows] = new.starts + len(strings.data), new.ends + len(strings.data)
    return Strings(np.concatenate((strings.data, new.data)), starts, ends)
