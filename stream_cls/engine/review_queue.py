"""The documents that wait for a person's label, who holds which, and the latest mistakes.

It is a fold over `Change`s, which `engine/review_changes.py` makes from the join's plans. No model reads it.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping
from itertools import islice, takewhile
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import astuple, replace

from stream_cls.batch import Snapshot, Strings
from stream_cls.spans import hashes

# Of the latest labelled documents, and of the latest mistakes: how many are kept so that their labels can be
# changed, and the share of the budget that each may take beside it.
_MOST_KEPT, _KEPT_SHARE = 1000, 1 / 8
_OVERHEAD_BYTES = 320  # What Python takes for a document, beside its packed bytes.

MOST_VERDICTS = 4096

Verdict = Literal["accepted", "near_copy", "disputed", "edited", "labelled", "forgotten"]
"""What became of a conditional label. The join accepted the first three, and refused the others."""


class Served(NamedTuple):
    classes: tuple[int, ...]  # Their ids. None on abstaining.
    confidence: float


class Text(msgspec.Struct, frozen=True, array_like=True):
    title: str
    text: str
    fields: dict[str, str]


class Review(msgspec.Struct, frozen=True, array_like=True):
    id: str  # Empty for a mistake whose document had none.
    revision: int  # See `join/conditions.py`.
    content: Text
    reason: Literal["uncertain", "random", "mistake"]
    served: Served
    labels: list[str] | None = None
    labeller: str = ""


class _Change(msgspec.Struct, frozen=True, array_like=True, tag=str.lower):
    key: int  # The hash of the id, as erasure knows it.


class Added(_Change, frozen=True):
    review: Review


class Edited(_Change, frozen=True):
    revision: int
    content: Text
    served: Served


class Labelled(_Change, frozen=True):
    revision: int
    labels: list[str] | None  # None takes them back.
    labeller: str
    is_repeat: bool


class Dropped(_Change, frozen=True):
    revision: int | None = None  # Any, if it is None.


class Settled(_Change, frozen=True):
    request: int
    verdict: Verdict


class Claim(msgspec.Struct, frozen=True):
    """A holder asks for just these documents. It gets those that nobody else holds."""

    holder: str
    keys: list[int]
    time: int  # Like the next, in milliseconds since 1970.
    until: int


Change = Added | Edited | Labelled | Dropped | Settled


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
        self.entries: dict[int, Entry] = {}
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

    def pop_oldest(self, sparing: Container[int] = ()) -> None:
        """Drop a few at once, since a dictionary is slow to find its first key after deletions."""
        others = (key for key in self.entries if key not in sparing)
        for key in list(islice(others, 1 + len(self.entries) // 1024)) or [next(iter(self.entries))]:
            self.pop(key)

    def replace(self, key: int, revision: int, **changes: Any) -> Review | None:
        """Change a document in its place, and return it. Another revision is another document, and goes."""
        if not (entry := self.entries.get(key)):
            return None
        if (old := entry.review).revision != revision:
            self.pop(key)
            return None
        self.put(key, _entry(new := replace(old, **changes), entry.number, entry.time))
        return new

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
    mistakes: _Stored
    claims: dict[str, Held]
    verdicts: dict[int, Verdict]
    number: int


class ReviewQueue:
    """A full queue drops its oldest documents that nobody holds."""

    def __init__(self, stored: Snapshot | None = None) -> None:
        state = _State(([], []), ([], []), ([], []), {}, {}, 0)
        if stored:
            state = msgspec.msgpack.decode(stored["packed"].data, type=_State)
        self._shelves = Shelf(state.waiting), Shelf(state.labelled), Shelf(state.mistakes)
        self.waiting, self._labelled, self._mistakes = self._shelves
        self.claims, self._number = state.claims, state.number
        self.verdicts = state.verdicts  # By request, oldest first. Any thread may look one up.

    def knows(self, keys: list[int]) -> set[int]:
        """Return those of the keys that a change could bear on."""
        return set().union(
            *(filter(each.entries.__contains__, keys) for each in self._shelves if each.entries)
        )

    def find(self, key: int) -> Review | None:
        return next((each.entries[key].review for each in self._shelves if key in each.entries), None)

    def mistakes(self) -> Iterator[Entry]:
        """Yield them newest first. Each has the labels that stand now, which may no longer differ."""
        return reversed(self._mistakes.entries.values())

    def holders(self, now: int) -> dict[int, str]:
        return {key: holder for holder, held in self.claims.items() if held.until > now for key in held.keys}

    def held_by(self, holder: str) -> list[int]:
        return self.claims[holder].keys if holder in self.claims else []

    def claim(self, claim: Claim) -> None:
        self.claims = {
            holder: held
            for holder, held in self.claims.items()
            if holder != claim.holder and held.until > claim.time
        }
        taken = self.holders(claim.time)
        if keys := [key for key in claim.keys if key not in taken]:
            self.claims[claim.holder] = Held(keys, claim.until)

    def apply(
        self, changes: Iterable[Change], now: int, max_bytes: float, set_aside: Mapping[int, Verdict]
    ) -> None:
        """`set_aside` says, by key, why the model has not learned a label that the join accepted."""
        held = self.holders(now)
        for change in changes:
            match change:
                case Added(key, review) if review.reason == "mistake":
                    self._mistakes.pop(key)
                    self._mistakes.put(key, _entry(review, 0, now))
                case Added(key, review):
                    self._edit(Edited(key, review.revision, review.content, review.served))
                    if not (key in self.waiting.entries or key in self._labelled.entries):
                        self._enqueue(key, review, now)
                case Edited():
                    self._edit(change)
                case Labelled():
                    self._label(change, now)
                case Dropped(key, revision):
                    if (entry := self.waiting.entries.get(key)) and revision in (None, entry.review.revision):
                        self.waiting.pop(key)
                case Settled(key, request, verdict):  # A request that was sent twice keeps its first.
                    own = set_aside.get(key, verdict) if verdict == "accepted" else verdict
                    self.verdicts.setdefault(request, own)
            self._trim(max_bytes, held)

    def erase(self, keys: Iterable[int]) -> None:
        for key in keys:
            for shelf in self._shelves:
                shelf.pop(key)

    def expire(self, before: int) -> bool:
        """Drop what came before a time, and return whether there was any."""
        sizes = [len(shelf.entries) for shelf in self._shelves]
        for shelf in self._shelves:
            for key, _ in list(takewhile(lambda each: each[1].time < before, shelf.entries.items())):
                shelf.pop(key)
        return sizes != [len(shelf.entries) for shelf in self._shelves]

    def snapshot(self) -> Snapshot:
        waiting, labelled, mistakes = (shelf.stored() for shelf in self._shelves)
        packed = msgspec.msgpack.encode(
            _State(waiting, labelled, mistakes, self.claims, self.verdicts, self._number)
        )
        return {
            "packed": np.frombuffer(packed, np.uint8),
            "waiting": sum(len(each.entries) for each in self._shelves),
        }

    def _enqueue(self, key: int, review: Review, now: int) -> None:
        self._number += 1
        self.waiting.put(key, _entry(review, self._number, now))

    def _trim(self, max_bytes: float, held: Container[int]) -> None:
        while self.waiting.bytes > max_bytes:
            self.waiting.pop_oldest(sparing=held)
        for shelf in (self._labelled, self._mistakes):
            while len(shelf.entries) > _MOST_KEPT or shelf.bytes > _KEPT_SHARE * max_bytes:
                shelf.pop_oldest()
        if len(self.verdicts) > MOST_VERDICTS:
            del self.verdicts[next(iter(self.verdicts))]

    def _edit(self, change: Edited) -> None:
        """The join keeps a labelled text as it is, so another text under its id is another document."""
        key, revision, content, served = astuple(change)
        if entry := self.waiting.entries.get(key):
            edited = replace(entry.review, revision=revision, content=content, served=served)
            self.waiting.put(key, _entry(edited, entry.number, entry.time))
        for shelf in (self._labelled, self._mistakes):
            if (entry := shelf.entries.get(key)) and entry.review.revision != revision:
                shelf.pop(key)

    def _label(self, change: Labelled, now: int) -> None:
        key, labels, waits = change.key, change.labels, change.key in self.waiting.entries
        if (change.is_repeat and not waits) or (labels is None and waits):
            return
        self._mistakes.replace(key, change.revision, labels=labels, labeller=change.labeller)
        shelf = self.waiting if waits else self._labelled
        if review := shelf.replace(key, change.revision, labels=labels, labeller=change.labeller):
            shelf.pop(key)
            if labels is None:
                self._enqueue(key, review, now)
            else:
                self._labelled.put(key, _entry(review, 0, now))


def _entry(review: Review, number: int, time: int) -> Entry:
    return Entry(number, time, review.served.classes, msgspec.msgpack.encode(review))
