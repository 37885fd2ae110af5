"""The latest answers whose time for a label has run out. One that has no label counts as right.

A labelled answer enters when it is due too, and no sooner. Complaints come faster than silence does, so
counting them on arrival would set today's mistakes against yesterday's right answers.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from stream_cls.batch import ABSTAINED, Bytes, DueAnswers, Flags, Floats, Ints, Snapshot
from stream_cls.quality.window import Entries, replace_class


class _Rows(NamedTuple):
    keys: Ints  # 0 marks an empty place.
    labelled: Flags
    truths: Ints
    served: Ints
    confidences: Floats
    flags: Bytes


class ConfirmedWindow:
    """Oldest first. A label that comes or goes while its answer is here changes that one entry."""

    def __init__(self, size: int, width: int, stored: Snapshot | None = None) -> None:
        self._size, self._width = size, width
        self._rows = (
            _Rows._make(stored[name][-size:].copy() for name in _Rows._fields) if stored else self._blank(0)
        )

    @property
    def confirmed(self) -> int:
        """How many answers count as right for want of a label."""
        return int(np.count_nonzero((self._rows.keys != 0) & ~self._rows.labelled & self._answered()))

    def record(self, due: DueAnswers, current_ids: Callable[[Ints], Ints]) -> None:
        """`current_ids` follows classes through renames and merges."""
        if len(due.keys):
            new, (classes, confidences, flags) = self._blank(len(due.keys)), due.served
            new.served[:, : classes.shape[1]] = current_ids(classes)
            new = new._replace(keys=due.keys, confidences=confidences, flags=flags)
            pairs: Any = zip(self._rows, new, strict=True)
            self._rows = _Rows._make(np.concatenate(pair)[-self._size :] for pair in pairs)
        rows = self._rows
        for at in np.flatnonzero(np.isin(rows.keys, np.array(list(due.labels), np.int64))).tolist():
            label = due.labels[int(rows.keys[at])]
            ids = sorted(set(current_ids(np.array(label or (), np.int64)).tolist()))[: self._width]
            rows.labelled[at], rows.truths[at] = label is not None, ids + [0] * (self._width - len(ids))

    def entries(self) -> Entries:
        """An abstention without a label stays a wrong answer, and counts for no class."""
        keys, labelled, truths, served, confidences, flags = self._rows
        answered = self._answered()
        served = served * (labelled | answered)[:, None]
        entries = Entries(
            serials=keys,
            truths=np.where(labelled[:, None], truths, served),
            served=served,
            confidences=confidences,
            flags=np.where(answered, flags, flags | np.uint8(ABSTAINED)),
            losses=np.zeros(len(keys), np.float32),
            hits=np.zeros(len(keys), np.int64),
        )
        return Entries._make(column[keys != 0] for column in entries)

    def replace_class(self, old: int, new: int) -> None:
        for ids in (self._rows.truths, self._rows.served):
            replace_class(ids, old, new)

    def snapshot(self) -> Snapshot:
        return self._rows._asdict()

    def _answered(self) -> Flags:
        """No label at all is an answer only in multi-label mode."""
        answered: Flags = self._rows.flags & ABSTAINED == 0
        return answered if self._width > 1 else answered & (self._rows.served[:, 0] != 0)

    def _blank(self, size: int) -> _Rows:
        return _Rows(
            np.zeros(size, np.int64),
            np.zeros(size, np.bool_),
            np.zeros((size, self._width), np.int64),
            np.zeros((size, self._width), np.int64),
            np.zeros(size, np.float32),
            np.zeros(size, np.uint8),
        )
