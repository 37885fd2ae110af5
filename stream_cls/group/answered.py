"""Events on their way from the worker that read them to the join of their id."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cls.batch import FIRST_FIELD, LABEL, RETRACTION, Answers, Bytes, Documents, Events, Ints, Strings
from stream_cls.join.transfer import WaitingLabel
from stream_cls.spans import empty_strings, packed

_SOURCE, _ID, _LABEL, _LABELLER, _CONDITION, FIRST_PART = range(6)  # An event's strings.
_ERASURE = RETRACTION + 1  # Among the kinds.


def facts_type(width: int) -> np.dtype[np.void]:
    """Part of the repartition topic's format. `merge_time` is that by which an event is merged."""
    times = [("merge_time", "<i8"), ("time", "<i8"), ("place", "<i8"), ("source_crc", "<u4")]
    answer = [("classes", "<i8", (width,)), ("confidence", "<f4"), ("flags", "u1")]
    return np.dtype([*times, ("kind", "u1"), ("weight", "<f4"), *answer])


class Answered(NamedTuple):
    """Events of any sources, each document with the answer that it was served."""

    facts: NDArray[Any]
    lengths: Ints  # (events, strings)
    data: Bytes  # The strings, one after another.

    @staticmethod
    def of(events: Events, served: Answers, merge_time: Ints) -> "Answered":
        facts = np.empty(len(merge_time), facts_type(served.classes.shape[1]))
        facts["merge_time"], facts["time"], facts["place"] = merge_time, events.times, events.places
        facts["kind"], facts["weight"] = events.kinds, events.weights
        if events.erasures is not None:
            facts["kind"][events.erasures] = _ERASURE
        facts["classes"], facts["confidence"], facts["flags"] = served
        facts["source_crc"] = zlib.crc32(events.source.encode())
        source = np.frombuffer(events.source.encode(), np.uint8)
        starts, ends = np.zeros((2, len(merge_time), FIRST_PART + events.documents.starts.shape[1]), np.int64)
        ends[:, _SOURCE], buffers = len(source), [source]
        for at, strings in (
            (_ID, events.ids),
            (_LABEL, events.labels),
            (_LABELLER, events.labellers or empty_strings(len(merge_time))),
            (_CONDITION, events.conditions or empty_strings(len(merge_time))),
            (np.s_[FIRST_PART:], events.documents),
        ):
            shift = sum(map(len, buffers))
            starts[:, at], ends[:, at] = strings.starts + shift, strings.ends + shift
            buffers.append(strings.data)
        return Answered(facts, ends - starts, packed(np.concatenate(buffers), starts, ends))

    @staticmethod
    def of_labels(labels: Sequence[WaitingLabel], width: int) -> "Answered":
        """They have no fields, and come before all that is read."""
        facts = np.zeros(len(labels), facts_type(width))
        ids, texts, sources, labellers, facts["weight"], facts["place"], facts["time"] = zip(
            *labels, strict=True
        )
        facts["kind"] = LABEL
        data, starts, ends = Documents.of(
            sources, ids, texts, labellers, *[[""] * len(labels)] * (1 + FIRST_FIELD)
        )
        return Answered(facts, ends - starts, packed(data, starts, ends))

    @staticmethod
    def concatenated(parts: Sequence["Answered"]) -> "Answered":
        return parts[0] if len(parts) == 1 else Answered._make(map(np.concatenate, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        return len(self.facts)

    @property
    def merge_time(self) -> Ints:
        return self.facts["merge_time"]

    @property
    def sizes(self) -> Ints:
        return np.asarray(self.lengths.sum(axis=1) + self.facts.itemsize + 4 * self.lengths.shape[1])

    def time_spans(self) -> dict[int, tuple[int, int]]:
        """Return the merge times of each source's first and last event, by the CRC of its name."""
        crcs = self.facts["source_crc"]
        sources, firsts = np.unique(crcs, return_index=True)
        lasts = self.size - 1 - np.unique(crcs[::-1], return_index=True)[1]
        spans = zip(self.merge_time[firsts].tolist(), self.merge_time[lasts].tolist(), strict=True)
        return dict(zip(sources.tolist(), spans, strict=True))

    def take(self, chosen: Ints) -> "Answered":
        ends = self.lengths.sum(axis=1).cumsum()
        lengths = self.lengths[chosen]
        data = packed(self.data, ends[chosen] - lengths.sum(axis=1), ends[chosen])
        return Answered(self.facts[chosen], lengths, data)

    def split(self, count: int) -> tuple["Answered", "Answered"]:
        at = self.lengths[:count].sum()
        first = Answered(self.facts[:count], self.lengths[:count], self.data[:at])
        return first, Answered(self.facts[count:], self.lengths[count:], self.data[at:])

    def pieces(self, room: int) -> Iterator["Answered"]:
        """Each ends with the event that fills its room."""
        rest = self
        while rest.size:
            piece, rest = rest.split(int(rest.sizes.cumsum().searchsorted(room)) + 1)
            yield piece

    def with_fields(self, given: Sequence[str], wanted: Sequence[str]) -> "Answered":
        """What was sent before a change of settings may have other fields. One that it lacks is empty."""
        if list(given) == list(wanted):
            return self
        first = FIRST_PART + FIRST_FIELD
        columns = [*range(first), *(first + given.index(field) if field in given else -1 for field in wanted)]
        starts, ends = (np.pad(each, ((0, 0), (0, 1)))[:, columns] for each in self._spans())
        return Answered(self.facts, np.ascontiguousarray(ends - starts), packed(self.data, starts, ends))

    def unpack(self) -> tuple[Events, Strings, Answers]:
        """Return the events, the source of each, and what was served."""
        starts, ends = self._spans()
        sources, ids, labels, labellers, conditions = (
            Strings(self.data, starts[:, at].copy(), ends[:, at].copy())
            for at in (_SOURCE, _ID, _LABEL, _LABELLER, _CONDITION)
        )
        documents = Documents(self.data, starts[:, FIRST_PART:].copy(), ends[:, FIRST_PART:].copy())
        places, kinds, weights, times, *served = (
            self.facts[name].copy()
            for name in ("place", "kind", "weight", "time", "classes", "confidence", "flags")
        )
        events = Events(
            "", np.arange(self.size), places, kinds, ids, documents, labels, weights, times, labellers
        )
        events.conditions = conditions
        if (erasures := kinds == _ERASURE).any():
            events.erasures, kinds[erasures] = erasures, RETRACTION
        return events, sources, Answers._make(served)

    def _spans(self) -> tuple[Ints, Ints]:
        ends = self.lengths.cumsum().reshape(self.lengths.shape)
        return ends - self.lengths, ends
