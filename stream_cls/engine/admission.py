"""Keeps what is erased away from the join. Such a document is answered, but not remembered or learned."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from stream_cls.batch import (
    AUDITED,
    DOCUMENT,
    DOUBTED,
    FIRST_FIELD,
    RETRACTION,
    Answers,
    Documents,
    Events,
    Flags,
    Ints,
    Strings,
)
from stream_cls.engine.removed import Removed
from stream_cls.settings import Settings
from stream_cls.spans import hashes

_IDS_AT_ONCE = 256


class Admitted(NamedTuple):
    events: Events
    rows: Ints  # Each one's index among those given.
    erased: Flags  # The documents that have lost their id and their label.
    erasures: Ints  # The keys of the ids that these events erase.

    def withhold_reviews(self, answers: Answers, events: Ints) -> None:
        """`events` gives each answer's event."""
        answers.flags[self.erased[events]] &= ~np.uint8(DOUBTED | AUDITED)


def admit(events: Events, removed: Removed) -> Admitted | None:
    """Return None if the events neither erase an id nor name an erased one."""
    erased, erasures = removed.has_erased(events.ids), np.zeros(0, np.int64)
    if events.erasures is not None and len(asking := np.flatnonzero(events.erasures)):
        keys = hashes(*events.ids)
        erasures, firsts = np.unique(keys[asking], return_index=True)
        at = erasures.searchsorted(keys).clip(max=len(erasures) - 1)
        erased |= (erasures[at] == keys) & (asking[firsts[at]] < np.arange(len(keys)))
    elif not erased.any():
        return None
    ids, labels = (
        each._replace(ends=np.where(erased, each.starts, each.ends)) for each in (events.ids, events.labels)
    )
    rows = np.flatnonzero(~erased | (events.kinds == DOCUMENT))
    return Admitted(
        dataclasses.replace(events, ids=ids, labels=labels).take(rows), rows, erased[rows], erasures
    )


def erasure_events(ids: Sequence[str], settings: Settings) -> Iterator[Events]:
    """Return what an operator's erasure of these ids would be in the stream, in small batches."""
    for start in range(0, len(ids), _IDS_AT_ONCE):
        own = Strings.of(ids[start : start + _IDS_AT_ONCE])
        size, nothing = own.size, [None] * own.size
        yield Events(
            source="erase",
            records=np.arange(size),
            places=np.arange(size),
            kinds=np.full(size, RETRACTION, np.uint8),
            ids=own,
            documents=Documents.of(*[nothing] * (FIRST_FIELD + len(settings.event_fields))),
            labels=Strings.of(nothing),
            weights=np.zeros(size, np.float32),
            times=np.zeros(size, np.int64),
            erasures=np.ones(size, np.bool_),
        )
