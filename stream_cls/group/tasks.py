"""A task is a share of a group's work: it reads some input partitions, and joins the events of some ids.

Its partition of the documents topic repeats the join's log byte for byte. The last record of each
commit also says where the join and the input stood. To erase, a task writes that log again, a part in each
commit and with void records, so that the topic's earlier records can be deleted.
"""

import shutil
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from stream_cls.batch import LABEL_ACTIONS, Answers, Bytes, DueAnswers, Events, Records, Snapshot, Strings
from stream_cls.engine.admission import admit
from stream_cls.engine.removed import Removed
from stream_cls.errors import StateError
from stream_cls.group.answered import Answered
from stream_cls.group.entries import FORMAT, Example, refuse_if_newer, require_known_format
from stream_cls.group.examples import examples_of, send_examples
from stream_cls.group.inbox import InboxPosition, TaskInbox
from stream_cls.group.messages import tasks_of
from stream_cls.group.topics import PIECE_BYTES
from stream_cls.join import Join, JoinReport, MemoryStore, Plan
from stream_cls.join.erasure import KEY
from stream_cls.join.report import COUNTS
from stream_cls.join.rules import STATES, UNKNOWN
from stream_cls.settings import Settings
from stream_cls.state.documents import DocumentFiles

_MARK_BYTES = 1 << 16


class Rewrite(msgspec.Struct, frozen=True):
    position: int  # From here up to `end`, the log has yet to be written again.
    end: int
    offset: int  # Of the documents topic, as that began.


class TaskSnapshot(msgspec.Struct):
    join: Snapshot
    offsets: dict[str, int]  # By partition, or in format 1 by topic. They outlast the consumer group's.
    topic_ids: dict[str, str] = {}  # Those that the offsets belong to.
    tasks: int = 0  # Among how many the ids are dealt out. In format 1 they stayed where they were read.
    inbox: InboxPosition = InboxPosition()
    reported: int = 0  # In task 0: the place in the examples topic up to which dead letters are written.
    rewrite: Rewrite | None = None
    purged: int = 0  # The number of the last purge for which the log was written again,
    rewritten_from: int = 0  # and the offset from which the topic has all of it.


class Piece(msgspec.Struct):
    """A record of the documents topic, in MessagePack."""

    position: int
    data: bytes
    snapshot: TaskSnapshot | None = msgspec.field(default=None, name="standing")
    format: int = FORMAT
    again: bool = False  # It replaces bytes that came before.


class Joined(NamedTuple):
    """Events that a task has joined, and has yet to remember."""

    task: int
    events: Events
    plan: Plan
    served: Answers  # For each operation.
    erasures: list[int]  # The keys of the ids that they erase.


class Task:
    """`last_commit` and `offset` say where it was last committed. The rest may be ahead of that."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self._folder, self._store = folder, DocumentFiles(folder)
        self.join = Join(settings, self._store, provisional=True)
        self.last_commit = TaskSnapshot(Join(settings, MemoryStore(), provisional=True).snapshot(), {})
        self.ahead = self.last_commit  # Its `reported` and its progress in erasing, for the next commit.
        self._rewritten: tuple[int, int] | None = None  # The stretch that the next commit writes again.
        self.inbox = TaskInbox(self.last_commit.inbox)
        self.offset: int | None = None  # The next to read of the documents topic, unless none was read.
        self.stale = False  # Whether it differs from `last_commit`.
        self._end: int | None = None  # Of the store, while it is being filled.
        self._marks: deque[tuple[int, int]] = deque()  # The position and offset of some pieces.

    def take_in(self, records: Records) -> None:
        """Copy what earlier owners committed. Call `settle` afterwards."""
        for offset, value in zip(records.places.tolist(), records.values, strict=True):
            place = f"{records.source}:{offset}"
            try:
                piece = msgspec.msgpack.decode(value or b"", type=Piece)
            except ValueError as error:
                refuse_if_newer(value or b"", msgspec.msgpack.decode, place)
                raise StateError(f"{place} was not written by this group: {error}") from None
            require_known_format(piece.format, place)
            if piece.again:
                self._store.put(piece.position, memoryview(piece.data))
                continue
            if self._end is None:
                self._end = self.last_commit.join["head"] if self._marks else piece.position
                self._store.truncate(self._end)
            if piece.position != self._end:
                raise StateError(f"remembered documents are missing before {place}")
            self._store.append(memoryview(piece.data))
            self._end, self.stale = self._end + len(piece.data), True
            self._mark(piece.position, offset)
            if piece.snapshot:
                self._note_commit(piece.snapshot)
                self._store.release(piece.snapshot.join["tail"])

    def settle(self, settings: Settings, offset: int) -> None:
        """Make the join that of the last commit."""
        is_late = self._marks and self._marks[0][0] > self.last_commit.join["tail"]
        if is_late and not self.last_commit.rewritten_from:
            raise StateError(
                "the documents topic has lost records that are still needed; if its retention.ms took them, "
                "stop the group and delete that topic and the repartition topic, to go on without documents"
            )
        if self.stale:
            join = Join(settings, self._store)
            join.restore(self.last_commit.join)
            self.join, self.ahead = join, self.last_commit
        self.offset, self.stale, self._end = offset, False, None

    @property
    def has_lost_its_commit(self) -> bool:
        """Whether its files no longer hold the last commit, so that going back takes a new copy."""
        return self._rewritten is not None

    def purge(self, removed: Removed, room: int) -> None:
        """Void the ids that are being purged in about so many more bytes of the log, unless it is through."""
        if not removed.purging or self.ahead.purged > removed.purges:
            return
        assert self.offset is not None
        tail, head = self.join.extent
        rewrite = self.ahead.rewrite or Rewrite(tail, head, self.offset)
        start = position = max(rewrite.position, tail)
        while position < min(rewrite.end, start + room):
            described, position = self.join.records_from(position)
            self.join.forget(described[removed.purging.has(described[:, KEY])])
        self.join.void()
        self.stale, self._rewritten = True, (start, position)
        changes: dict[str, Any] = {"rewrite": replace(rewrite, position=position)}
        if position >= rewrite.end:
            changes = {"rewrite": None, "purged": removed.purges + 1, "rewritten_from": rewrite.offset}
        self.ahead = replace(self.ahead, **changes)

    def pieces(self, snapshot: TaskSnapshot) -> Iterator[bytes]:
        """Return the records that lead from the last commit to this snapshot."""
        start, end = self._rewritten or (0, 0)
        for position in range(max(start, snapshot.join["tail"]), end, PIECE_BYTES):
            data = self._store.read(position, min(PIECE_BYTES, end - position))
            yield msgspec.msgpack.encode(Piece(position, data, again=True))
        start, end = self.last_commit.join["head"], snapshot.join["head"]
        for position in range(start, end, PIECE_BYTES) or [start]:
            size = min(PIECE_BYTES, end - position)
            data = self._store.read(position, size) if size else b""
            yield msgspec.msgpack.encode(Piece(position, data, snapshot if position + size == end else None))

    def committed(self, snapshot: TaskSnapshot, first_offset: int, last_offset: int) -> None:
        self._mark(self.last_commit.join["head"], first_offset)
        self._note_commit(snapshot)
        self.offset, self.stale, self._rewritten = last_offset + 1, False, None
        self.join.release(snapshot.join)

    def first_needed(self) -> int:
        """Return an offset of the documents topic before which no record is needed."""
        while len(self._marks) > 1 and self._marks[1][0] <= self.last_commit.join["tail"]:
            self._marks.popleft()
        covers = self._marks and self._marks[0][0] <= self.last_commit.join["tail"]
        return max(self._marks[0][1] if covers else 0, self.last_commit.rewritten_from)

    def close(self) -> None:
        self._store.close()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _note_commit(self, snapshot: TaskSnapshot) -> None:
        if snapshot.purged > self.last_commit.purged:  # Expired records are not among those voided.
            self._store.wipe_before(snapshot.join["tail"])
        self.last_commit = snapshot

    def _mark(self, position: int, offset: int) -> None:
        if position <= self.last_commit.join["tail"]:
            self._marks.clear()
        if not self._marks or position >= self._marks[-1][0] + _MARK_BYTES:
            self._marks.append((position, offset))


class Tasks:
    """The tasks that this worker owns. Their files are only a copy, and last no longer than the process."""

    def __init__(self, folder: Path) -> None:
        self.owned: dict[int, Task] = {}  # Replaced whole, so any thread may read it.
        self._folder = folder
        self._counts = np.zeros(COUNTS, np.int64)
        shutil.rmtree(folder, ignore_errors=True)

    def keep(self, numbers: Collection[int]) -> None:
        before, self.owned = self.owned, {n: task for n, task in self.owned.items() if n in numbers}
        for number in before.keys() - self.owned.keys():
            before[number].close()

    def renew(self, number: int, settings: Settings) -> Task:
        self.keep(self.owned.keys() - {number})
        self.owned = self.owned | {number: Task(self._folder / str(number), settings)}
        return self.owned[number]

    def join(self, answered: Answered, number: int, removed: Removed) -> Joined:
        """Join events that were answered. The task can take no more until `teach` is given the result."""
        task, (events, sources, served) = self.owned[number], answered.unpack()
        task.stale = True
        erasures = []
        if admitted := admit(events, removed):
            events, sources, served = admitted.events, sources.take(admitted.rows), served.take(admitted.rows)
            admitted.withhold_reviews(served, np.arange(len(admitted.rows)))
            erasures = admitted.erasures.tolist()
        plan = task.join.plan(events, sources)
        return Joined(number, events, plan, served.take(plan.events), erasures)

    def states_of(self, ids: Strings, tasks: int) -> Bytes:
        """As `Join.states_of`, in a group of so many tasks. The ids of other workers' tasks are unknown."""
        numbers, states = tasks_of(ids, tasks), np.full(ids.size, UNKNOWN, np.uint8)
        for number in self.owned.keys() & numbers.tolist():
            states[numbers == number] = self.owned[number].join.states_of(ids.take(numbers == number))
        return states

    def teach(self, joined: Sequence[Joined], send: Callable[[list[Example]], int]) -> list[DueAnswers]:
        """Send some tasks' examples, and have each remember its documents under their places in the log.

        Return the answers that fell due.
        """
        by_task = [examples_of(each.plan, each.events.ids, each.served) for each in joined]
        places = send_examples([example for examples in by_task for example in examples], send)
        news = []
        for each, examples in zip(joined, by_task, strict=True):
            own, places = places[: len(examples)], places[len(examples) :]
            news.append(self.owned[each.task].join.remember(each.plan, each.served, own))
            keys = each.plan.operations.keys = np.zeros_like(each.plan.operations.serials)
            keys[each.plan.operations.actions & LABEL_ACTIONS > 0] = -own  # As `keys_of` will give them.
        return [due for due in news if due]

    def committed(self, number: int, snapshot: TaskSnapshot, first_offset: int, last_offset: int) -> None:
        task = self.owned[number]
        self._counts += np.subtract(snapshot.join["counts"], task.last_commit.join["counts"])
        task.committed(snapshot, first_offset, last_offset)

    def report(self) -> JoinReport:
        """Describe the tasks owned now, and count what this process has committed."""
        joins = [task.last_commit.join for task in self.owned.values()]
        held = [sum(join["held"][state] for join in joins) for state in range(STATES)]
        return JoinReport.of(held, sum(join["head"] - join["tail"] for join in joins), self._counts.tolist())

    def close(self) -> None:
        self.keep(())
