"""Event time: how far each source has come, and so which part of the log is too old.

A source's events are taken in runs, and its clock is the earliest time of its last full run, so a
stray time in the future moves nothing. Each run leaves a mark: "the log before this position was written
by this time", on the fastest clock. A mark falls due once the slowest clock is `max_age` past it.
"""

from typing import NamedTuple

import numpy as np

from stream_cls.batch import Ints, Snapshot
from stream_cls.compiled import inlined, kernel

RUN = 8
RUN_AFTER_LEAP = 1000  # A leap of more than the age limit would expire everything, so it must hold longer.
MARKS_PER_AGE = 64
MAX_MARKS = 256

_CLOCK, _HEARD, _RUN_LENGTH, _RUN_EARLIEST, _RUN_POSITION, _COLUMNS = range(6)
_POSITION, _TIME = 0, 1
_TICKS, _MARKS, _HORIZON = 0, 1, 2


class Clocks(NamedTuple):
    sources: Ints  # One row each. A source that was never heard has zeros.
    marks: Ints  # (MAX_MARKS, 2), oldest first.
    scalars: Ints
    max_age: int  # Milliseconds.
    idle_events: int


class Timekeeper:
    """Owns the `Clocks` and the names of their rows."""

    def __init__(self, max_age: int, idle_events: int) -> None:
        self._rows: dict[str, int] = {}
        sources, marks = np.zeros((0, _COLUMNS), np.int64), np.zeros((MAX_MARKS, 2), np.int64)
        self.clocks = Clocks(sources, marks, np.zeros(3, np.int64), max_age, idle_events)

    def row_of(self, source: str) -> int:
        if source not in self._rows:
            self._set_sources({**self._active_sources(), source: [0] * _COLUMNS})
        return self._rows[source]

    def snapshot(self) -> Snapshot:
        ticks, marks, horizon = self.clocks.scalars.tolist()
        return {
            "sources": self._active_sources(),
            "marks": self.clocks.marks[:marks].tolist(),
            "ticks": ticks,
            "horizon": horizon,
        }

    def restore(self, snapshot: Snapshot) -> None:
        self._set_sources(snapshot["sources"])
        marks = np.reshape(snapshot["marks"], (-1, 2))
        self.clocks.marks[: len(marks)] = marks
        self.clocks.scalars[:] = snapshot["ticks"], len(marks), snapshot["horizon"]

    def _active_sources(self) -> dict[str, list[int]]:
        rows = self.clocks.sources.tolist()
        return {name: rows[row] for name, row in self._rows.items() if _source_is_active(self.clocks, row)}

    def _set_sources(self, sources: dict[str, list[int]]) -> None:
        self._rows = {name: row for row, name in enumerate(sources)}
        rows = np.array(list(sources.values()), np.int64).reshape(-1, _COLUMNS)
        self.clocks = self.clocks._replace(sources=rows)


@inlined
def horizon(clocks: Clocks) -> int:
    """Return the position before which the log is too old."""
    return int(clocks.scalars[_HORIZON])


@inlined
def _is_active(clocks: Clocks, row: int) -> bool:
    heard = clocks.sources[row, _HEARD]
    return bool(heard > 0 and clocks.scalars[_TICKS] - heard < clocks.idle_events)


@kernel
def _source_is_active(clocks: Clocks, row: int) -> bool:
    return _is_active(clocks, row)


@inlined
def tick(clocks: Clocks, row: int, time: int, tail: int, head: int) -> None:
    """Note the time of an event, after which the log runs from `tail` to `head`."""
    source = clocks.sources[row]
    if not _is_active(clocks, row):
        source[_CLOCK] = source[_RUN_LENGTH] = 0
    clocks.scalars[_TICKS] += 1
    source[_HEARD] = clocks.scalars[_TICKS]
    if source[_RUN_LENGTH] == 0:
        source[_RUN_EARLIEST], source[_RUN_POSITION] = time, head
    source[_RUN_EARLIEST] = min(source[_RUN_EARLIEST], time)
    source[_RUN_LENGTH] += 1
    leaps = source[_CLOCK] > 0 and source[_RUN_EARLIEST] - source[_CLOCK] > clocks.max_age
    if source[_RUN_LENGTH] < (RUN_AFTER_LEAP if leaps else RUN):
        return
    source[_CLOCK], source[_RUN_LENGTH] = source[_RUN_EARLIEST], 0
    slowest = fastest = source[_CLOCK]
    for other in range(len(clocks.sources)):
        if _is_active(clocks, other):
            slowest = min(slowest, clocks.sources[other, _CLOCK])
            fastest = max(fastest, clocks.sources[other, _CLOCK])
    _pass_marks(clocks, slowest, tail)
    _leave_mark(clocks, source[_RUN_POSITION], fastest)


@inlined
def _pass_marks(clocks: Clocks, now: int, tail: int) -> None:
    """Drop the marks that are due, or that the budget has overtaken."""
    marks, scalars = clocks.marks, clocks.scalars
    while scalars[_MARKS] and (now - marks[0, _TIME] > clocks.max_age or marks[0, _POSITION] <= tail):
        scalars[_HORIZON] = max(scalars[_HORIZON], marks[0, _POSITION])
        scalars[_MARKS] -= 1
        for m in range(scalars[_MARKS]):
            marks[m, _POSITION], marks[m, _TIME] = marks[m + 1, _POSITION], marks[m + 1, _TIME]


@inlined
def _leave_mark(clocks: Clocks, position: int, time: int) -> None:
    """Marks that are close in time are merged, which keeps them few and errs towards keeping."""
    marks, last = clocks.marks, clocks.scalars[_MARKS] - 1
    step = clocks.max_age // MARKS_PER_AGE + 1
    if last == MAX_MARKS - 1 or (last >= 0 and marks[last, _TIME] // step == time // step):
        marks[last, _POSITION] = max(marks[last, _POSITION], position)
        marks[last, _TIME] = max(marks[last, _TIME], time)
    else:
        marks[last + 1, _POSITION], marks[last + 1, _TIME] = position, time
        clocks.scalars[_MARKS] += 1
