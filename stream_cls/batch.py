"""The arrays that pass between stages. Each type holds a whole batch, one entry per event or operation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from stream_cls.compiled import kernel

Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Ints = NDArray[np.int64]
Int32s = NDArray[np.int32]
Keys = NDArray[np.uint64]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]

Snapshot = dict[str, Any]
"""A part's state: nested dictionaries of JSON values and arrays. The arrays are views, not copies."""


class Strings(NamedTuple):
    """UTF-8 strings in one writable buffer: string i is data[starts[i]:ends[i]]."""

    data: Bytes
    starts: Ints
    ends: Ints

    @staticmethod
    def of(strings: Sequence[str | None]) -> "Strings":
        """Pack a list or tuple of strings. None becomes the empty string."""
        # MessagePack copies all strings into one buffer with no Python call for each.
        packed = bytearray()
        _packer.encode_into(strings, packed)
        spans = np.empty((2, len(strings)), np.int64)
        result = Strings(np.frombuffer(packed, np.uint8), spans[0], spans[1])
        _locate_packed_strings(*result)
        return result

    @property
    def size(self) -> int:
        return len(self.starts)

    def raw(self, i: int) -> bytes:
        return self.data[self.starts[i] : self.ends[i]].tobytes()

    def text(self, i: int) -> str:
        return self.raw(i).decode()

    def take(self, chosen: Ints | Flags | slice) -> "Strings":
        return Strings(self.data, self.starts[chosen], self.ends[chosen])


_packer = msgspec.msgpack.Encoder()


@kernel
def _locate_packed_strings(packed: Bytes, starts: Ints, ends: Ints) -> None:
    """Find each string of a MessagePack array that holds only strings and nils."""
    at = 1 if len(starts) < 16 else 3 if len(starts) < 65536 else 5
    for i in range(len(starts)):
        tag, length = int(packed[at]), 0
        at += 1
        if tag < 0xC0:
            length = tag & 31
        elif tag > 0xC0:
            for _ in range(1 << (tag - 0xD9)):
                length = length << 8 | int(packed[at])
                at += 1
        starts[i] = at
        at += length
        ends[i] = at


TITLE, TEXT, FIRST_FIELD = 0, 1, 2


class Documents(NamedTuple):
    """Part p of document i is data[starts[i, p]:ends[i, p]], in valid UTF-8.

    The parts are the title, the text, and then the fields of `Settings.event_fields`.
    """

    data: Bytes
    starts: Ints
    ends: Ints

    @staticmethod
    def of(*parts: Sequence[str | None]) -> "Documents":
        """Pack one list for each part: titles, texts, and any further fields."""
        interleaved: list[str | None] = [None] * (len(parts) * len(parts[0]))
        for p, part in enumerate(parts):
            interleaved[p :: len(parts)] = part
        data, starts, ends = Strings.of(interleaved)
        return Documents(data, starts.reshape(-1, len(parts)), ends.reshape(-1, len(parts)))

    @property
    def size(self) -> int:
        return len(self.starts)

    def part(self, i: int, p: int) -> str:
        return self.data[self.starts[i, p] : self.ends[i, p]].tobytes().decode()

    def take(self, chosen: Ints | Flags | slice) -> "Documents":
        return Documents(self.data, self.starts[chosen], self.ends[chosen])


@dataclass(slots=True)
class Records:
    """Consecutive undecoded records of one file or partition."""

    source: str  # "in.jsonl" or "topic/3". A record's place is f"{source}:{places[i]}".
    values: Sequence[bytes | None]  # One JSON text each; None is a Kafka tombstone.
    places: Ints  # Line numbers or offsets.
    keys: Sequence[bytes | None] | None = None
    times: Ints | None = None  # Kafka's record times, in milliseconds since 1970.
    partition: int = 0
    headers: Sequence[Sequence[tuple[str, bytes | None]] | None] | None = None  # None if no record has any.

    def take(self, part: slice) -> "Records":
        keys, times = self.keys and self.keys[part], None if self.times is None else self.times[part]
        headers = self.headers and self.headers[part]
        return Records(
            self.source, self.values[part], self.places[part], keys, times, self.partition, headers
        )


DOCUMENT, LABEL, RETRACTION = 0, 1, 2


@dataclass(slots=True)
class Events:
    """The valid events among some `Records`, in order."""

    source: str
    records: Ints  # Each event's index among the records.
    places: Ints
    kinds: Bytes  # DOCUMENT (with or without a label), LABEL or RETRACTION.
    ids: Strings  # Empty when there is none.
    documents: Documents  # A conditional LABEL may have one, in case the join has forgotten it.
    labels: Strings  # See `stream_cls.labels`. Empty when there is none.
    weights: Floats  # 0 when the event gives none.
    times: Ints  # Milliseconds since 1970; 0 when unknown.
    # Each of these is None if no event has it.
    labellers: Strings | None = None
    erasures: Flags | None = None  # The retractions that also ask for their document to be erased.
    kept: Strings | None = None  # JSON members to copy into the event's prediction.
    conditions: Strings | None = None  # See `stream_cls.labels.condition`. Empty when there is none.

    def take(self, chosen: Ints | slice) -> "Events":
        return Events(
            self.source,
            self.records[chosen],
            self.places[chosen],
            self.kinds[chosen],
            self.ids.take(chosen),
            self.documents.take(chosen),
            self.labels.take(chosen),
            self.weights[chosen],
            self.times[chosen],
            self.labellers and self.labellers.take(chosen),
            None if self.erasures is None else self.erasures[chosen],
            self.kept and self.kept.take(chosen),
            self.conditions and self.conditions.take(chosen),
        )


PREDICT, UNLEARN, LEARN, REPEAT, IF_STANDING = 1, 2, 4, 8, 16
LABEL_ACTIONS = UNLEARN | LEARN | REPEAT | IF_STANDING
TAUGHT = 32  # Qualifies LEARN: the label is a language model's, and so is no evidence of what is right.


ABSTAINED, FORCED, DOUBTED, AUDITED = 1, 2, 4, 8  # The last two: sent for review, as unsure or at random.
ASKED = 16  # Given after the teacher's reply.
UNSERVED = 64  # Given while training on history, so that nobody saw it. The join keeps 128 for itself.
NO_CLASS = -1
LEAST_PROBABILITY = 2.0**-23  # For log loss, as scikit-learn has it for float32.


class Answers(NamedTuple):
    """What was served for some documents, in the form that is remembered for a late label."""

    classes: Ints  # (documents, Settings.answer_width) `labels.class_id`s; 0 pads.
    confidences: Floats
    flags: Bytes

    @staticmethod
    def blank(size: int, width: int) -> "Answers":
        return Answers(
            np.zeros((size, width), np.int64), np.zeros(size, np.float32), np.zeros(size, np.uint8)
        )

    def take(self, chosen: Ints | slice) -> "Answers":
        return Answers(self.classes[chosen], self.confidences[chosen], self.flags[chosen])

    def followed_by(self, more: "Answers") -> "Answers":
        if not len(more.flags):  # Then its width means nothing.
            return self
        pairs: Any = zip(self, more, strict=True)
        return Answers._make(np.concatenate(pair) for pair in pairs)


_NOTHING_RECALLED = Answers.blank(0, 1)


@dataclass(slots=True)
class Operations:
    """What the model must do, in order. One operation predicts, then unlearns, then learns.

    A first label is LEARN, a correction is UNLEARN | LEARN, and a retraction is UNLEARN.
    REPEAT gives the previous label again. It is learned only if the model has discarded it.
    IF_STANDING qualifies UNLEARN: the label was retracted before, which may not have reached the model.
    """

    actions: Bytes
    documents: Documents
    labels: Strings  # To learn.
    weights: Floats  # Positive.
    serials: Ints  # Rises by one with each operation that has a label action; the first is 1.
    previous_labels: Strings  # To unlearn, with the weight and serial that they were learned under.
    previous_weights: Floats
    previous_serials: Ints
    served: Ints  # Which answer a label scores: j < n is operation j's, n + j is recalled[j], -1 is none.
    recalled: Answers  # Served in earlier batches.
    # For an operation that learns: the documents answered since the last one that did, its own included.
    # -1 where that is not known, and None if it is known for none.
    answered: Ints | None = None
    # What the join calls each label and each previous one. None if it calls them by their serials.
    keys: Ints | None = None
    previous_keys: Ints | None = None

    @staticmethod
    def without_past(
        actions: Bytes, documents: Documents, labels: Strings, weights: Floats, serials: Ints
    ) -> "Operations":
        """For documents that bring their own labels, if any, which score their own answers."""
        zeros = np.zeros(len(actions), np.int64)
        return Operations(
            actions=actions,
            documents=documents,
            labels=labels,
            weights=weights,
            serials=serials,
            previous_labels=Strings(labels.data, zeros, zeros),
            previous_weights=np.zeros(len(actions), np.float32),
            previous_serials=zeros,
            served=np.arange(len(actions)),
            recalled=_NOTHING_RECALLED,
        )


class DueAnswers(NamedTuple):
    """The answers whose time for a label ran out in a batch, oldest first. A key names a document."""

    keys: Ints  # 0 for an answer that counts for nothing, since its id has gone to another document.
    served: Answers
    # By key, the class ids of the label that stands now, or None if none does. It has the labels of these
    # answers, and each label that changed in the batch, whether its answer is due or not.
    labels: dict[int, list[int] | None]


class Features(NamedTuple):
    """Sparse raw counts. Document i has the entries from offsets[i] up to offsets[i + 1]."""

    offsets: Ints
    keys: Keys  # Well-mixed hashes, distinct within a document.
    counts: Floats  # Occurrences; one in an upweighted place counts for more than 1.
    scales: Floats  # The weight of the feature's kind: 1 for a word, less for a bigram.
    blank: Flags  # For each document: its title and text hold nothing but white space.
    forced: Int32s  # For each document: the index in `Settings.rules` of the rule that forces it, or -1.

    def take(self, part: slice) -> "Features":
        offsets = self.offsets[part.start : part.stop + 1]
        entries = slice(offsets[0], offsets[-1])
        keys, counts, scales = self.keys[entries], self.counts[entries], self.scales[entries]
        return Features(offsets - offsets[0], keys, counts, scales, self.blank[part], self.forced[part])
