"""Brings all events of an id to one task, in order of record time, wherever they were read."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import msgspec
import numpy as np

from stream_cls.batch import Answers, Events, Ints, Records, Strings
from stream_cls.errors import StateError
from stream_cls.group.answered import Answered
from stream_cls.group.entries import SEED_SERIALS
from stream_cls.group.inbox import NOT_HEARD, TaskInbox
from stream_cls.group.messages import Forwarded, Handover, Watermark, decode_message, tasks_of
from stream_cls.group.tasks import Task
from stream_cls.group.topics import PIECE_BYTES
from stream_cls.group.watermarks import Watermarks
from stream_cls.spans import hashes, packed
from stream_cls.streams.kafka.merge import steady_times

Outgoing = list[tuple[int, bytes]]
"""Records for the repartition topic, each with its partition."""

Run = tuple[int, Events, Answers]
"""The events of one input partition, with its number and what was served."""


class Repartitioner:
    """Lasts for one assignment, and does no I/O. What it returns must go into the batch's transaction.

    An event for one of this worker's own tasks goes through the topic only if it has to wait.
    """

    def __init__(
        self, owned: Mapping[int, Task], tasks: int, ends: Mapping[int, int], fields: Sequence[str], seed: str
    ) -> None:
        """`ends` says where the tasks' partitions of the topic ended as they were taken over."""
        self._owned, self._tasks, self._ends = owned, tasks, ends
        self._fields, self._seed = list(fields), seed
        self._watermarks, self._turn = Watermarks(owned, tasks), 0
        self._last_times: dict[str, int] = {}  # By source.
        for task in owned.values():
            task.inbox = TaskInbox(task.last_commit.inbox)

    @property
    def is_restored(self) -> bool:
        """Until then, new events could overtake those that earlier owners forwarded."""
        return all(task.inbox.read_to >= self._ends[number] for number, task in self._owned.items())

    @property
    def is_waiting(self) -> bool:
        return any(task.inbox for task in self._owned.values())

    @property
    def has_due(self) -> bool:
        return any(task.inbox.is_due(self._watermark(number)) for number, task in self._owned.items())

    def takes_input(self, *, left_over: bool) -> bool:
        """`left_over`: events were due before this turn. Those received since must not starve the input."""
        if far_ahead := self._watermarks.is_far_ahead():
            self._watermarks.ask()
        return self.is_restored and not far_ahead and not left_over

    def receive(self, runs: Sequence[Records], read_to: Mapping[int, int]) -> None:
        for run in runs:
            for offset, value in zip(run.places.tolist(), run.values, strict=True):
                if self._owned[run.partition].inbox.needs(offset):
                    self._take_in(run.partition, offset, value or b"", f"{run.source}:{offset}")
        for number, offset in read_to.items():
            self._owned[number].inbox.read_to = offset

    def route(self, runs: Sequence[Run], next_time: float, now: int) -> Outgoing:
        """Call this at every turn, with the time of the input's next record and the clock's."""
        self._watermarks.advance(next_time, now)
        outgoing = list(self._forward(runs)) if any(len(events.kinds) for _, events, _ in runs) else []
        if watermark := self._watermarks.to_send():
            value = msgspec.msgpack.encode(watermark)
            outgoing += [(number, value) for number in self._watermarks.others]
        return outgoing

    def take(self, room: int) -> tuple[dict[int, Answered], int]:
        """Return by task the events to join now, and their bytes with the documents that they bring back."""
        numbers, taken, used = list(self._owned), {}, 0
        self._turn = (self._turn + 1) % max(1, len(numbers))  # So that no task is starved of room.
        for number in numbers[self._turn :] + numbers[: self._turn]:
            task, watermark = self._owned[number], self._watermark(number)
            if used < room and task.inbox.is_due(watermark):
                taken[number] = task.inbox.take(watermark, room - used, partial(_costs, task))
                used += int(_costs(task, taken[number]).sum())
        if self.is_waiting:
            self._watermarks.ask()
        return taken, used

    def write_waiting(self, append: Callable[[Outgoing], list[int]]) -> None:
        """Have `append` write this worker's own events that were not taken, and return their offsets."""
        waiting = [
            (number, pending) for number, task in self._owned.items() for pending in task.inbox.unwritten()
        ]
        if waiting:
            offsets = append([(number, self._encode(pending.events)) for number, pending in waiting])
            for (number, pending), offset in zip(waiting, offsets, strict=True):
                self._owned[number].inbox.written(pending, offset)
                self._owned[number].stale = True

    def _watermark(self, number: int) -> int:
        return self._watermarks.of(number) if self.is_restored else NOT_HEARD

    def _take_in(self, number: int, offset: int, value: bytes, place: str) -> None:
        task, message = self._owned[number], decode_message(value, place)
        if message.seed not in ("", self._seed):
            return
        match message:
            case Watermark() if offset >= self._ends[number]:  # The input may have grown since earlier ones.
                self._watermarks.hear(number, message)
            case Handover():
                task.stale = True
                task.join.adopt(message.records, message.fields, SEED_SERIALS if message.seed else 0)
            case Forwarded():
                try:
                    events = message.events().with_fields(message.fields, self._fields)
                except ValueError as error:
                    raise StateError(f"{place} was not written by this group: {error}") from None
                task.inbox.hold(events, offset)

    def _forward(self, runs: Sequence[Run]) -> Iterator[tuple[int, bytes]]:
        parts, targets, any_id = [], [], False
        for partition, events, served in runs:
            if len(events.kinds):
                times = steady_times(events.times, self._last_times.get(events.source, 0))
                merge_time, self._last_times[events.source] = (
                    np.minimum(times, self._watermarks.latest_merge_time),
                    int(events.times[-1]),
                )
                has_id = events.ids.ends > events.ids.starts
                any_id |= bool(has_id.any())
                parts.append(Answered.of(events, served, merge_time))
                targets.append(np.where(has_id, tasks_of(events.ids, self._tasks), partition % self._tasks))
        batch, tasks = Answered.concatenated(parts), np.concatenate(targets)
        ranks = np.lexsort((batch.merge_time, tasks))
        if any_id:
            self._watermarks.note_batch(int(batch.merge_time.max()), int(batch.sizes.sum()))
        else:
            batch.merge_time[:] = NOT_HEARD  # They can meet no other event.
        rest = batch.take(ranks)
        for number, count in enumerate(np.bincount(tasks).tolist()):
            own, rest = rest.split(count)
            for piece in own.pieces(PIECE_BYTES):
                if number in self._owned:
                    self._owned[number].inbox.hold(piece, None)
                else:
                    yield number, self._encode(piece)

    def _encode(self, events: Answered) -> bytes:
        return msgspec.msgpack.encode(Forwarded.of(events, self._fields))


def _costs(task: Task, events: Answered) -> Ints:
    return events.sizes + task.join.recalled_bytes(events.unpack()[0])


def warm_up_kernels() -> None:
    """Compile them before a transaction has to wait for that."""
    ids = Strings.of(["id"])
    tasks_of(ids, 1)
    packed(*ids)
    hashes(*ids)
