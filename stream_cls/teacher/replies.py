"""What the teacher has said, and how often it was called. It holds hashes and labels, and never a text."""

import hashlib
from collections import OrderedDict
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
    prompt: int  # The key of what was asked, or 0 if this repeats an earlier reply.
    id: int  # The key of the document's id, by which it is erased.
    labels: tuple[str, ...] | None  # None if the call failed.
    is_label: bool = (
        True  # It is learned. A repeat is not, unless it is for the same id or the first to count.
    )
    is_retried: bool = False  # The failure was not the text's fault, so a copy may be asked about.


class Reservation(msgspec.Struct, frozen=True, array_like=True):
    """Asks for calls, before they are made. It brings its own limit, so that all readers grant the same."""

    id: int
    time: int  # In milliseconds since 1970.
    calls: int
    limit: int
    documents: int  # Read since its author's last reservation.


class Update(msgspec.Struct, omit_defaults=True):
    """What is written at one time."""

    reservation: Reservation | None = None
    replies: list[Reply] = []
    minutes: list[tuple[int, int, int]] = []  # In a snapshot: each minute, with its calls and documents.


class Hour(NamedTuple):
    calls: int
    documents: int


class ReplyCache:
    """A fold over updates. Repeats have a limit of their own, so that a flood of them displaces no reply."""

    def __init__(self, stored: Bytes | None = None) -> None:
        self.grants: OrderedDict[int, int] = OrderedDict()  # By the id of a recent reservation.
        self._replies: OrderedDict[int, Reply] = OrderedDict()  # By record, like the next.
        self._repeats: OrderedDict[int, Reply] = OrderedDict()
        self._by_prompt: OrderedDict[int, Reply] = OrderedDict()
        self._minutes: dict[int, Hour] = {}
        if stored is not None:
            self.apply(msgspec.msgpack.decode(stored.data, type=Update))

    def __bool__(self) -> bool:
        return bool(self._replies or self._repeats or self._by_prompt or self._minutes)

    def for_record(self, record: int) -> Reply | None:
        return self._replies.get(record) or self._repeats.get(record)

    def for_prompt(self, prompt: int) -> Reply | None:
        return self._by_prompt.get(prompt)

    def hour_before(self, time: int) -> Hour:
        """It takes in the whole of the minute in which that hour began."""
        recent = [each for minute, each in self._minutes.items() if minute >= time // _MINUTE - 60]
        return Hour(sum(each.calls for each in recent), sum(each.documents for each in recent))

    def apply(self, update: Update) -> None:
        self._minutes |= {minute: Hour(calls, documents) for minute, calls, documents in update.minutes}
        if update.reservation:
            self._grant(update.reservation)
        for reply in update.replies:
            if reply.record:
                put_bounded(
                    self._replies if reply.prompt else self._repeats, reply.record, reply, MOST_REPLIES
                )
            if reply.prompt and not reply.is_retried:
                put_bounded(self._by_prompt, reply.prompt, reply, MOST_REPLIES)

    def forget(self, erased: IntSet) -> None:
        for replies in self._replies, self._repeats, self._by_prompt:
            gone = erased.has(np.array([each.id for each in replies.values()], np.int64))
            for key in np.array(list(replies), np.int64)[gone].tolist():
                del replies[key]

    def forget_records(self) -> None:
        """Keep the replies for repeated texts alone, so that no replay finds one that was not used."""
        self._replies.clear()
        self._repeats.clear()

    def whole(self) -> Update:
        """Return the one update that gives this cache again."""
        others = (each for each in self._by_prompt.values() if self._replies.get(each.record) is not each)
        by_prompt = [msgspec.structs.replace(each, record=0) for each in others]
        return Update(
            replies=[*self._replies.values(), *self._repeats.values(), *by_prompt],
            minutes=[(minute, *each) for minute, each in self._minutes.items()],
        )

    def snapshot(self) -> Bytes:
        return np.frombuffer(msgspec.msgpack.encode(self.whole()), np.uint8)

    def _grant(self, reservation: Reservation) -> None:
        minute = reservation.time // _MINUTE
        granted = max(min(reservation.calls, reservation.limit - self.hour_before(reservation.time).calls), 0)
        calls, documents = self._minutes.get(minute, (0, 0))
        self._minutes = {at: each for at, each in self._minutes.items() if at >= minute - 60}
        self._minutes[minute] = Hour(calls + granted, documents + reservation.documents)
        put_bounded(self.grants, reservation.id, granted, _MOST_GRANTS)


class ReplyStore(Protocol):
    """Where updates are made durable: in a file, or in a group's examples topic."""

    @property
    def cache(self) -> ReplyCache: ...

    def reserve(self, reservation: Reservation) -> int:
        """Return how many of the calls may be made."""

    def record(self, replies: list[Reply]) -> None:
        """They are durable, and in the cache, when this returns."""


def secure_hash(text: str) -> int:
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
    return secure_hash(f"{events.source}:{events.places[i]}\0{events.ids.text(i)}\0{text}")


def put_bounded(entries: OrderedDict[int, Any], key: int, value: object, most: int) -> None:
    entries[key] = value
    if len(entries) > most:
        entries.popitem(last=False)
