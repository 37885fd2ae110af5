"""A group's store of the teacher's replies: the examples topic, written outside any transaction."""

import time
from collections.abc import Callable

import msgspec

from stream_cls.group.entries import Taught
from stream_cls.group.replica import Replica
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka.client import Client, Partition
from stream_cls.streams.kafka.sink import Outbox
from stream_cls.teacher.replies import Reply, ReplyCache, Reservation, Update
from stream_cls.worker.retry import Retry

_WAIT_SECONDS, _LAPSE_SECONDS, _POLL_SECONDS = 1.0, 60.0, 0.002


class SharedReplies:
    """The topic's order settles whose reservation gets the last calls of an hour."""

    def __init__(self, client: Client, examples: Partition, replica: Replica, retry: Retry) -> None:
        self._outbox, self._examples, self._replica, self._retry = Outbox(client), examples, replica, retry
        self._unread: tuple[int, float] | None = None  # A reservation's id, and when it was made.

    @property
    def cache(self) -> ReplyCache:
        return self._replica.replies

    def reserve(self, reservation: Reservation) -> int:
        """Another's open transaction can hide it. It then serves a later round, and nobody waits."""
        if not self._unread or time.monotonic() > self._unread[1] + _LAPSE_SECONDS:
            try:
                self._append(Update(reservation))
            except Outage:
                return 0
            self._unread = reservation.id, time.monotonic()
            self._follow_until(lambda: reservation.id in self.cache.grants)
        if (granted := self.cache.grants.get(self._unread[0])) is None:
            return 0
        self._unread = None
        return min(granted, reservation.calls)

    def record(self, replies: list[Reply]) -> None:
        """A group never replays, so repeats need not outlast the worker."""
        if paid := [each for each in replies if each.prompt]:
            self._retry.call(lambda: self._append(Update(replies=paid)))
        self.cache.apply(Update(replies=replies))

    def close(self) -> None:
        self._outbox.close()

    def _append(self, update: Update) -> None:
        self._outbox.append([(self._examples, None, msgspec.json.encode(Taught(update)))])

    def _follow_until(self, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _WAIT_SECONDS
        while not is_done() and time.monotonic() < deadline:
            if not self._replica.follow(lambda: not self._retry.stopping):
                time.sleep(_POLL_SECONDS)
