"""Keeps the latest mistakes, documents for review and notices, as the worker's batches pass."""

import itertools
import time
from typing import Literal

import msgspec
import numpy as np

from stream_cls.batch import (
    ABSTAINED,
    AUDITED,
    DOUBTED,
    LEARN,
    TEXT,
    TITLE,
    UNLEARN,
    UNSERVED,
    Documents,
    Events,
)
from stream_cls.engine import Outcome
from stream_cls.engine.scoring import score_labels

KEPT = 20
_LAST_OPERATIONS = 512  # Of a batch, that are looked at.
_EXCERPT_BYTES = 2000
_SHARE_OF_TIME = 0.005
_MOST_CREDIT_SECONDS, _MOST_DEBT_SECONDS = 0.1, 0.01  # One slow look must not blind it for long.


class Item(msgspec.Struct, frozen=True):
    """A document on the page. A long title or text is cut."""

    number: int
    id: str | None
    title: str
    text: str
    served: list[str]
    confidence: float
    labels: list[str]
    suggestions: list[str]
    reason: Literal["mistake", "uncertain", "random"]


class Notice(msgspec.Struct, frozen=True):
    time: float
    message: str


class Recent:
    """An observer of the worker. It lets batches pass unseen rather than take over 0.5% of the time.

    Each list is replaced, never changed, so any thread may read it. The newest entry comes first.
    """

    def __init__(self) -> None:
        self.mistakes: list[Item] = []
        self.reviews: list[Item] = []
        self.notices: list[Notice] = []
        self._numbers = itertools.count(1)
        self._credit, self._credited_at = _MOST_CREDIT_SECONDS, time.monotonic()

    def __call__(self, events: Events, outcome: Outcome) -> None:
        if outcome.notices:
            fresh = [Notice(time.time(), message) for message in reversed(outcome.notices[-KEPT:])]
            self.notices = (fresh + self.notices)[:KEPT]
        now = time.monotonic()
        self._credit = min(self._credit + (now - self._credited_at) * _SHARE_OF_TIME, _MOST_CREDIT_SECONDS)
        self._credited_at = now
        if self._credit > 0:
            started = time.thread_time()
            self._look(events, outcome)
            self._credit = max(self._credit - (time.thread_time() - started), -_MOST_DEBT_SECONDS)

    def _look(self, events: Events, outcome: Outcome) -> None:
        actions, flags = outcome.decisions.actions, outcome.decisions.answers.flags
        first = max(0, len(actions) - _LAST_OPERATIONS)
        labelled = first + np.flatnonzero(actions[first:] & (LEARN | UNLEARN))
        doubted = first + np.flatnonzero(flags[first:] & (DOUBTED | AUDITED))
        # Where each id was last labelled, which settles whatever was listed for it before.
        settled = {events.ids.text(outcome.plan.events[i]): i for i in labelled.tolist()}

        def is_open(item: Item, row: int = -1) -> bool:
            return item.id is None or settled.get(item.id, -1) <= row

        mistakes = self._mistakes(events, outcome, first) if settled else {}
        reviews = {i: self._review(events, outcome, i) for i in doubted[-KEPT:].tolist()}
        self.mistakes, self.reviews = (
            [*(item for row, item in reversed(new.items()) if is_open(item, row)), *filter(is_open, old)][
                :KEPT
            ]
            for new, old in ((mistakes, self.mistakes), (reviews, self.reviews))
        )

    def _mistakes(self, events: Events, outcome: Outcome, first: int) -> dict[int, Item]:
        classes, found = outcome.classes, {}
        scored = score_labels(outcome)
        published = scored.served.flags & (ABSTAINED | UNSERVED) == 0
        for m in np.flatnonzero(~scored.right & published)[-KEPT:].tolist():
            row = int(scored.rows[m])
            columns = np.nonzero(scored.served.classes[m, :, None] == classes.ids)[1]
            found[row] = Item(
                next(self._numbers),
                *_document(events, outcome, row),
                served=[classes.names[c] for c in columns.tolist()],
                confidence=float(scored.served.confidences[m]),
                labels=classes.labels_in(outcome.plan.operations.labels.text(row)),
                suggestions=[],
                reason="mistake",
            )
        return found

    def _review(self, events: Events, outcome: Outcome, row: int) -> Item:
        decisions = outcome.decisions
        return Item(
            next(self._numbers),
            *_document(events, outcome, row),
            served=decisions.labels(row),
            confidence=float(decisions.answers.confidences[row]),
            labels=[],
            suggestions=list(decisions.probabilities(row)),
            reason="random" if decisions.answers.flags[row] & AUDITED else "uncertain",
        )


def _document(events: Events, outcome: Outcome, row: int) -> tuple[str | None, str, str]:
    documents = outcome.plan.operations.documents
    id_ = events.ids.text(outcome.plan.events[row]) or None
    return id_, _excerpt(documents, row, TITLE), _excerpt(documents, row, TEXT)


def _excerpt(documents: Documents, row: int, part: int) -> str:
    data = documents.data[documents.starts[row, part] : documents.ends[row, part]]
    return data[:_EXCERPT_BYTES].tobytes().decode(errors="ignore") + (
        "…" if len(data) > _EXCERPT_BYTES else ""
    )
