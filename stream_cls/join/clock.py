"""Event time: how far each source has come, and so which part of the log is too old.

A source's events are taken in runs, and its clock is the earliest time of its last full run, so a
stray time in the future moves nothing. Each run leaves a mark: "the log before this position was written
by this time", on the fastest clock. A mark falls due once the slowest clock is its wait past it.
There are two waits, each with its own marks: until a record expires, and until an answer is confirmed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stream_cls.batch import Ints, Snapshot
from stream_cls.compiled import inlined, kernel

RUN = 8
RUN_AFTER_LEAP = 1000  # A leap of more than the age limit would expire everything, so it must hold longer.
MARKS_PER_AGE = 64
MAX_MARKS = 256

EXPIRY, CONFIRMATION = 0, 1  # The waits.

_CLOCK, _HEARD, _RUN_LENGTH, _RUN_EARLIEST, _RUN_POSITION, _COLUMNS = range(6)
_POSITION, _TIME = 0, 1
_LENGTH, _MARKS, _HORIZON = 0, 1, 2


class Clocks(NamedTuple):
    sources: Ints  # One row each. A source that was never heard has zeros.
    marks: Ints  # (waits, MAX_MARKS, 2), oldest first.
    waits: Ints  # One row each: its length in milliseconds, how many marks it has, and its horizon.
    ticks: Ints  # One number.
    idle_events: int


class Timekeeper:
    """Owns the `Clocks` and the names of their rows."""

    def __init__(self, max_age: int, confirm_after: int, idle_events: int) -> None:
        """The waits are in milliseconds. With a `confirm_after` of 0, nothing is confirmed."""
        self._rows: dict[str, int] = {}
        sources, marks = np.zeros((0, _COLUMNS), np.int64), np.zeros((2, MAX_MARKS, 2), np.int64)
        waits = np.array([[max_age, 0, 0], [confirm_after, 0, 0]], np.int64)
        self.clocks = Clocks(sources, marks, waits, np.zeros(1, np.int64), idle_events)

    def rows_of(self, sources: Sequence[str]) -> Ints:
        if not self._rows.keys() >= set(sources):
            active = self._active_sources()
            self._set_sources(active | {source: [0] * _COLUMNS for source in sources if source not in active})
        return np.array([self._rows[source] for source in sources], np.int64)

    def snapshot(self) -> Snapshot:
        snapshot = {
            "sources": self._active_sources(),
            "ticks": int(self.clocks.ticks[0]),
            **self._wait(EXPIRY),
        }
        if self.clocks.waits[CONFIRMATION, _LENGTH]:
            snapshot["confirmation"] = self._wait(CONFIRMATION)
        return snapshot

    def restore(self, snapshot: Snapshot) -> None:
        self._set_sources(snapshot["sources"])
        self.clocks.ticks[0] = snapshot["ticks"]
        self._restore_wait(EXPIRY, snapshot)
        if self.clocks.waits[CONFIRMATION, _LENGTH]:
            self._restore_wait(CONFIRMATION, snapshot.get("confirmation", {"marks": [], "horizon": 0}))

    def _wait(self, wait: int) -> Snapshot:
        _, marks, horizon = self.clocks.waits[wait].tolist()
        return {"marks": self.clocks.marks[wait, :marks].tolist(), "horizon": horizon}

    def _restore_wait(self, wait: int, snapshot: Snapshot) -> None:
        marks = np.reshape(snapshot["marks"], (-1, 2))
        self.clocks.marks[wait, : len(marks)] = marks
        self.clocks.waits[wait, [_MARKS, _HORIZON]] = len(marks), snapshot["horizon"]

    def _active_sources(self) -> dict[str, list[int]]:
        rows = self.clocks.sources.tolist()
        return {name: rows[row] for name, row in self._rows.items() if _source_is_active(self.clocks, row)}

    def _set_sources(self, sources: dict[str, list[int]]) -> None:
        self._rows = {name: row for row, name in enumerate(sources)}
        rows = np.array(list(sources.values()), np.int64).reshape(-1, _COLUMNS)
        self.clocks = self.clocks._replace(sources=rows)


@inlined
def horizon(clocks: Clocks, wait: int) -> int:
    """Return the position before which the log is older than the wait."""
    return int(clocks.waits[wait, _HORIZON])


@inlined
def _is_active(clocks: Clocks, row: int) -> bool:
    heard = clocks.sources[row, _HEARD]
    return bool(heard > 0 and clocks.ticks[0] - heard < clocks.idle_events)


@kernel
def _source_is_active(clocks: Clocks, row: int) -> bool:
    return _is_active(clocks, row)


@inlined
def tick(clocks: Clocks, row: int, time: int, tail: int, head: int) -> None:
    """Note the time of an event, after which the log runs from `tail` to `head`."""
    source = clocks.sources[row]
    if not _is_active(clocks, row):
        source[_CLOCK] = source[_RUN_LENGTH] = 0
    clocks.ticks[0] += 1
    source[_HEARD] = clocks.ticks[0]
    if source[_RUN_LENGTH] == 0:
        source[_RUN_EARLIEST], source[_RUN_POSITION] = time, head
    source[_RUN_EARLIEST] = min(source[_RUN_EARLIEST], time)
    source[_RUN_LENGTH] += 1
    leaps = source[_CLOCK] > 0 and source[_RUN_EARLIEST] - source[_CLOCK] > clocks.waits[EXPIRY, _LENGTH]
    if source[_RUN_LENGTH] < (RUN_AFTER_LEAP if leaps else RUN):
        return
    source[_CLOCK], source[_RUN_LENGTH] = source[_RUN_EARLIEST], 0
    slowest = fastest = source[_CLOCK]
    for other in range(len(clocks.sources)):
        if _is_active(clocks, other):
            slowest = min(slowest, clocks.sources[other, _CLOCK])
            fastest = max(fastest, clocks.sources[other, _CLOCK])
    for wait in range(2 if clocks.waits[CONFIRMATION, _LENGTH] else 1):
        _pass_marks(clocks.marks[wait], clocks.waits[wait], slowest, tail)
        _leave_mark(clocks.marks[wait], clocks.waits[wait], source[_RUN_POSITION], fastest)


@inlined
def _pass_marks(marks: Ints, wait: Ints, now: int, tail: int) -> None:
    """Drop the marks that are due, or that the budget has overtaken."""
    while wait[_MARKS] and (now - marks[0, _TIME] > wait[_LENGTH] or marks[0, _POSITION] <= tail):
        wait[_HORIZON] = max(wait[_HORIZON], marks[0, _POSITION])
        wait[_MARKS] -= 1
        for m in range(wait[_MARKS]):
            marks[m, _POSITION], marks[m, _TIME] = marks[m + 1, _POSITION], marks[m + 1, _TIME]


@inlined
def _leave_mark(marks: Ints, wait: Ints, position: int, time: int) -> None:
    """Marks that are close in time are merged, which keeps them few and errs towards keeping."""
    last, step = wait[_MARKS] - 1, wait[_LENGTH] // MARKS_PER_AGE + 1
    if last == MAX_MARKS - 1 or (last >= 0 and marks[last, _TIME] // step == time // step):
        marks[last, _POSITION] = max(marks[last, _POSITION], position)
        marks[last, _TIME] = max(marks[last, _TIME], time)
    else:
        marks[last + 1, _POSITION], marks[last + 1, _TIME] = position, time
        wait[_MARKS] += 1
