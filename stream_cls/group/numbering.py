"""From an example's place in the log, which its sender knows at once, to its serial, which has no gaps."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from stream_cls.batch import Operations, Snapshot, Strings
from stream_cls.group.entries import EXAMPLES_PER_ENTRY, SEED_SERIALS, ExamplesEntry
from stream_cls.group.examples import keys_of, operations_of

EXACT_ENTRIES = 1 << 17


class Numbering:
    """Remembers the first serial of each recent entry, and of evenly spread older ones.

    An older example counts as the first of the nearest entry before it that is remembered.
    """

    def __init__(self, last_serial: int, stored: Snapshot | None = None) -> None:
        self.last: int = stored["last"] if stored else last_serial
        self._offsets = array("q", stored["offsets"].tolist() if stored else [])
        self._firsts = array("q", stored["firsts"].tolist() if stored else [])

    def number(self, offset: int, entry: ExamplesEntry) -> int:
        """Return the serial of the entry's first example, and turn the places that it names into serials."""
        first = self.last + 1
        for i, example in enumerate(entry.examples):
            if place := example.previous:
                serial = first + i + place if place < 0 else self._serial_at(place)
                entry.examples[i] = example._replace(previous=serial)
        self.last += len(entry.examples)
        self._offsets.append(offset)
        self._firsts.append(first)
        if len(self._offsets) >= 3 * EXACT_ENTRIES:
            self._thin()
        return first

    def operations(
        self, entries: Sequence[tuple[int, ExamplesEntry]], fields: Sequence[str]
    ) -> tuple[Operations, Strings, Strings]:
        """Number the next entries, each with its offset. Return their operations, ids and labellers."""
        keys = keys_of(entries)  # First, since numbering overwrites the places.
        operations = operations_of([(self.number(offset, entry), entry) for offset, entry in entries], fields)
        operations.keys, operations.previous_keys = keys
        examples = [example for _, entry in entries for example in entry.examples]
        ids, labellers = (Strings.of(list(map(attrgetter(name), examples))) for name in ("id", "labeller"))
        return operations, ids, labellers

    def as_at(self, offset: int, last_serial: int) -> "Numbering":
        """Return one that numbers the entries from this offset on again."""
        earlier, count = Numbering(last_serial), bisect_left(self._offsets, offset)
        earlier._offsets, earlier._firsts = self._offsets[:count], self._firsts[:count]
        return earlier

    def first_from(self, offset: int) -> tuple[int, int] | None:
        """Find the first remembered entry from an offset on. Return its offset and the serial before it."""
        at = bisect_left(self._offsets, offset)
        return (self._offsets[at], self._firsts[at] - 1) if at < len(self._offsets) else None

    def serial_of(self, key: int) -> int:
        """Return the serial of an example that was numbered, by the key that `keys_of` gives it."""
        return self._serial_at(-key)

    def snapshot(self) -> Snapshot:
        return {"last": self.last, "offsets": np.array(self._offsets), "firsts": np.array(self._firsts)}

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
