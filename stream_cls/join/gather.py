"""Brings a batch's strings and the stored records of its ids into one buffer, for the planner."""

import functools
import hashlib

import numpy as np

from stream_cls.batch import DOCUMENT, Documents, Events, Ints, Strings
from stream_cls.distinct import distinct
from stream_cls.join.conditions import conditions_of
from stream_cls.join.index import SIZE_BITS, Index, look_up
from stream_cls.join.plan import Incoming
from stream_cls.join.records import FIRST_PART, HEADER_BYTES, ID, LABEL_TEXT, Buffer, first_damaged
from stream_cls.join.store import DocumentStore, damage, read_scattered
from stream_cls.join.taught import are_taught
from stream_cls.labels import spelling_id, unpack_labels


class Gatherer:
    def __init__(self, store: DocumentStore, *, multi_label: bool, width: int) -> None:
        self._store = store
        self._multi_label, self._width = multi_label, width

    def gather(
        self,
        events: Events,
        documents: Documents,
        sources: Strings,
        index: Index,
        head: int,
        clock_rows: Ints,
    ) -> tuple[Incoming, Buffer, int]:
        """Return the events, their buffer, and the offset from which it has room for new records."""
        size, parts = documents.starts.shape
        id_keys, locators = np.empty(size, np.int64), np.empty(size, np.int64)
        stored, recalled = np.full(size, -1), np.empty(0, np.uint8)
        if look_up(index.slots, *events.ids, id_keys, locators):
            found = locators != 0
            recalled, stored[found] = read_scattered(self._store, locators[found], head)

        labellers = events.labellers or sources._replace(ends=sources.starts)
        pieces = (recalled, sources.data, labellers.data, events.ids.data, events.labels.data, documents.data)
        offsets, used = {}, 0
        for piece in pieces:
            if id(piece) not in offsets:  # The strings of events often share their bytes.
                offsets[id(piece)], used = used, used + len(piece)
        overhead = HEADER_BYTES + 8 * self._width + 4 * (FIRST_PART + parts) + 8
        buffer = Buffer.over(np.empty(_padded(2 * used + size * overhead), np.uint8))
        for piece in {id(piece): piece for piece in pieces}.values():
            buffer.data[offsets[id(piece)] :][: len(piece)] = piece
        if len(recalled) and (damaged := first_damaged(buffer, stored, len(recalled))) >= 0:
            raise damage(locators[damaged] >> SIZE_BITS)

        starts, ends = np.empty((2, size, FIRST_PART + parts), np.int64)
        for column, strings in (ID, events.ids), (LABEL_TEXT, events.labels), (np.s_[FIRST_PART:], documents):
            np.add(strings.starts, offsets[id(strings.data)], out=starts[:, column])
            np.add(strings.ends, offsets[id(strings.data)], out=ends[:, column])
        conditional, seen = np.zeros(size, np.bool_), np.empty((size, 2), np.int64)
        for e, condition in conditions_of(events).items():
            conditional[e], seen[e] = True, (condition.revision, condition.label_key)
        incoming = Incoming(
            kinds=events.kinds,
            starts=starts,
            ends=ends,
            id_keys=id_keys,
            label_keys=self._label_keys(events),
            weights=events.weights,
            times=events.times,
            places=events.places,
            stored=stored,
            source_starts=sources.starts + offsets[id(sources.data)],
            source_ends=sources.ends + offsets[id(sources.data)],
            labeller_starts=labellers.starts + offsets[id(labellers.data)],
            labeller_ends=labellers.ends + offsets[id(labellers.data)],
            clock_rows=clock_rows,
            conditional=conditional,
            seen=seen,
        )
        return incoming, buffer, _padded(used)

    def _label_keys(self, events: Events) -> Ints:
        (texts, codes), taught = distinct(events.labels), are_taught(events)
        keys = np.array([label_key(text, multi_label=self._multi_label) for text in texts], np.int64)[codes]
        return keys if taught is None else np.where(taught, -keys.clip(1), keys)  # A retraction has none.


def recalled_bytes(events: Events, index: Index) -> Ints:
    """An id's document is a stored one or, for a label, one among these events."""
    keys, locators = np.empty((2, len(events.kinds)), np.int64)
    look_up(index.slots, *events.ids, keys, locators)
    sizes = np.where(locators != 0, 1 << locators % (1 << SIZE_BITS), 0)
    if (labels := events.kinds != DOCUMENT).any():
        ids, codes = np.unique(keys, return_inverse=True)
        largest = np.zeros(len(ids), np.int64)
        np.maximum.at(largest, codes, (events.documents.ends - events.documents.starts).sum(axis=1))
        sizes[labels] = np.maximum(sizes, largest[codes])[labels]
    return sizes


def label_key(packed: str, *, multi_label: bool) -> int:
    """Return a number that is equal for labels that are the same, and 0 for none."""
    if not packed:
        return 0
    return _set_key(packed) if multi_label else spelling_id(packed)


@functools.lru_cache(maxsize=8192)
def _set_key(packed: str) -> int:
    """Return 63 bits that are the same for each order and spelling of a list of labels."""
    classes = sorted({spelling_id(label) for label in unpack_labels(packed, multi_label=True)})
    digest = hashlib.blake2b(np.array(classes, "<i8").tobytes(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1 or 1


def _padded(size: int) -> int:
    return (size + 7) & ~7
