"""How far in record time each task has read, which says when an event may be joined."""

from collections import deque
from collections.abc import Collection

from stream_cls.group.inbox import NOT_HEARD
from stream_cls.group.messages import Watermark
from stream_cls.streams.kafka.merge import SLACK_MILLISECONDS

LEAD_BYTES = 32 << 20
_LEAST_BATCH_BYTES = 32 << 10  # Bounds the number of waiting messages too, which each commit lists.
_INTERVAL_MILLISECONDS = 250  # Well within the slack, so that live events need not wait.


class Watermarks:
    """Lasts for one assignment. Workers send theirs only while there is work, so an idle group is silent."""

    def __init__(self, owned: Collection[int], tasks: int) -> None:
        self.others = [task for task in range(tasks) if task not in owned]
        self.own = self._before = NOT_HEARD
        self._owned, self._now = sorted(owned), 0
        # A watermark vouches only for what came before it in the same partition, so each task has its own.
        self._heard = {task: dict.fromkeys(self.others, NOT_HEARD) for task in owned}
        self._asks, self._asked = True, False
        self._latest_heard, self._skew = NOT_HEARD, 0
        self._sent, self._sent_at = NOT_HEARD, 0
        self._lead: deque[tuple[int, int]] = deque()  # The last merge time and the bytes of recent batches.

    def advance(self, next_time: float, now: int) -> None:
        """`next_time` is that of the input's next record, and infinite once all is read.

        All go by the fastest clock among them, or a worker whose clock is behind would backdate its events.
        """
        self._skew = max(self._skew, self._latest_heard - SLACK_MILLISECONDS - now)
        now += self._skew
        self._before = self.own
        self.own, self._now = int(max(NOT_HEARD, min(next_time, now + SLACK_MILLISECONDS))), now

    @property
    def latest_merge_time(self) -> int:
        """Nothing just read merges later, or a time in the future would hold up its partition."""
        reached = max(self.own, self._before)  # It dips when a partition that was quiet has more to fetch.
        return self._now if self.own == NOT_HEARD else min(self._now, reached + SLACK_MILLISECONDS)

    def hear(self, task: int, watermark: Watermark) -> None:
        heard = self._heard[task]
        heard |= dict.fromkeys(heard.keys() & watermark.tasks, watermark.time)
        self._asked |= watermark.asks
        self._latest_heard = max(self._latest_heard, watermark.time)

    def of(self, task: int) -> int:
        """Return the time up to which a task may join. This worker's input was merged as it was read."""
        own = NOT_HEARD if self.own == NOT_HEARD else self.own + SLACK_MILLISECONDS
        return min([own, *self._heard[task].values()])

    def ask(self) -> None:
        self._asks = True

    def note_batch(self, last_merge_time: int, size: int) -> None:
        self._asks = True
        if self.others:
            self._lead.append((last_merge_time, max(size, _LEAST_BATCH_BYTES)))

    def is_far_ahead(self) -> bool:
        """What is read ahead of the slowest worker waits in memory. That worker itself is never ahead."""
        if not self._lead:
            return False
        slowest = max(min(heard.values()) for heard in self._heard.values())
        while self._lead and self._lead[0][0] <= slowest:
            self._lead.popleft()
        return self.own > slowest and sum(size for _, size in self._lead) > LEAD_BYTES

    def to_send(self) -> Watermark | None:
        """A worker that was behind holds up the others, so it reports its progress at once."""
        progressed = self._sent < min(self.own, self._sent_at)
        is_time = abs(self._now - self._sent_at) >= _INTERVAL_MILLISECONDS
        if not (self._owned and (self._asks or self._asked) and (progressed or is_time)):
            return None
        watermark = Watermark(self._owned, self.own, self._asks)
        self._sent, self._sent_at, self._asks, self._asked = self.own, self._now, False, False
        return watermark
