"""The documents that wait for a person's label, who holds which, and the latest mistakes.

It is a fold over `Change`s, which `engine/review_changes.py` makes from the join's plans. No model reads it.
"""

from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from stream_cls.batch import Snapshot, Strings
from stream_cls.spans import hashes

MISTAKES, UNDOABLE = 20, 1000  # How many of the latest are kept.
_UNDOABLE_SHARE = 1 / 8  # Of the budget, beside it.
_OVERHEAD_BYTES = 320  # What Python takes for a document, beside its packed bytes.

Reason = Literal["uncertain", "random", "mistake"]


class Text(msgspec.Struct, frozen=True, array_like=True):
    title: str
    text: str
    fields: dict[str, str]


class Review(msgspec.Struct, frozen=True, array_like=True):
    id: str  # Empty for a mistake whose document had none.
    revision: int  # A hash of the title and the text.
    content: Text
    reason: Reason
    served: list[int]  # Class ids. On abstaining, those that would have been served.
    abstained: bool
    confidence: float
    labels: list[str] | None = None
    labeller: str = ""


class _Change(msgspec.Struct, frozen=True, array_like=True, tag=str.lower):
    key: int  # The hash of the id, as erasure knows it.


class Added(_Change, frozen=True):
    review: Review


class Edited(_Change, frozen=True):
    revision: int
    content: Text


class Labelled(_Change, frozen=True):
    revision: int
    labels: list[str] | None  # None takes them back.
    labeller: str


class Refused(_Change, frozen=True):
    """The join would not take a first label for this revision, so it must not be offered again."""

    revision: int


class Claim(msgspec.Struct, frozen=True):
    """A holder asks for just these documents. It gets those that nobody else holds."""

    holder: str
    keys: list[int]
    time: int  # Like the next, in milliseconds since 1970.
    until: int


Change = Added | Edited | Labelled | Refused


class Held(NamedTuple):
    keys: list[int]
    until: int


class Entry(NamedTuple):
    """A document is kept packed, which saves memory and makes a snapshot quick."""

    number: int  # Rises along the queue.
    time: int
    served: tuple[int, ...]
    packed: bytes

    @property
    def review(self) -> Review:
        return _reviews.decode(self.packed)


_reviews = msgspec.msgpack.Decoder(Review)
_Stored = tuple[list[int], list[Entry]]


def key_of(id_: str) -> int:
    return int(hashes(*Strings.of([id_]))[0])


class Shelf:
    """Entries by key, oldest first, with their size and the number that were served each answer."""

    def __init__(self, stored: _Stored = ([], [])) -> None:
        self.entries: OrderedDict[int, Entry] = OrderedDict()
        self.bytes, self.by_answer = 0, Counter[tuple[int, ...]]()
        self._answers: dict[tuple[int, ...], tuple[int, ...]] = {}  # So that entries share them.
        for key, entry in zip(*stored, strict=True):
            self.put(key, entry)

    def put(self, key: int, entry: Entry) -> None:
        """One that is there keeps its place."""
        if old := self.entries.get(key):
            self._count(old, -1)
        number, time, served, packed = entry
        self.entries[key] = Entry(number, time, self._answers.setdefault(served, served), packed)
        self._count(entry, 1)

    def pop(self, key: int) -> Entry | None:
        if entry := self.entries.pop(key, None):
            self._count(entry, -1)
        return entry

    def stored(self) -> _Stored:
        return list(self.entries), list(self.entries.values())

    def _count(self, entry: Entry, sign: int) -> None:
        self.bytes += sign * (len(entry.packed) + _OVERHEAD_BYTES)
        self.by_answer[entry.served] += sign
        if not self.by_answer[entry.served]:
            del self.by_answer[entry.served]
            self._answers.pop(entry.served, None)


class _State(msgspec.Struct, array_like=True):
    waiting: _Stored
    labelled: _Stored
    mistakes: list[tuple[int, Entry]]
    claims: dict[str, Held]
    number: int


class ReviewQueue:
    """A full queue drops its oldest documents that nobody holds."""

    def __init__(self, stored: Snapshot | None = None) -> None:
        state = _State(([], []), ([], []), [], {}, 0)
        if stored:
            state = msgspec.msgpack.decode(stored["packed"].data, type=_State)
        self.waiting, self._labelled = Shelf(state.waiting), Shelf(state.labelled)
        # One that is corrected stays until others displace it, so that batching changes nothing.
        self._mistakes = deque(state.mistakes, MISTAKES)
        self.claims, self._number = state.claims, state.number

    def knows(self, keys: list[int]) -> set[int]:
        """Return those of the keys that a change could bear on."""
        mistakes = {key for key, _ in self._mistakes}.intersection(keys)
        return mistakes.union(*(filter(each.entries.__contains__, keys) for each in self._shelves()))

    def find(self, key: int) -> Review | None:
        mistakes = (entry for own, entry in reversed(self._mistakes) if own == key)
        entry = self.waiting.entries.get(key) or self._labelled.entries.get(key) or next(mistakes, None)
        return entry.review if entry else None

    def mistakes(self) -> Iterator[Review]:
        """Yield the latest of each document, newest first. Its labels are those that stand now."""
        seen = set()
        for key, entry in reversed(self._mistakes):
            if not (review := entry.review).id or key not in seen:
                yield review
            seen.add(key)

    def holders(self, now: int) -> dict[int, str]:
        return {key: holder for holder, held in self.claims.items() if held.until > now for key in held.keys}

    def claim(self, claim: Claim) -> None:
        self.claims = {
            holder: held
            for holder, held in self.claims.items()
            if holder != claim.holder and held.until > claim.time
        }
        taken = self.holders(claim.time)
        if keys := [key for key in claim.keys if key not in taken]:
            self.claims[claim.holder] = Held(keys, claim.until)

    def apply(self, changes: Iterable[Change], now: int, max_bytes: float) -> None:
        held = self.holders(now)
        for change in changes:
            match change:
                case Added(key, review) if review.reason == "mistake":
                    self._mistakes.append((key, _entry(review, 0, now)))
                case Added(key, review):
                    self._edit(key, review.revision, review.content)
                    if not (key in self.waiting.entries or key in self._labelled.entries):
                        self._enqueue(key, review, now)
                case Edited(key, revision, content):
                    self._edit(key, revision, content)
                case Labelled():
                    self._label(change, now)
                case Refused(key, revision):
                    if (entry := self.waiting.entries.get(key)) and entry.review.revision == revision:
                        self.waiting.pop(key)
            self._trim(max_bytes, held)

    def erase(self, keys: Iterable[int]) -> None:
        erased = set(keys)
        for key in erased:
            for shelf in self._shelves():
                shelf.pop(key)
        self._change_mistakes(erased, lambda _: None)

    def expire(self, before: int) -> bool:
        """Drop what came before a time, and return whether there was any."""
        old = [
            (shelf, key)
            for shelf in self._shelves()
            for key, _ in takewhile(lambda each: each[1].time < before, shelf.entries.items())
        ]
        for shelf, key in old:
            shelf.pop(key)
        count = len(self._mistakes)
        while self._mistakes and self._mistakes[0][1].time < before:
            self._mistakes.popleft()
        return bool(old) or count > len(self._mistakes)

    def snapshot(self) -> Snapshot:
        stored = self.waiting.stored(), self._labelled.stored(), list(self._mistakes)
        packed = msgspec.msgpack.encode(_State(*stored, self.claims, self._number))
        return {"packed": np.frombuffer(packed, np.uint8), "waiting": len(self.waiting.entries)}

    def _shelves(self) -> tuple[Shelf, Shelf]:
        return self.waiting, self._labelled

    def _enqueue(self, key: int, review: Review, now: int) -> None:
        self._number += 1
        self.waiting.put(key, _entry(review, self._number, now))

    def _edit(self, key: int, revision: int, content: Text) -> None:
        """The join keeps a labelled text as it is, so another text under its id is another document."""
        if entry := self.waiting.entries.get(key):
            edited = replace(entry.review, revision=revision, content=content)
            self.waiting.put(key, _entry(edited, entry.number, entry.time))
        elif (entry := self._labelled.entries.get(key)) and entry.review.revision != revision:
            self._labelled.pop(key)
        self._change_mistakes({key}, lambda old: old if old.revision == revision else None)

    def _label(self, change: Labelled, now: int) -> None:
        def labelled(old: Review) -> Review | None:
            is_same = old.revision == change.revision
            return replace(old, labels=change.labels, labeller=change.labeller) if is_same else None

        key = change.key
        self._change_mistakes({key}, labelled)
        if change.labels is None and key in self.waiting.entries:
            return
        if (entry := self.waiting.pop(key) or self._labelled.pop(key)) and (review := labelled(entry.review)):
            if change.labels is None:
                self._enqueue(key, review, now)
            else:
                self._labelled.put(key, _entry(review, 0, now))

    def _change_mistakes(self, keys: set[int], changed: Callable[[Review], Review | None]) -> None:
        for i, (key, entry) in enumerate(list(self._mistakes)):
            if key in keys:
                new = changed(entry.review)
                self._mistakes[i] = (key if new else 0), _entry(new or _VOID, 0, entry.time)

    def _trim(self, max_bytes: float, held: dict[int, str]) -> None:
        waiting, labelled = self._shelves()
        while waiting.bytes > max_bytes:
            waiting.pop(
                next((key for key in waiting.entries if key not in held), next(iter(waiting.entries)))
            )
        while len(labelled.entries) > (1 if labelled.bytes > _UNDOABLE_SHARE * max_bytes else UNDOABLE):
            labelled.pop(next(iter(labelled.entries)))


_VOID = Review("", 0, Text("", "", {}), "mistake", [], False, 0.0)


def _entry(review: Review, number: int, time: int) -> Entry:
    return Entry(number, time, tuple(review.served), msgspec.msgpack.encode(review))
