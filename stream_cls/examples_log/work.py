"""Long work as a generator, so that a worker can do a little of it between two batches."""

from collections.abc import Generator
from typing import TypeVar

T = TypeVar("T")

Work = Generator[bool | None, None, T]
"""It yields after each short piece, and returns its result."""

WAIT = True
"""Yield this to give up the turn, when there is nothing to do but wait."""


def finished(work: Work[T]) -> T:
    """Do all of it now."""
    try:
        while True:
            next(work)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
