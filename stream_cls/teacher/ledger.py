"""What the teacher has said, and how often it was called. It holds hashes and labels, and never a text."""

import hashlib
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np

from stream_cls.batch import DOCUMENT, TEXT, TITLE, Bytes, Documents, Events
from stream_cls.engine.removed import IntSet

MOST_REPLIES = 100_000
_MOST_GRANTS = 1024
_MINUTE = 60_000


class Reply(msgspec.Struct, frozen=True, array_like=True, gc=False):
    record: int  # The key of the record that was answered with it, or 0 if it came too late for that.
    question: int  # The key of what was asked, or 0 if this repeats an earlier reply.
    id: int  # The key of the document's id, by which it is erased.
    labels: tuple[str, ...] | None  # None if the call failed.
    overruled: bool = False  # A person has since labelled that text.


class Claim(msgspec.Struct, frozen=True, array_like=True):
    """Asks for calls, before they are made. It brings its own limit, so that all readers grant the same."""

    id: int
    time: int  # In milliseconds since 1970.
    calls: int
    limit: int
    documents: int  # Read since its author's last claim.


class Note(msgspec.Struct, omit_defaults=True):
    """What is written at one time."""

    claim: Claim | None = None
    replies: list[Reply] = []
    minutes: list[tuple[int, int, int]] = []  # In a snapshot: each minute, with its calls and documents.


class Hour(NamedTuple):
    calls: int
    documents: int


class Ledger:
    """A fold over notes. Repeats have a limit of their own, so that a flood of them displaces no reply."""

    def __init__(self, stored: Bytes | None = None) -> None:
        self.grants: OrderedDict[int, int] = OrderedDict()  # By the id of a recent claim.
        self._replies: OrderedDict[int, Reply] = OrderedDict()  # By record, like the next.
        self._repeats: OrderedDict[int, Reply] = OrderedDict()
        self._by_question: OrderedDict[int, Reply] = OrderedDict()
        self._minutes: dict[int, Hour] = {}
        if stored is not None:
            self.apply(msgspec.msgpack.decode(stored.data, type=Note))

    def __bool__(self) -> bool:
        return bool(self._replies or self._repeats or self._by_question or self._minutes)

    def for_record(self, record: int) -> Reply | None:
        return self._replies.get(record) or self._repeats.get(record)

    def for_question(self, question: int) -> Reply | None:
        return self._by_question.get(question)

    def hour_before(self, time: int) -> Hour:
        """It takes in the whole of the minute in which that hour began."""
        recent = [each for minute, each in self._minutes.items() if minute >= time // _MINUTE - 60]
        return Hour(sum(each.calls for each in recent), sum(each.documents for each in recent))

    def apply(self, note: Note) -> None:
        self._minutes |= {minute: Hour(calls, documents) for minute, calls, documents in note.minutes}
        if note.claim:
            self._grant(note.claim)
        for reply in note.replies:
            if reply.record:
                _put(self._replies if reply.question else self._repeats, reply.record, reply, MOST_REPLIES)
            if reply.question and reply.labels is not None:
                _put(self._by_question, reply.question, reply, MOST_REPLIES)

    def overrule(self, questions: Iterable[int]) -> None:
        for question in questions:
            if reply := self._by_question.get(question):
                self._by_question[question] = msgspec.structs.replace(reply, overruled=True)

    def forget(self, erased: IntSet) -> None:
        for replies in self._replies, self._repeats, self._by_question:
            gone = erased.has(np.array([each.id for each in replies.values()], np.int64))
            for key in np.array(list(replies), np.int64)[gone].tolist():
                del replies[key]

    def whole(self) -> Note:
        """Return the one note that gives this ledger again."""
        others = (each for each in self._by_question.values() if self._replies.get(each.record) is not each)
        by_question = [msgspec.structs.replace(each, record=0) for each in others]
        return Note(
            replies=[*self._replies.values(), *self._repeats.values(), *by_question],
            minutes=[(minute, *each) for minute, each in self._minutes.items()],
        )

    def snapshot(self) -> Bytes:
        return np.frombuffer(msgspec.msgpack.encode(self.whole()), np.uint8)

    def _grant(self, claim: Claim) -> None:
        minute = claim.time // _MINUTE
        granted = max(min(claim.calls, claim.limit - self.hour_before(claim.time).calls), 0)
        calls, documents = self._minutes.get(minute, (0, 0))
        self._minutes = {at: each for at, each in self._minutes.items() if at >= minute - 60}
        self._minutes[minute] = Hour(calls + granted, documents + claim.documents)
        _put(self.grants, claim.id, granted, _MOST_GRANTS)


class Store(Protocol):
    """Where notes are made durable: in a file, or in a group's examples topic."""

    @property
    def ledger(self) -> Ledger: ...

    def claim(self, claim: Claim) -> int:
        """Return how many of the calls may be made."""

    def record(self, replies: list[Reply]) -> None:
        """They are durable, and in the ledger, when this returns."""


def key_of(text: str) -> int:
    """Return 63 bits, never all 0. Whoever writes a document must not be able to choose another's key."""
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1 or 1


def text_of(documents: Documents, i: int) -> str:
    """Return a document as the teacher is given it."""
    return "\n\n".join(filter(None, (documents.part(i, TITLE), documents.part(i, TEXT))))


def unlabelled_in(events: Events) -> list[int]:
    unlabelled = (events.kinds == DOCUMENT) & (events.labels.ends == events.labels.starts)
    return list(np.flatnonzero(unlabelled).tolist())


def record_key(events: Events, i: int, text: str) -> int:
    """A place alone would not do, since a file or a topic may be made anew under its old name."""
    return key_of(f"{events.source}:{events.places[i]}\0{events.ids.text(i)}\0{text}")


def _put(entries: OrderedDict[int, Any], key: int, value: object, most: int) -> None:
    entries[key] = value
    if len(entries) > most:
        entries.popitem(last=False)
