"""Long work that a worker does between its batches, such as making the model again."""

import math
import time
from collections.abc import Callable
from typing import TypeVar

from stream_cls.errors import StateError
from stream_cls.examples_log.work import Work

T = TypeVar("T")

LOOK_SECONDS = 0.1  # Between two looks for work.
_LEAST_SECONDS, _MOST_SECONDS = 0.05, 0.3


class Overtaken(StateError):
    def __init__(self) -> None:
        super().__init__("the model was changed in another way meanwhile, so nothing was done; try again")


class Upkeep:
    """Does one piece of work at a time. One that is overtaken is dropped, and `find` may give it anew."""

    def __init__(self, find: Callable[[], Work[None] | None]) -> None:
        self.is_eager = False  # Whether it would rather go on than have the worker wait for input.
        self._find, self._looked_at = find, -math.inf
        self._work: Work[None] | None = None

    @property
    def is_busy(self) -> bool:
        return self._work is not None

    def look(self) -> bool:
        """Look for work now, and return whether there is any."""
        self._work, self._looked_at = self._work or self._find(), time.monotonic()
        return self.is_busy

    def run(self, batch_seconds: float) -> None:
        """Take twice as long as the last batch did, so that a rebuild gains on a stream at full speed."""
        began = time.monotonic()
        if began > self._looked_at + LOOK_SECONDS:
            self.look()
        until = began + min(max(2 * batch_seconds, _LEAST_SECONDS), _MOST_SECONDS)
        work, self._work, self.is_eager = self._work, None, False
        try:
            while work and not self._work:
                waits = next(work)
                if waits or time.monotonic() > until:
                    self._work, self.is_eager = work, not waits
        except (StopIteration, Overtaken):
            self._looked_at = -math.inf

    def drop(self) -> None:
        work, self._work, self.is_eager = self._work, None, False
        if work:
            work.close()


def while_unchanged(work: Work[T], state: Callable[[], object]) -> Work[T]:
    """Raise `Overtaken` if `state` gives another value between two pieces of the work."""
    before = state()
    try:
        while True:
            yield next(work)
            if state() != before:
                raise Overtaken
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    finally:
        work.close()


class Deadline:
    """Says when erasures have been gathered for long enough. Those from before the start have."""

    def __init__(self) -> None:
        self._since: float | None = -math.inf

    def is_due(self, any_pending: bool, seconds: float) -> bool:
        if not any_pending:
            self._since = None
        elif self._since is None:
            self._since = time.monotonic()
        return self._since is not None and time.monotonic() >= self._since + seconds
