"""Puts a time limit on calls that have none of their own."""

import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class Watchdog:
    """Makes calls on a daemon thread, since an executor's stuck thread would keep the process from ending."""

    def __init__(self, seconds: float) -> None:
        self.closed = False
        self._seconds = seconds
        self._calls: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        threading.Thread(target=self._serve, name="kafka-watchdog", daemon=True).start()

    def call(self, function: Callable[[], T]) -> T:
        """Return the function's result, or raise its error or `TimeoutError`."""
        result: Future[T] = Future()
        self._calls.put((function, result))
        return result.result(self._seconds)

    def close(self, release: Callable[[], None]) -> threading.Thread:
        """End the thread. `release` runs on the one returned, where it can free a call that is stuck."""
        self.closed = True
        self._calls.put(None)
        return release_quietly(release)

    def _serve(self) -> None:
        for function, result in iter(self._calls.get, None):
            try:
                result.set_result(function())
            except BaseException as error:
                result.set_exception(error)


def release_quietly(release: Callable[[], None]) -> threading.Thread:
    """Start a daemon thread that lets go of something, and ignores its failure."""

    def run() -> None:
        with contextlib.suppress(Exception):
            release()

    closing = threading.Thread(target=run, name="kafka-close", daemon=True)
    closing.start()
    return closing
