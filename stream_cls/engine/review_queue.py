"""The documents that wait for a person's label, who holds which, and the latest mistakes.

It is a fold over `Change`s, which `engine/review_changes.py` makes from the join's plans. No model reads it.
A document waits for as long as no label of it stands in the model, and always has its latest text.
"""

import math
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import islice
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from stream_cls.batch import Snapshot, Strings
from stream_cls.engine.learner import Learner
from stream_cls.engine.review_labels import Remembered, Verdict, key_of_labels, standing_of, verdict_on
from stream_cls.spans import hashes

# Of the latest labelled documents, and of the latest mistakes: how many are kept so that their labels can be
# changed, and the share of the budget that each may take beside it.
_MOST_KEPT, _KEPT_SHARE = 1000, 1 / 8
_OVERHEAD_BYTES = 320  # What Python takes for a document, beside its packed bytes.
_EXPIRY_STEP_MS = 1000

MOST_VERDICTS = 4096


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


class _Change(msgspec.Struct, frozen=True, array_like=True, tag=str.lower):
    key: int  # The hash of the id, as erasure knows it.


class Added(_Change, frozen=True):
    review: Review
    has_past: bool = False  # The join takes it for a version of the document that had this id.


class Edited(_Change, frozen=True):
    revision: int
    content: Text
    served: Served
    is_remembered: bool  # The join keeps a labelled text in place of its edits.
    has_past: bool = False


class Labelled(_Change, frozen=True):
    revision: int
    labels: list[str] | None  # None takes them back.
    labeller: str
    is_repeat: bool
    example: int  # Its key in `engine/standing.py`.


class Dropped(_Change, frozen=True):
    refused: tuple[int, int] | None = None  # If given, it goes only if this is its `Entry.condition`.


class Settled(_Change, frozen=True):
    request: int
    verdict: Verdict
    example: int  # 0 if the join refused it.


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
    remembered: Remembered | None = None  # None while the join has this very text, and has had no label.

    @property
    def review(self) -> Review:
        return _reviews.decode(self.packed)

    def condition(self, learner: Learner) -> tuple[int, int]:
        """Return the revision and the key of the label that the join should have."""
        revision, labels, *_ = self.remembered or (self.review.revision, None)
        return revision, key_of_labels(labels, learner)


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
        number, time, served, packed, remembered = entry
        self.entries[key] = Entry(number, time, self._answers.setdefault(served, served), packed, remembered)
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
        self._expired_before = -math.inf

    def knows(self, keys: list[int]) -> set[int]:
        """Return those of the keys that a change could bear on."""
        return set().union(
            *(filter(each.entries.__contains__, keys) for each in self._shelves if each.entries)
        )

    def find(self, key: int) -> list[Entry]:
        """A mistake keeps the text that was labelled, so a document may be there in two revisions."""
        return [each.entries[key] for each in self._shelves if key in each.entries]

    def mistakes(self) -> Iterator[Entry]:
        """Yield them newest first. The label that stands now may no longer differ from the answer."""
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
        self, changes: Iterable[Change], now: int, learner: Learner, serial_of: Callable[[int], int] = int
    ) -> None:
        """The learner must have had their labels. `serial_of` gives the serial of an example, by its key."""
        held, max_bytes = self.holders(now), learner.settings.review.max_mib * 2**20
        for change in changes:
            match change:
                case Added(key, review) if review.reason == "mistake":
                    self._mistakes.pop(key)
                    self._mistakes.put(key, _entry(review, 0, now))
                case Added(key, review, has_past):
                    self._edit(Edited(key, review.revision, review.content, review.served, True, has_past))
                    if not (key in self.waiting.entries or key in self._labelled.entries):
                        self._enqueue(key, _entry(review, 0, now))
                case Edited():
                    self._edit(change)
                case Labelled(example=example):
                    self._label(change, serial_of(example), now, learner)
                case Dropped(key, refused):
                    entry = self.waiting.entries.get(key)
                    if entry and refused in (None, entry.condition(learner)):
                        self.waiting.pop(key)
                case Settled(_, request, verdict, example):  # A request that was sent twice keeps its first.
                    own = verdict_on(serial_of(example), learner) if example else verdict
                    self.verdicts.setdefault(request, own)
            self._trim(max_bytes, held)

    def follow(self, learner: Learner) -> None:
        """After an operator's change, move each document that has lost its label, or regained it."""
        for shelf in (self.waiting, self._labelled):
            for key, entry in [each for each in shelf.entries.items() if each[1].remembered]:
                if bool(standing_of(entry.remembered, learner)) == (shelf is self.waiting):
                    self._shelve(key, entry, learner)
        self._trim(learner.settings.review.max_mib * 2**20, self.holders(0))

    def erase(self, keys: Iterable[int]) -> None:
        for key in keys:
            for shelf in self._shelves:
                shelf.pop(key)

    def expire(self, before: int) -> bool:
        """Drop what came before a time, and return whether there was any. It looks once a second at most."""
        if 0 <= before - self._expired_before < _EXPIRY_STEP_MS:
            return False
        self._expired_before, sizes = before, [len(shelf.entries) for shelf in self._shelves]
        for shelf in self._shelves:  # A document that has come back is older than those ahead of it.
            for key in [key for key, entry in shelf.entries.items() if entry.time < before]:
                shelf.pop(key)
        return sizes != [len(shelf.entries) for shelf in self._shelves]

    def snapshot(self) -> Snapshot:
        waiting, labelled, mistakes = (shelf.stored() for shelf in self._shelves)
        packed = msgspec.msgpack.encode(
            _State(waiting, labelled, mistakes, self.claims, self.verdicts, self._number)
        )
        return {"packed": np.frombuffer(packed, np.uint8)}

    def _enqueue(self, key: int, entry: Entry) -> None:
        self._number += 1
        self.waiting.put(key, entry._replace(number=self._number))

    def _shelve(self, key: int, entry: Entry, learner: Learner) -> None:
        """Put a document where its label says. One that goes on waiting keeps its place."""
        self._labelled.pop(key)
        if standing_of(entry.remembered, learner):
            self.waiting.pop(key)
            self._labelled.put(key, entry)
        elif old := self.waiting.entries.get(key):
            self.waiting.put(key, entry._replace(time=old.time))
        else:
            self._enqueue(key, entry)

    def _trim(self, max_bytes: float, held: Container[int]) -> None:
        while self.waiting.bytes > max_bytes:
            self.waiting.pop_oldest(sparing=held)
        for shelf in (self._labelled, self._mistakes):
            while len(shelf.entries) > _MOST_KEPT or shelf.bytes > _KEPT_SHARE * max_bytes:
                shelf.pop_oldest()
        if len(self.verdicts) > MOST_VERDICTS:
            del self.verdicts[next(iter(self.verdicts))]

    def _edit(self, change: Edited) -> None:
        """A label is not for a later text without a past. One that was retracted may yet stand again."""
        key, content = change.key, change.content
        outdated = (self._mistakes,) if change.has_past else (self._labelled, self._mistakes)
        for shelf in outdated if change.is_remembered else ():
            if (entry := shelf.entries.get(key)) and entry.review.revision != change.revision:
                shelf.pop(key)
        for shelf in (self.waiting, self._labelled):
            if not (entry := shelf.entries.get(key)):
                continue
            if change.is_remembered or content.text or not entry.review.content.text:  # Not a bare title.
                review = replace(
                    entry.review, revision=change.revision, content=content, served=change.served
                )
                if (remembered := entry.remembered) and change.is_remembered:
                    remembered = remembered._replace(revision=change.revision) if change.has_past else None
                shelf.put(key, _entry(review, entry.number, entry.time, remembered))

    def _label(self, change: Labelled, serial: int, now: int, learner: Learner) -> None:
        key, waits, example = change.key, change.key in self.waiting.entries, change.example
        entry = self.waiting.entries.get(key) or self._labelled.entries.get(key)
        if change.is_repeat:  # The learner goes on knowing it by the key of the label that it repeats.
            if not (waits and entry):
                return
            example, serial = entry.remembered[-2:] if entry.remembered else (0, 0)
        example = 0 if learner.frozen else example
        if change.labels is None:  # The learner goes on knowing it by the label that was taken back.
            last = entry or self._mistakes.entries.get(key)
            example, serial = last.remembered[-2:] if last and last.remembered else (0, 0)
        remembered = Remembered(change.revision, change.labels, change.labeller, example, serial)
        if mistake := self._mistakes.entries.get(key):
            if mistake.review.revision == change.revision:
                self._mistakes.put(key, mistake._replace(remembered=remembered))
            else:
                self._mistakes.pop(key)
        if entry:
            self._shelve(key, entry._replace(time=now, remembered=remembered), learner)


def _entry(review: Review, number: int, time: int, remembered: Remembered | None = None) -> Entry:
    return Entry(number, time, review.served.classes, msgspec.msgpack.encode(review), remembered)
