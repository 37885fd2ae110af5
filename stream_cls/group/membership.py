"""A worker's place in the consumer group."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from functools import partial

from stream_cls.settings import Settings
from stream_cls.streams.kafka.client import Assignment, Client

_LEAVING_SECONDS = 3.0


class Membership:
    """Takes part on a thread of its own, so that a rebalance settles however busy the worker is.

    It is only advice. What keeps a worker from committing for another's partitions is the broker's check
    of the generation.
    """

    def __init__(self, client: Client, group: str, topics: Sequence[str], settings: Settings) -> None:
        self._join = partial(client.member, group, topics, settings.group.session_seconds, self._assigned)
        self._batch_seconds = settings.group.session_seconds / 2
        self._batch = threading.Lock()
        self._assignment: Assignment | None = None
        self._failure: Exception | None = None
        self._thread: threading.Thread | None = None
        self._leaving = False

    def current(self) -> Assignment | None:
        """Return the assignment, or None in a rebalance. After raising an error, it joins again."""
        if failure := self._failure:
            self._failure = self._thread = None
            raise failure
        if not self._thread:
            self._thread = threading.Thread(target=self._take_part, name="kafka-member", daemon=True)
            self._thread.start()
        return self._assignment

    @contextlib.contextmanager
    def holding(self, assignment: Assignment | None) -> Iterator[bool]:
        """Say whether the assignment still stands, and if so let a rebalance wait for the block."""
        with self._batch if assignment else contextlib.nullcontext():
            yield assignment is self._assignment

    def close(self) -> None:
        self._leaving = True
        if self._thread:
            self._thread.join(_LEAVING_SECONDS)

    def _take_part(self) -> None:
        try:
            with contextlib.closing(self._join()) as member:
                while not self._leaving:
                    member.poll()
        except Exception as error:
            self._assignment, self._failure = None, error

    def _assigned(self, assignment: Assignment | None) -> None:
        self._assignment = assignment
        if assignment is None and self._batch.acquire(timeout=self._batch_seconds):
            self._batch.release()
