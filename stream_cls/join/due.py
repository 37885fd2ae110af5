"""Finds the answers whose time for a label has run out, for `quality.confirm_after_seconds`.

A document's answer is due when the clock passes its first record, so each is due once. The planner pauses
there, while the index still knows the document. The records are read later, once they hold their answers.
"""

import numpy as np

from stream_cls.batch import UNSERVED, Answers, DueAnswers, Ints, Strings
from stream_cls.compiled import kernel
from stream_cls.distinct import distinct
from stream_cls.join import records
from stream_cls.join.index import LOCATOR, SIZE_BITS, Index, find, key_of, locator_of
from stream_cls.join.plan import Unsealed
from stream_cls.join.records import HEADER_BYTES, Buffer, size_of, string_span, word
from stream_cls.join.rules import LEARNED, UNLABELLED
from stream_cls.join.store import DocumentStore, damage, read_scattered
from stream_cls.labels import class_id, unpack_labels
from stream_cls.settings import Settings

_NONE_DUE = np.zeros((0, 2), np.int64)


class DueFinder:
    def __init__(self, settings: Settings, store: DocumentStore) -> None:
        self._store, self._most = store, settings.quality.window
        self._multi_label, self._width = settings.model.multi_label, settings.answer_width
        self._due: Ints = _NONE_DUE  # The locators of each document's first record, and of its latest.

    def note(self, index: Index, window: Buffer, position: int) -> None:
        """Take the records that begin at `position` of the log as due."""
        found = np.empty((len(window.data) // HEADER_BYTES, 2), np.int64)
        count = _find_firsts(index.slots, window, position, found)
        # Earlier ones would leave the quality window within this batch.
        self._due = np.concatenate((self._due, found[:count]))[-self._most :]

    def collect(self, written: Unsealed, head: int) -> DueAnswers | None:
        """Describe a batch, whose records are now the last of the store."""
        buffer, start, end = written
        changed = np.empty((end - start) // HEADER_BYTES, np.int64)
        changed = changed[: _find_changes(buffer, start, end, head - end, changed)]
        due, self._due = self._due, _NONE_DUE
        if not len(due) and not len(changed):
            return None
        buffer, offsets = self._read(np.concatenate((due[:, 0], due[:, 1], changed)), head)
        keys, starts, ends = np.zeros((3, len(offsets)), np.int64)
        served = Answers.blank(len(due), self._width)
        _describe(buffer, offsets, keys, starts, ends, served)

        firsts, latests, changes = np.split(np.arange(len(keys)), [len(due), 2 * len(due)])
        telling = np.append(latests[ends[latests] > starts[latests]], changes)
        labels = self._class_ids(Strings(buffer.data, starts, ends).take(telling))
        by_key = dict(zip(keys[telling].tolist(), labels, strict=True))  # A later record prevails.
        return DueAnswers(np.where(keys[firsts] == keys[latests], keys[firsts], 0), served, by_key)

    def _read(self, locators: Ints, head: int) -> tuple[Buffer, Ints]:
        data, offsets = read_scattered(self._store, locators, head)
        buffer = Buffer.over(data.copy())
        if (damaged := records.first_damaged(buffer, offsets, len(data))) >= 0:
            raise damage(locators[damaged] >> SIZE_BITS)
        return buffer, offsets

    def _class_ids(self, labels: Strings) -> list[list[int] | None]:
        texts, codes = distinct(labels)
        ids = [
            [class_id(each) for each in unpack_labels(text, multi_label=self._multi_label)] if text else None
            for text in texts
        ]
        return [ids[code] for code in codes.tolist()]


@kernel
def _find_firsts(slots: Ints, window: Buffer, position: int, found: Ints) -> int:
    """For each first record whose answer was served, write its locator and that of its id's latest."""
    record = count = 0
    while record < len(window.data):
        size, flags = size_of(window, record), window.data[record + records.ANSWER_FLAGS]
        if flags & records.FIRST and not flags & UNSERVED:
            found[count, 0] = locator_of(position + record, size)
            found[count, 1] = slots[find(slots, key_of(window, record)), LOCATOR] or found[count, 0]
            count += 1
        record += size
    return count


@kernel
def _find_changes(buffer: Buffer, start: int, end: int, to_position: int, found: Ints) -> int:
    """Write the locator of each later record of a document that has or had a label."""
    record, count = start, 0
    while record < end:
        size, flags = size_of(buffer, record), buffer.data[record + records.ANSWER_FLAGS]
        if buffer.data[record + records.STATE] > UNLABELLED and not flags & records.FIRST:
            found[count] = locator_of(record + to_position, size)
            count += 1
        record += size
    return count


@kernel
def _describe(buffer: Buffer, offsets: Ints, keys: Ints, starts: Ints, ends: Ints, served: Answers) -> None:
    """Write each record's key and the span of a person's label, and the answers of the first few."""
    for i in range(len(offsets)):
        keys[i] = records.document_key(buffer, offsets[i])
        is_taught = buffer.words[word(offsets[i], records.LABEL_KEY)] < 0
        if buffer.data[offsets[i] + records.STATE] == LEARNED and not is_taught:
            starts[i], ends[i] = string_span(buffer, offsets[i], records.LABEL_TEXT)
    for i in range(len(served.flags)):
        records.read_answer(buffer, offsets[i], served, i)
