"""What an operator has undone or erased, kept so that it stays removed."""

import numpy as np

from stream_cls.batch import FIRST_FIELD, LABEL_ACTIONS, Documents, Flags, Ints, Operations, Snapshot, Strings
from stream_cls.spans import hashes

_ODD = np.int64(0x2545F4914F6CDD1D)


class IntSet:
    """Eight bytes a member. Its array is replaced and never changed, so copies may share it."""

    def __init__(self, members: Ints | None = None) -> None:
        self.members: Ints = np.zeros(0, np.int64) if members is None else members

    def __len__(self) -> int:
        return len(self.members)

    def __contains__(self, value: int) -> bool:
        return bool(len(self) and self.has(np.array([value]))[0])

    def has(self, values: Ints) -> Flags:
        if not len(self):
            return np.zeros(len(values), np.bool_)
        return np.asarray(self.members[self.members.searchsorted(values).clip(max=len(self) - 1)] == values)

    def add(self, values: Ints) -> None:
        if len(new := np.unique(values[~self.has(values)])):
            self.members = np.insert(self.members, self.members.searchsorted(new), new)


class Removed:
    """It holds numbers and hashes, and never an id or a text.

    An erased id is first `pending`, then `purging`, and at last just among the `erased`.
    """

    _SETS = ("serials", "fingerprints", "erased", "pending", "purging")

    def __init__(self, stored: Snapshot | None = None) -> None:
        own = stored or {}
        self.serials = IntSet(own.get("serials"))  # Of the labels that the models never see.
        self.fingerprints = IntSet(own.get("fingerprints"))  # Of undone labels, which may be sent again.
        self.erased = IntSet(own.get("erased"))
        self.pending, self.purging = IntSet(own.get("pending")), IntSet(own.get("purging"))
        self.purges: int = own.get("purges", 0)  # How many the model has been through.
        self.clean_from: int = own.get("clean_from", 0)  # Earlier versions learned something now erased.

    def erase(self, keys: Ints) -> None:
        self.erased.add(keys)
        self.pending.add(keys)

    def begin_purge(self) -> None:
        """Those that come later wait for the next one."""
        if not self.purging:
            self.purging, self.pending = self.pending, IntSet()

    def has_erased(self, ids: Strings) -> Flags:
        if not self.erased:
            return np.zeros(ids.size, np.bool_)
        return self.erased.has(hashes(*ids)) & (ids.ends > ids.starts)

    def note_returns(self, operations: Operations, ids: Strings, labellers: Strings) -> None:
        """Keep from the models each of these labels that was undone before, or whose id is erased."""
        returned = self.has_erased(ids)
        if self.fingerprints:
            own = fingerprints(ids, operations.documents, operations.labels, labellers)
            returned |= self.fingerprints.has(own)
        self.serials.add(operations.serials[returned & (operations.actions & LABEL_ACTIONS > 0)])

    def ranks(self, serials: Ints) -> Ints:
        """Return the serials as they would be had the removed labels never come.

        Models sample by serial, so with these they come out bit for bit as if that had been so.
        """
        return serials - self.serials.members.searchsorted(serials, "right") if self.serials else serials

    def rank(self, serial: int) -> int:
        return int(self.ranks(np.array([serial]))[0]) if self.serials else serial

    def snapshot(self) -> Snapshot:
        sets = {name: getattr(self, name).members for name in self._SETS}
        return sets | {"purges": self.purges, "clean_from": self.clean_from}


def fingerprints(ids: Strings, documents: Documents, labels: Strings, labellers: Strings) -> Ints:
    """A label is the same one again if its id, title, text, label and labeller are."""
    parts = hashes(documents.data, documents.starts[:, :FIRST_FIELD], documents.ends[:, :FIRST_FIELD])
    result = hashes(*ids)
    for each in (*parts.T, hashes(*labels), hashes(*labellers)):
        result = result * _ODD + each
    return result
