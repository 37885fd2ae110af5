"""A circuit breaker: while the teacher fails, no document waits for it."""

import logging
from collections.abc import Sequence

from stream_cls.teacher.client import Result
from stream_cls.teacher.counts import Failure

log = logging.getLogger(__name__)

_LIMIT = 5.0
# A timeout holds up the stream, while a bad reply may be the fault of its document. Any other counts 1.
_STRIKES = {Failure.TIMEOUT: 3.0, Failure.REFUSED: 0.25, Failure.INVALID: 0.25}
_SLOW_ROUNDS = 3  # In a row. One call that hangs holds up its round, however the others went.
_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0
_WORTH_WAITING = 5.0  # A backlog would be gone in that time, with no reply at all.


class Breaker:
    """When it is open, one call at a time may try the teacher, after pauses that double."""

    def __init__(self) -> None:
        self.reason: str | None = None  # Why it is open, if it is.
        self.until = 0.0  # No call may be made before this time.
        self._strikes, self._slow_rounds, self._pause = 0.0, 0, _FIRST_PAUSE

    def note(self, results: Sequence[Result], now: float) -> None:
        """Take calls that were made together. Failures come sooner than replies, so order means nothing."""
        failed = [each for each in results if each.failure]
        if not self.reason:
            timed_out = any(each.failure is Failure.TIMEOUT for each in failed)
            self._slow_rounds = self._slow_rounds + 1 if timed_out else 0
        is_slow = self._slow_rounds >= _SLOW_ROUNDS
        if len(failed) < len(results):
            if self.reason:
                log.info("the teacher answers again")
            self.reason, self._strikes = None, 0.0
            self._pause = self._pause if is_slow else _FIRST_PAUSE
        else:
            self._strikes += sum(_STRIKES.get(each.failure, 1.0) for each in failed if each.failure)
        if failed:
            worst = max(failed, key=lambda each: each.retry_after)
            self.until = max(self.until, now + worst.retry_after)
            if self.reason or is_slow or self._strikes >= _LIMIT or worst.retry_after > _WORTH_WAITING:
                self.open(worst.detail, now)

    def open(self, reason: str, now: float) -> None:
        if not self.reason:
            log.warning("%s; the model answers alone until the teacher is back", reason)
        self.reason, self.until = reason, max(self.until, now + self._pause)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE)
