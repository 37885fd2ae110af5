"""Turns SIGTERM and Ctrl-C into a request to stop, and SIGHUP into one to read the settings again."""

import signal
from collections.abc import Callable

from stream_cls.errors import StreamError


class StopSignal:
    """Listens from the moment it is made, so that a signal during start-up is not lost.

    A stop that takes longer than the grace, as when nobody reads the output, ends the run with an error.
    """

    def __init__(self, grace_seconds: int = 60) -> None:
        self._grace_seconds = grace_seconds
        self._received = False
        self._stop: Callable[[], None] = lambda: None
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._handle)

    def forward_to(self, stop: Callable[[], None]) -> None:
        self._stop = stop
        if self._received:
            stop()

    def _handle(self, *_: object) -> None:
        if not self._received:
            signal.signal(signal.SIGALRM, self._give_up)
            signal.alarm(self._grace_seconds)
        self._received = True
        self._stop()

    def _give_up(self, *_: object) -> None:
        raise StreamError(
            f"could not finish the batch within {self._grace_seconds} s of being asked to stop; "
            "the next start goes on from the last checkpoint"
        )


class ReloadSignal:
    """It too listens from the moment it is made, since a SIGHUP would otherwise end the process."""

    def __init__(self) -> None:
        self._received = False
        self._reload: Callable[[], None] = lambda: None
        signal.signal(signal.SIGHUP, self._handle)

    def forward_to(self, reload: Callable[[], None]) -> None:
        self._reload = reload
        if self._received:
            reload()

    def _handle(self, *_: object) -> None:
        self._received = True
        self._reload()
