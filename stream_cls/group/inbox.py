"""The events that have reached a task and wait for their turn in its join."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from stream_cls.batch import Ints
from stream_cls.group.answered import Answered
from stream_cls.streams.kafka.budget import count_within

NOT_HEARD = -1  # The watermark of a task that has given none. Events of this merge time wait for no task.


class InboxPosition(msgspec.Struct, frozen=True):
    """Every message before `offset` is dealt with, and none after it, except those in `joined`."""

    offset: int = 0
    joined: dict[int, int] = {}  # By a message's offset, how many of its events.

    @property
    def first_needed(self) -> int:
        return min([self.offset, *self.joined])


@dataclass(slots=True)
class Pending:
    events: Answered  # Those that are left of one message.
    offset: int | None  # None if it came straight from this worker, and is not in the topic.


class TaskInbox:
    """Merges by record time. Each input partition keeps its own order."""

    def __init__(self, position: InboxPosition) -> None:
        self.read_to = position.first_needed
        self._dealt_with, self._joined = position.offset, dict(position.joined)
        self._pending: list[Pending] = []
        self._own: set[int] = set()  # Offsets of messages that were held before they were written.
        self._last_merge_times: dict[int, int] = {}  # By source, while anything is held.

    def __len__(self) -> int:
        return len(self._pending)

    def needs(self, offset: int) -> bool:
        """Whether the message at this offset has still to be taken in."""
        return offset not in self._own and (offset >= self._dealt_with or offset in self._joined)

    def hold(self, events: Answered, offset: int | None) -> None:
        if offset is not None:
            events = events.split(self._joined.setdefault(offset, 0))[1]
        if not events.size:
            return
        if events.merge_time[0] > NOT_HEARD:
            spans = events.time_spans()
            if any(first < self._last_merge_times.get(source, first) for source, (first, _) in spans.items()):
                self._bring_forward({source: first for source, (first, _) in spans.items()})
            self._last_merge_times |= {source: last for source, (_, last) in spans.items()}
        self._pending.append(Pending(events, offset))

    def is_due(self, watermark: int) -> bool:
        return any(pending.events.merge_time[0] <= watermark for pending in self._pending)

    def take(self, watermark: int, room: int, costs: Callable[[Answered], Ints]) -> Answered:
        """Return the earliest events up to the watermark, as many as have room. Needs `is_due`."""
        due = [pending for pending in self._pending if pending.events.merge_time[0] <= watermark]
        merge_times = np.concatenate([pending.events.merge_time for pending in due])
        ranks = np.argsort(merge_times, kind="stable")[: np.count_nonzero(merge_times <= watermark)]
        ranks = ranks[: count_within(np.concatenate([pending.events.sizes for pending in due])[ranks], room)]
        owners = np.repeat(np.arange(len(due)), [pending.events.size for pending in due])[ranks]
        counts = np.bincount(owners, minlength=len(due)).tolist()
        events = Answered.concatenated(
            [pending.events.split(n)[0] for pending, n in zip(due, counts, strict=True)]
        )
        if len(due) > 1:
            events = events.take(np.sort(ranks).searchsorted(ranks))
        count = count_within(costs(events), room)
        for pending, n in zip(due, np.bincount(owners[:count], minlength=len(due)).tolist(), strict=True):
            pending.events = pending.events.split(n)[1]
            if pending.offset is not None:
                self._joined[pending.offset] += n
        self._pending = [pending for pending in self._pending if pending.events.size]
        if not self._pending:
            self._last_merge_times = {}
        return events.split(count)[0]

    def unwritten(self) -> Iterator[Pending]:
        """These must go into the topic before the input's offsets are committed."""
        return (pending for pending in self._pending if pending.offset is None)

    def written(self, pending: Pending, offset: int) -> None:
        pending.offset, self._joined[offset] = offset, 0
        self._own.add(offset)

    def position(self) -> InboxPosition:
        pending = {each.offset for each in self._pending}
        self._joined = {at: n for at, n in self._joined.items() if at in pending or at >= self.read_to}
        self._own &= self._joined.keys()
        return InboxPosition(max(self._dealt_with, self.read_to), dict(self._joined))

    def _bring_forward(self, firsts: dict[int, int]) -> None:
        """Some sources' times have stepped back to these, and what they sent before must still go first."""
        for pending in reversed(self._pending):
            spans = pending.events.time_spans()
            if limits := [
                firsts[source] for source, (_, last) in spans.items() if last > firsts.get(source, last)
            ]:
                np.minimum(pending.events.merge_time, min(limits), out=pending.events.merge_time)
                for source, (first, _) in spans.items():
                    firsts[source] = min(first, firsts.get(source, first), *limits)
