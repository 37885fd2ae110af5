"""Shows the review queue with the present model's suggestions, and deals it out among those who label."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Annotated

import msgspec
import numpy as np

from stream_cls.batch import Documents
from stream_cls.engine import Explanation, Learner, explain
from stream_cls.engine.review_changes import MISTAKES
from stream_cls.engine.review_labels import standing_of
from stream_cls.engine.review_queue import Claim, Entry, ReviewQueue, Text, key_of
from stream_cls.features.cleaning import without_markup
from stream_cls.wall_clock import now_ms
from stream_cls.web.replies import Refusal
from stream_cls.worker import Worker

MAX_PAGE, MAX_CLAIMED, MAX_SKIPPED, SUGGESTIONS = 100, 20, 1000, 9
_LEAST_SHARE = 3  # So that a quick labeller has the next documents in hand.
CLAIM_MILLISECONDS = 120_000
_PAGE_BYTES = 1 << 20  # A page ends with the document that passes it, since the stream waits meanwhile.

GONE = 409, "gone", "This document is no longer in the queue."
EDITED = 409, "edited", "This document was edited after it was shown."

Holder = Annotated[str, msgspec.Meta(min_length=1, max_length=64)]
Id = Annotated[str, msgspec.Meta(min_length=1)]
Revision = Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]{16}$", max_length=16)]


class Suggestion(msgspec.Struct, frozen=True):
    label: str
    probability: float


class Visible(msgspec.Struct, frozen=True):
    """What is left of a document that has HTML. An explanation's places are in these."""

    title: str
    text: str


class ShownReview(msgspec.Struct, frozen=True):
    """A document. `served` is what was published for it, and `labels` is null while it waits."""

    id: str | None
    revision: str
    title: str
    text: str
    fields: dict[str, str]
    visible: Visible | None
    reason: str
    served: list[str]
    confidence: float
    labels: list[str] | None
    labeller: str | None
    suggestions: list[Suggestion]


class Page(msgspec.Struct, frozen=True):
    """`matching` counts those of the class that was asked for. Give `next` as `after` for the next page."""

    waiting: int
    matching: int
    reviews: list[ShownReview]
    next: int | None = None


class Mistakes(msgspec.Struct, frozen=True):
    mistakes: list[ShownReview]


class ClaimRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    holder: Holder
    limit: Annotated[int, msgspec.Meta(ge=0, le=MAX_CLAIMED)] = 1
    label: str | None = msgspec.field(default=None, name="class")
    first: Annotated[list[str], msgspec.Meta(max_length=MAX_CLAIMED)] = []  # To hold before any others.
    skip: Annotated[list[str], msgspec.Meta(max_length=MAX_SKIPPED)] = []


class Seen(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A document, as it was shown."""

    id: Id
    revision: Revision


def revision_number(revision: str) -> int:
    return int.from_bytes(bytes.fromhex(revision), signed=True)


def entry_of(queue: ReviewQueue, id_: str, revision: int) -> Entry | None:
    return next((each for each in queue.find(key_of(id_)) if each.review.revision == revision), None)


def page_of(worker: Worker, limit: int, after: int, label: str | None) -> Page:
    with worker.reviewing(urgent=False) as (queue, learner):
        wanted = _Filter(queue, learner, label)
        later = (entry for _, entry in wanted.after(after))
        entries = _within_bytes(islice(later, limit))
        reviews = _shown(entries, learner)
        has_more = next(later, None) is not None
        cursor = entries[-1].number if entries and has_more else None
        return Page(len(queue.waiting.entries), wanted.count, reviews, cursor)


def mistakes_of(worker: Worker) -> Mistakes:
    with worker.reviewing(urgent=False) as (queue, learner):

        def is_wrong(entry: Entry) -> bool:
            standing, served = standing_of(entry.remembered, learner), _served_ids(entry.served, learner)
            return standing is not None and set(map(learner.classes.id_of, standing.labels)) != set(served)

        entries = _within_bytes(islice(filter(is_wrong, queue.mistakes()), MISTAKES))
        return Mistakes(_shown(entries, learner))


def explanation_of(worker: Worker, seen: Seen, top: int) -> Explanation:
    with worker.reviewing() as (queue, learner):
        if not (entry := entry_of(queue, seen.id, revision_number(seen.revision))):
            raise Refusal(*(EDITED if queue.find(key_of(seen.id)) else GONE))
        return explain(learner, _documents([_visible(entry.review.content, learner)], learner), 0, top)


def claim_reviews(worker: Worker, request: ClaimRequest) -> Page:
    """Another worker's holder may win some of them. Then it tries once more, for others."""
    skipped = set(map(key_of, request.skip))
    for _ in range(2):
        with worker.reviewing() as (queue, learner):
            keys, now = _to_hold(queue, learner, request, skipped), now_ms()
            held = queue.claims.get(request.holder)
        if keys == (held.keys if held else []) and (not held or held.until > now + CLAIM_MILLISECONDS / 2):
            break
        hold(worker, request.holder, keys)
        with worker.reviewing() as (queue, _):
            if queue.held_by(request.holder) == keys:
                break
    with worker.reviewing() as (queue, learner):
        entries = filter(None, map(queue.waiting.entries.get, queue.held_by(request.holder)))
        reviews = _shown(list(entries), learner)
        return Page(len(queue.waiting.entries), _Filter(queue, learner, request.label).count, reviews)


def hold(worker: Worker, holder: str, keys: list[int]) -> None:
    now = now_ms()
    worker.runtime.claim(Claim(holder, keys, now, now + CLAIM_MILLISECONDS))


class _Filter:
    """The waiting documents that were served a class, or all."""

    def __init__(self, queue: ReviewQueue, learner: Learner, label: str | None) -> None:
        self._entries, by_answer = queue.waiting.entries, queue.waiting.by_answer
        self._answers = set(by_answer)
        if label is not None:
            ids, wanted = list(set().union(*by_answer)), learner.classes.id_of(label)
            own = {id_ for id_, now in zip(ids, _served_ids(ids, learner), strict=True) if now == wanted}
            self._answers = {served for served in by_answer if not own.isdisjoint(served)}
        self.count = sum(by_answer[served] for served in self._answers)

    def has(self, key: int) -> bool:
        return key in self._entries and self._entries[key].served in self._answers

    def after(self, number: int) -> Iterator[tuple[int, Entry]]:
        answers = self._answers
        return (
            each for each in self._entries.items() if each[1].number > number and each[1].served in answers
        )


def _to_hold(queue: ReviewQueue, learner: Learner, request: ClaimRequest, skipped: set[int]) -> list[int]:
    """A holder keeps what it has, and takes no more than would leave as much for one more holder."""
    wanted, holders = _Filter(queue, learner, request.label), queue.holders(now_ms())
    first = [
        key
        for key in map(key_of, request.first)
        if key in queue.waiting.entries and holders.get(key, request.holder) == request.holder
    ]
    kept = [
        key
        for key in dict.fromkeys([*first, *filter(wanted.has, queue.held_by(request.holder))])
        if key not in skipped
    ]
    share = max(_LEAST_SHARE, wanted.count // (len({*holders.values(), request.holder}) + 1))
    free = (
        key for key, _ in wanted.after(0) if key not in holders and key not in skipped and key not in kept
    )
    keys = [*kept, *islice(free, max(0, min(share, request.limit) - len(kept)))][: request.limit]
    return keys[: len(_within_bytes(map(queue.waiting.entries.__getitem__, keys)))]


def _within_bytes(entries: Iterable[Entry]) -> list[Entry]:
    taken, size = [], 0
    for entry in entries:
        taken.append(entry)
        if (size := size + len(entry.packed)) > _PAGE_BYTES:
            break
    return taken


def _shown(entries: list[Entry], learner: Learner) -> list[ShownReview]:
    if not (reviews := [entry.review for entry in entries]):
        return []
    decisions = learner.predict(_documents([review.content for review in reviews], learner), top=SUGGESTIONS)
    names, shown = dict(zip(learner.classes.ids.tolist(), learner.classes.names, strict=True)), []
    for i, review in enumerate(reviews):
        content, visible = review.content, _visible(review.content, learner)
        labels, labeller = standing_of(entries[i].remembered, learner) or (None, "")
        shown.append(
            ShownReview(
                id=review.id or None,
                revision=review.revision.to_bytes(8, signed=True).hex(),
                title=content.title,
                text=content.text,
                fields=content.fields,
                visible=None if visible == content else Visible(visible.title, visible.text),
                reason=review.reason,
                served=[names[id_] for id_ in _served_ids(review.served.classes, learner) if id_ in names],
                confidence=review.served.confidence,
                labels=labels,
                labeller=labeller or None,
                suggestions=[Suggestion(*each) for each in decisions.probabilities(i).items()],
            )
        )
    return shown


def _visible(content: Text, learner: Learner) -> Text:
    """A person should read HTML as the model does."""
    if not learner.settings.features.html:
        return content
    return Text(without_markup(content.title).text, without_markup(content.text).text, content.fields)


def _documents(contents: list[Text], learner: Learner) -> Documents:
    further = ([each.fields.get(name, "") for each in contents] for name in learner.settings.event_fields)
    return Documents.of([each.title for each in contents], [each.text for each in contents], *further)


def _served_ids(served: Iterable[int], learner: Learner) -> list[int]:
    return list(learner.classes.current_ids(np.fromiter(served, np.int64)).tolist())
