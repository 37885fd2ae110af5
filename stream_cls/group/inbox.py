"""The events that have reached a task and wait for their turn in its join."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from stream_cls.batch import Ints
from stream_cls.group.answered import Answered
from stream_cls.streams.kafka.budget import count_within

NOT_HEARD = -1  # The watermark of a task that has given none. Events of this order wait for no task.


class InboxPosition(msgspec.Struct, frozen=True):
    """Every message before `offset` is dealt with, and none after it, except those in `joined`."""

    offset: int = 0
    joined: dict[int, int] = {}  # By a message's offset, how many of its events.

    @property
    def first_needed(self) -> int:
        return min([self.offset, *self.joined])


@dataclass(slots=True)
class Held:
    events: Answered  # Those that are left of one message.
    offset: int | None  # None if it came straight from this worker, and is not in the topic.


class Inbox:
    """Merges by record time. Each input partition keeps its own order."""

    def __init__(self, position: InboxPosition) -> None:
        self.read_to = position.first_needed
        self._dealt_with, self._joined = position.offset, dict(position.joined)
        self._held: list[Held] = []
        self._own: set[int] = set()  # Offsets of messages that were held before they were written.
        self._last_orders: dict[int, int] = {}  # By source, while anything is held.

    def __len__(self) -> int:
        return len(self._held)

    def needs(self, offset: int) -> bool:
        """Whether the message at this offset has still to be taken in."""
        return offset not in self._own and (offset >= self._dealt_with or offset in self._joined)

    def hold(self, events: Answered, offset: int | None) -> None:
        if offset is not None:
            events = events.split(self._joined.setdefault(offset, 0))[1]
        if not events.size:
            return
        if events.order[0] > NOT_HEARD:
            spans = events.spans_of_order()
            if any(first < self._last_orders.get(source, first) for source, (first, _) in spans.items()):
                self._bring_forward({source: first for source, (first, _) in spans.items()})
            self._last_orders |= {source: last for source, (_, last) in spans.items()}
        self._held.append(Held(events, offset))

    def is_due(self, watermark: int) -> bool:
        return any(held.events.order[0] <= watermark for held in self._held)

    def take(self, watermark: int, room: int, costs: Callable[[Answered], Ints]) -> Answered:
        """Return the earliest events up to the watermark, as many as have room. Needs `is_due`."""
        due = [held for held in self._held if held.events.order[0] <= watermark]
        orders = np.concatenate([held.events.order for held in due])
        ranks = np.argsort(orders, kind="stable")[: np.count_nonzero(orders <= watermark)]
        ranks = ranks[: count_within(np.concatenate([held.events.sizes for held in due])[ranks], room)]
        owners = np.repeat(np.arange(len(due)), [held.events.size for held in due])[ranks]
        counts = np.bincount(owners, minlength=len(due)).tolist()
        events = Answered.joined([held.events.split(n)[0] for held, n in zip(due, counts, strict=True)])
        if len(due) > 1:
            events = events.take(np.sort(ranks).searchsorted(ranks))
        count = count_within(costs(events), room)
        for held, n in zip(due, np.bincount(owners[:count], minlength=len(due)).tolist(), strict=True):
            held.events = held.events.split(n)[1]
            if held.offset is not None:
                self._joined[held.offset] += n
        self._held = [held for held in self._held if held.events.size]
        if not self._held:
            self._last_orders = {}
        return events.split(count)[0]

    def unwritten(self) -> Iterator[Held]:
        """These must go into the topic before the input's offsets are committed."""
        return (held for held in self._held if held.offset is None)

    def written(self, held: Held, offset: int) -> None:
        held.offset, self._joined[offset] = offset, 0
        self._own.add(offset)

    def position(self) -> InboxPosition:
        held = {each.offset for each in self._held}
        self._joined = {at: n for at, n in self._joined.items() if at in held or at >= self.read_to}
        self._own &= self._joined.keys()
        return InboxPosition(max(self._dealt_with, self.read_to), dict(self._joined))

    def _bring_forward(self, firsts: dict[int, int]) -> None:
        """Some sources' times have stepped back to these, and what they sent before must still go first."""
        for held in reversed(self._held):
            spans = held.events.spans_of_order()
            if limits := [
                firsts[source] for source, (_, last) in spans.items() if last > firsts.get(source, last)
            ]:
                np.minimum(held.events.order, min(limits), out=held.events.order)
                for source, (first, _) in spans.items():
                    firsts[source] = min(first, firsts.get(source, first), *limits)
