"""A group's review queue. Its changes and claims go through the examples topic, to every replica."""

import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from stream_cls.engine.review_changes import review_changes
from stream_cls.engine.review_queue import Added, Change, Claim
from stream_cls.errors import StreamError
from stream_cls.group.entries import Claimed, Reviews
from stream_cls.group.examples import cuts
from stream_cls.group.replica import Replica
from stream_cls.group.tasks import Joined
from stream_cls.streams.kafka.client import Client, Partition
from stream_cls.streams.kafka.sink import Outbox
from stream_cls.worker import Unavailable

_CLAIM_SECONDS, _POLL_SECONDS = 5.0, 0.01


class SharedReviews:
    def __init__(self, client: Client, examples: Partition, replica: Replica) -> None:
        self._examples, self._replica = examples, replica
        self._unread: deque[tuple[int, set[int]]] = deque()  # The keys that were added, by their last offset.
        self._claims, self._claiming = Outbox(client), threading.Lock()

    def send(self, joined: Sequence[Joined], transaction: Outbox) -> None:
        learner = self._replica.learner
        assert learner
        while self._unread and self._unread[0][0] < self._replica.applied:
            self._unread.popleft()
        changes = [
            change
            for each in joined
            for change in review_changes(each.events, each.plan, each.served, learner, self._knows)
        ]
        if changes:
            offsets = transaction.append([(self._examples, None, value) for value in _entries(changes)])
            self._unread.append((offsets[-1], {each.key for each in changes if isinstance(each, Added)}))

    def claim(self, claim: Claim) -> None:
        """The topic's order settles whose claim came first. Any thread may call this."""
        deadline = time.monotonic() + _CLAIM_SECONDS
        if not self._claiming.acquire(timeout=_CLAIM_SECONDS):
            raise Unavailable("earlier claims are still waiting for Kafka")
        try:
            [offset] = self._claims.append([(self._examples, None, msgspec.json.encode(Claimed(claim)))])
        except StreamError as error:
            raise Unavailable(str(error)) from error
        finally:
            self._claiming.release()
        while self._replica.applied <= offset:
            if time.monotonic() > deadline:
                raise Unavailable(f"the worker is behind in {self._examples.topic}")
            time.sleep(_POLL_SECONDS)

    def close(self) -> None:
        self._claims.close()

    def _knows(self, keys: list[int]) -> set[int]:
        return self._replica.reviews.knows(keys).union(
            *(added.intersection(keys) for _, added in self._unread)
        )


def _entries(changes: Sequence[Change]) -> Iterator[bytes]:
    encoded: list[Any] = [msgspec.Raw(msgspec.json.encode(each)) for each in changes]
    return (msgspec.json.encode(Reviews(encoded[start:end])) for start, end in cuts([*map(len, encoded)]))
