"""What the teacher said of some documents: a label to learn, and evidence for the answer."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_cls.batch import PREDICT, Bytes, Events, Ints
from stream_cls.join.taught import replaced
from stream_cls.labels import pack_labels
from stream_cls.labels.teacher import TEACHER
from stream_cls.spans import empty_strings


class GivenReply(NamedTuple):
    labels: Sequence[str]
    is_label: bool  # Otherwise it was given for another document with this text, and is not learned again.


Replies = dict[int, GivenReply]
"""By the index of an event, or of an operation."""


def with_labels(events: Events, replies: Replies, *, multi_label: bool) -> Events:
    """Give each document its own reply, as a label of the teacher's."""
    new = {i: each.labels for i, each in replies.items() if each.is_label}
    if not new:
        return events
    labels = [pack_labels(each) if multi_label else each[0] for each in new.values()]
    labellers = events.labellers or empty_strings(len(events.kinds))
    return dataclasses.replace(
        events,
        labels=replaced(events.labels, list(new), labels),
        labellers=replaced(labellers, list(new), [TEACHER] * len(new)),
    )


def by_operation(replies: Replies, actions: Bytes, events: Ints) -> Replies:
    """`events` gives each operation's event."""
    rows = np.flatnonzero((actions & PREDICT > 0) & np.isin(events, list(replies)))
    return {i: replies[events.item(i)] for i in rows.tolist()}
