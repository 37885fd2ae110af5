"""Waiting out outages."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from stream_cls.decode import RegistryDown
from stream_cls.streams.interface import Outage
from stream_cls.worker.status import Status

log = logging.getLogger(__name__)
T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 5.0
_REMINDER_SECONDS = 60.0


class Stopped(Exception):
    """A stop was asked for in the middle of something that cannot be finished now."""


class Retry:
    def __init__(self, status: Status) -> None:
        self.stopping = False  # A plain flag, since a signal handler may not take a lock.
        self.status = status

    def call(self, attempt: Callable[[], T]) -> T:
        """Repeat an attempt for as long as it meets an `Outage`, or until a stop is asked for."""
        pause, said, said_at = _FIRST_PAUSE, None, 0.0
        while True:
            self.status.active_at = time.monotonic()
            try:
                result = attempt()
            except (Outage, RegistryDown) as outage:
                self.status.outage = str(outage)
                if str(outage) != said or time.monotonic() > said_at + _REMINDER_SECONDS:
                    log.warning("%s; waiting", outage)
                    said, said_at = str(outage), time.monotonic()
                self._sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                if said:
                    self.status.outage = None
                    log.info("the outage is over")
                return result

    def give_up_if_stopping(self) -> None:
        if self.stopping:
            raise Stopped

    def _sleep(self, seconds: float) -> None:
        for _ in range(round(seconds / _FIRST_PAUSE)):
            self.give_up_if_stopping()
            time.sleep(_FIRST_PAUSE)
        self.give_up_if_stopping()
