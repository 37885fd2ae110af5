"""From an example's place in the log, which its sender knows at once, to its serial, which has no gaps."""

from array import array
from bisect import bisect_right

import numpy as np

from stream_cls.batch import Snapshot
from stream_cls.group.entries import EXAMPLES_PER_ENTRY, SEED_SERIALS, Examples

EXACT_ENTRIES = 1 << 17


class Numbering:
    """Remembers the first serial of each recent entry, and of evenly spread older ones.

    An older example counts as the first of the nearest entry before it that is remembered.
    """

    def __init__(self, last_serial: int, stored: Snapshot | None = None) -> None:
        self._last: int = stored["last"] if stored else last_serial
        self._offsets = array("q", stored["offsets"].tolist() if stored else [])
        self._firsts = array("q", stored["firsts"].tolist() if stored else [])

    def number(self, offset: int, entry: Examples) -> int:
        """Return the serial of the entry's first example, and turn the places that it names into serials."""
        first = self._last + 1
        for i, example in enumerate(entry.examples):
            if place := example.previous:
                serial = first + i + place if place < 0 else self._serial_at(place)
                entry.examples[i] = example._replace(previous=serial)
        self._last += len(entry.examples)
        self._offsets.append(offset)
        self._firsts.append(first)
        if len(self._offsets) >= 3 * EXACT_ENTRIES:
            self._thin()
        return first

    def snapshot(self) -> Snapshot:
        return {"last": self._last, "offsets": np.array(self._offsets), "firsts": np.array(self._firsts)}

    def _serial_at(self, place: int) -> int:
        if place >= SEED_SERIALS:
            return place - SEED_SERIALS
        offset, index = divmod(place, EXAMPLES_PER_ENTRY)
        at = bisect_right(self._offsets, offset) - 1
        return self._firsts[at] + (index if self._offsets[at] == offset else 0) if at >= 0 else 0

    def _thin(self) -> None:
        offsets, firsts = np.array(self._offsets), np.array(self._firsts)
        old = len(firsts) - EXACT_ENTRIES
        shift = (int(firsts[old]) // EXACT_ENTRIES).bit_length()  # Leaves at most EXACT_ENTRIES old ones.
        kept = np.append(np.unique(firsts[:old] >> shift, return_index=True)[1], np.arange(old, len(firsts)))
        self._offsets, self._firsts = array("q", offsets[kept].tolist()), array("q", firsts[kept].tolist())
