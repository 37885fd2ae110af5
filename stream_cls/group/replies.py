"""A group's store of the teacher's replies: the examples topic, written outside any transaction."""

import time
from collections.abc import Callable

import msgspec

from stream_cls.group.entries import Taught
from stream_cls.group.replica import Replica
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka.client import Client, Partition
from stream_cls.streams.kafka.sink import Outbox
from stream_cls.teacher.ledger import Claim, Ledger, Note, Reply
from stream_cls.worker.retry import Retry

_WAIT_SECONDS, _LAPSE_SECONDS, _POLL_SECONDS = 1.0, 60.0, 0.002


class SharedReplies:
    """The topic's order settles whose claim gets the last calls of an hour."""

    def __init__(self, client: Client, examples: Partition, replica: Replica, retry: Retry) -> None:
        self._outbox, self._examples, self._replica, self._retry = Outbox(client), examples, replica, retry
        self._unread: tuple[int, float] | None = None  # A claim's id, and when it was made.

    @property
    def ledger(self) -> Ledger:
        return self._replica.ledger

    def claim(self, claim: Claim) -> int:
        """Another's open transaction can hide a claim. It then serves a later round, and nobody waits."""
        if not self._unread or time.monotonic() > self._unread[1] + _LAPSE_SECONDS:
            try:
                self._append(Note(claim))
            except Outage:
                return 0
            self._unread = claim.id, time.monotonic()
            self._follow_until(lambda: claim.id in self.ledger.grants)
        if (granted := self.ledger.grants.get(self._unread[0])) is None:
            return 0
        self._unread = None
        return min(granted, claim.calls)

    def record(self, replies: list[Reply]) -> None:
        """A group never replays, so repeats need not outlast the worker."""
        if paid := [each for each in replies if each.question]:
            self._retry.call(lambda: self._append(Note(replies=paid)))
        self.ledger.apply(Note(replies=replies))

    def close(self) -> None:
        self._outbox.close()

    def _append(self, note: Note) -> None:
        self._outbox.append([(self._examples, None, msgspec.json.encode(Taught(note)))])

    def _follow_until(self, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _WAIT_SECONDS
        while not is_done() and time.monotonic() < deadline:
            if not self._replica.follow(lambda: not self._retry.stopping):
                time.sleep(_POLL_SECONDS)
