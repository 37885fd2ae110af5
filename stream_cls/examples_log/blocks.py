"""What the log holds of each label, in columns, and the blocks in which that is stored.

A block is a header and then `Columns` in MessagePack. The header is little-endian:

    CRC-32C of all that follows | the size of the columns | the block's number | `after` | `written`
"""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import msgspec
import numpy as np
from crc32c import crc32c
from numpy.typing import NDArray

from stream_cls.batch import (
    FIRST_FIELD,
    LABEL_ACTIONS,
    PREDICT,
    Answers,
    Documents,
    Events,
    Flags,
    Ints,
    Operations,
    Strings,
)
from stream_cls.engine import Outcome
from stream_cls.errors import StateError
from stream_cls.spans import packed

HEADER = struct.Struct("<IIqqq")
_CHECKSUM_BYTES = 4
_COPIED = ("weights", "serials", "previous_weights", "previous_serials")


class DamagedLog(StateError):
    """Part of the examples log cannot be read."""


def _facts_type(width: int) -> np.dtype[np.void]:
    label = [("actions", "u1"), ("weights", "<f4"), ("serials", "<i8"), ("keys", "<i8"), ("times", "<i8")]
    previous = [("previous_weights", "<f4"), ("previous_serials", "<i8"), ("previous_keys", "<i8")]
    context = [("answered", "<i8"), ("classes", "<i8", (width,)), ("confidences", "<f4"), ("flags", "u1")]
    return np.dtype([*label, *previous, *context])


@dataclass(slots=True)
class Examples:
    """Labels, corrections, repeats and retractions, as the join passed them on and in their order."""

    facts: NDArray[Any]  # The fields of `Operations` and `Answers` that hold numbers, and the times.
    ids: Strings
    labellers: Strings
    labels: Strings
    previous_labels: Strings
    documents: Documents
    fields: Sequence[str]  # The documents' further parts.

    @staticmethod
    def of(
        operations: Operations,
        answers: Answers,
        ids: Strings,
        labellers: Strings,
        times: Ints,
        fields: Sequence[str],
    ) -> "Examples":
        """Each argument but the last has a row for each operation. Those without a label are left out."""
        rows = np.flatnonzero(operations.actions & LABEL_ACTIONS)
        served = answers.followed_by(operations.recalled).take(operations.served[rows])
        facts = np.empty(len(rows), _facts_type(served.classes.shape[1]))
        facts["actions"], facts["times"] = operations.actions[rows] & ~np.uint8(PREDICT), times[rows]
        facts["classes"], facts["confidences"], facts["flags"] = served
        for name in _COPIED:
            facts[name] = getattr(operations, name)[rows]
        for name, usual in ("keys", "serials"), ("previous_keys", "previous_serials"):
            facts[name] = facts[usual] if (own := getattr(operations, name)) is None else own[rows]
        facts["answered"] = -1 if operations.answered is None else operations.answered[rows]
        strings = (
            each.take(rows) for each in (ids, labellers, operations.labels, operations.previous_labels)
        )
        return Examples(facts, *strings, operations.documents.take(rows), fields)  # type: ignore[call-arg,arg-type]

    @staticmethod
    def learned_in(events: Events, outcome: Outcome, fields: Sequence[str], now: int) -> "Examples":
        """A label that has no time of its own gets `now`, in milliseconds since 1970."""
        plan, decisions = outcome.plan, outcome.decisions
        ids, times = events.ids.take(plan.events), np.where(plan.times > 0, plan.times, now)
        examples = Examples.of(plan.operations, decisions.answers, ids, plan.labellers, times, fields)
        if not decisions.published:
            examples.facts["answered"] = -1
        return examples

    @staticmethod
    def none(width: int) -> "Examples":
        return Columns([], width, b"", [b""] * 5, [b""] * 5).examples()

    @property
    def size(self) -> int:
        return len(self.facts)

    @property
    def serials(self) -> Ints:
        return self.facts["serials"].copy()

    def take(self, chosen: Ints | Flags | slice) -> "Examples":
        return Examples(
            self.facts[chosen],
            self.ids.take(chosen),
            self.labellers.take(chosen),
            self.labels.take(chosen),
            self.previous_labels.take(chosen),
            self.documents.take(chosen),
            self.fields,
        )

    def operations(self, fields: Sequence[str]) -> Operations:
        """Return them for a learner that reads these fields. One that was not logged is empty."""
        own = {name: self.facts[name].copy() for name in self.facts.dtype.names or ()}
        given = [*self.fields]
        parts = [*range(FIRST_FIELD), *(FIRST_FIELD + given.index(f) if f in given else -1 for f in fields)]
        data, *spans = self.documents
        starts, ends = (np.pad(each, ((0, 0), (0, 1))).take(parts, axis=1) for each in spans)
        return Operations(
            documents=Documents(data, starts, ends),
            labels=self.labels,
            previous_labels=self.previous_labels,
            served=np.arange(self.size, 2 * self.size),
            recalled=Answers(own["classes"], own["confidences"], own["flags"]),
            **{name: own[name] for name in ("actions", *_COPIED, "answered", "keys", "previous_keys")},
        )

    def columns(self) -> "Columns":
        """Return a copy that shares nothing with the batch."""
        strings = self.ids, self.labellers, self.labels, self.previous_labels, self.documents
        return Columns(
            [*self.fields],
            self.facts["classes"].shape[1],
            self.facts.tobytes(),
            [(each.ends - each.starts).astype("<i4").tobytes() for each in strings],
            [packed(*each).tobytes() for each in strings],
        )


class Columns(msgspec.Struct):
    fields: list[str]
    width: int
    facts: bytes
    lengths: list[bytes]  # For each column of strings, like the next.
    data: list[bytes]

    @staticmethod
    def concatenated(parts: Sequence["Columns"]) -> "Columns":
        lengths, data = (
            [b"".join(column) for column in zip(*(getattr(part, name) for part in parts), strict=True)]
            for name in ("lengths", "data")
        )
        return Columns(parts[0].fields, parts[0].width, b"".join(part.facts for part in parts), lengths, data)

    @property
    def size(self) -> int:
        return len(self.facts) + sum(map(len, self.data))

    def examples(self) -> Examples:
        columns = []
        for lengths, data in zip(self.lengths, self.data, strict=True):
            sizes = np.frombuffer(lengths, "<i4").astype(np.int64)
            ends = sizes.cumsum()
            columns.append(Strings(np.frombuffer(bytearray(data), np.uint8), ends - sizes, ends))
        ids, labellers, labels, previous, (text, starts, ends) = columns
        documents = Documents(
            text, *(each.reshape(-1, FIRST_FIELD + len(self.fields)) for each in (starts, ends))
        )
        facts = np.frombuffer(self.facts, _facts_type(self.width))
        return Examples(facts, ids, labellers, labels, previous, documents, self.fields)


class Block(NamedTuple):
    after: int  # The serial of the last label before it.
    written: int  # When its first label reached the log, in milliseconds since 1970.
    examples: Examples


def encode_block(number: int, after: int, written: int, columns: Columns) -> bytearray:
    block = bytearray(HEADER.size)
    msgspec.msgpack.Encoder().encode_into(columns, block, HEADER.size)
    HEADER.pack_into(block, 0, 0, len(block) - HEADER.size, number, after, written)
    block[:_CHECKSUM_BYTES] = crc32c(memoryview(block)[_CHECKSUM_BYTES:]).to_bytes(_CHECKSUM_BYTES, "little")
    return block


def decode_block(block: bytes | bytearray, place: str) -> Block:
    checksum, _, _, after, written = HEADER.unpack_from(block)
    if checksum != crc32c(memoryview(block)[_CHECKSUM_BYTES:]):
        raise DamagedLog(f"the examples log is damaged in {place}")
    columns = msgspec.msgpack.decode(memoryview(block)[HEADER.size :], type=Columns)
    return Block(after, written, columns.examples())


class ExampleLog(Protocol):
    """It belongs to one learner, and ends where that stands, even if both go on while it is read."""

    @property
    def start(self) -> int:
        """It holds every label after this serial, but for those that were erased."""

    def read(self) -> Iterator[Block]:
        """Each block takes a short while to fetch, and may be empty."""
