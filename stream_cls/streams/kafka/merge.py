"""Holds what was fetched from several partitions, and gives it out in order of record time."""

import heapq
import math
from collections.abc import Collection, Sequence
from itertools import repeat
from typing import Any

import numpy as np

from stream_cls.batch import Ints, Records
from stream_cls.streams.kafka.client import Offsets, Partition

HELD_BYTES = 32 << 20
# Records this close in time may come in either order, as they do live. It keeps a busy stream's runs long.
SLACK_MILLISECONDS = 1000
_MOST_RUNS = 256  # Each costs a pass through the engine, and perhaps a request to the brokers.
_BYTES_A_RECORD = 128  # Beside its key, value and headers.
_BYTES_A_HEADER = 10  # The most that the lengths of its name and value take.


def size_of_headers(headers: Sequence[tuple[str, bytes | None]] | None) -> int:
    size = 0
    for name, value in headers or ():
        size += len(name.encode()) + len(value or b"") + _BYTES_A_HEADER
    return size


def sizes_of(records: Records) -> Ints:
    """Return about how many bytes each record takes."""
    sizes = np.full(len(records.places), _BYTES_A_RECORD)
    for parts in filter(None, (records.values, records.keys)):
        try:
            sizes += np.fromiter(map(len, parts), np.int64, len(parts))  # type: ignore[arg-type]
        except TypeError:  # One is None.
            sizes += [len(part or b"") for part in parts] if any(parts) else 0
    if records.headers:
        sizes += np.fromiter(map(size_of_headers, records.headers), np.int64, len(sizes))
    return sizes


def joined(runs: Sequence[Records]) -> Records:
    """Make one run of several that follow one another in a partition."""
    if len(runs) == 1:
        return runs[0]
    values: list[bytes | None] = []
    keys: list[bytes | None] = []
    for run in runs:
        values += run.values
        keys += run.keys or ()
    places = np.concatenate([run.places for run in runs])
    times = np.concatenate([run.times for run in runs if run.times is not None])
    headers: list[Any] = []
    if any(run.headers for run in runs):
        for run in runs:
            headers += run.headers or repeat(None, len(run.places))
    return Records(runs[0].source, values, places, keys, times, runs[0].partition, headers or None)


def by_source(runs: Sequence[Records]) -> list[Records]:
    """Make one run for each partition."""
    sources = dict.fromkeys(run.source for run in runs)
    return [joined([run for run in runs if run.source == source]) for source in sources]


def steady_times(times: Ints, time_before: int) -> Ints:
    """Return times that never fall. Each is a median of three, so one stray in the future holds up none."""
    padded = np.concatenate(([time_before], times, times[-1:]))
    before, own, after = padded[:-2], padded[1:-1], padded[2:]
    medians = np.maximum(np.minimum(before, own), np.minimum(np.maximum(before, own), after))
    return np.asarray(np.maximum.accumulate(medians))


class _Queue:
    """The records of one partition that are still to be taken, which are those from `start` on."""

    def __init__(self, records: Records, sizes: Ints, time_before: int) -> None:
        assert records.times is not None
        self.records, self.start = records, 0
        self.bytes_before = np.concatenate(([0], sizes.cumsum()))
        self.times = steady_times(records.times, time_before)

    def __len__(self) -> int:
        return len(self.times) - self.start

    @property
    def bytes(self) -> int:
        return int(self.bytes_before[-1] - self.bytes_before[self.start])

    def rest(self) -> tuple[Records, Ints]:
        return self.records.take(slice(self.start, None)), np.diff(self.bytes_before[self.start :])

    def count_within(self, time: float, room: int) -> int:
        by_time = self.times.searchsorted(int(min(time, self.times[-1])), "right")
        by_bytes = self.bytes_before.searchsorted(self.bytes_before[self.start] + room, "right") - 1
        return int(min(by_time, by_bytes)) - self.start


class TimeMerge:
    """As in Kafka Streams, the partition with the earliest next record goes first, each in its own order."""

    def __init__(self) -> None:
        self._queues: dict[Partition, _Queue] = {}  # None is empty.
        self._taken_time: dict[Partition, int] = {}  # Of the last record taken.
        self._full: set[Partition] = set()

    def count(self, partition: Partition) -> int:
        return len(self._queues.get(partition, ()))

    def next_offset(self, partition: Partition) -> int | None:
        queue = self._queues.get(partition)
        return int(queue.records.places[queue.start]) if queue else None

    def with_room(self, partitions: Collection[Partition]) -> set[Partition]:
        """Each has an equal share of the bytes. One that was full must first lose half, as pausing costs."""
        share = HELD_BYTES / max(len(partitions), 1)
        self._full = {
            p for p, queue in self._queues.items() if queue.bytes > (share / 2 if p in self._full else share)
        }
        return set(partitions) - self._full

    def add(self, records: Records) -> None:
        partition, sizes = Partition.parse(records.source), sizes_of(records)
        if queue := self._queues.get(partition):
            held, held_sizes = queue.rest()
            records, sizes = joined([held, records]), np.concatenate((held_sizes, sizes))
        self._queues[partition] = _Queue(records, sizes, self._taken_time.get(partition, 0))

    def put_back(self, records: Records) -> None:
        partition = Partition.parse(records.source)
        if queue := self._queues.get(partition):
            records = joined([records, queue.rest()[0]])
        self._queues[partition] = _Queue(records, sizes_of(records), 0)

    def next_time(self, behind: Collection[Partition], ends: Offsets | None = None) -> float:
        """Return the earliest time that can still be taken, which is infinite if nothing is left."""
        heads = (time for time, _ in self._heads(ends))
        return min([*heads, *map(self._fetched_time, behind)], default=math.inf)

    def can_take(self, behind: Collection[Partition]) -> bool:
        horizon = self._horizon(behind)
        return any(queue.times[queue.start] <= horizon for queue in self._queues.values())

    def take(
        self, behind: Collection[Partition], most: int, room: int, ends: Offsets | None = None
    ) -> list[Records]:
        """Return the next runs, within `most` records and `room` bytes, though one record may be larger.

        The partitions that are `behind` have more to fetch, so nothing that may be later than that is taken.
        With `ends`, only what lies before those offsets is.
        """
        horizon, runs = self._horizon(behind), list[Records]()
        heads = sorted(self._heads(ends))
        while heads and heads[0][0] <= horizon and len(runs) < _MOST_RUNS:
            _, partition = heapq.heappop(heads)
            queue = self._queues[partition]
            until = min(horizon, heads[0][0] + SLACK_MILLISECONDS) if heads else horizon
            count = min(most, queue.count_within(until, room))
            if ends is not None:
                count = min(count, self._count_before(partition, ends[partition]))
            if count <= 0 and runs:
                break
            before = queue.bytes
            runs.append(self._pop(partition, max(count, 1)))
            most, room = most - len(runs[-1].places), room - (before - queue.bytes)
            if queue and (ends is None or self._count_before(partition, ends[partition]) > 0):
                heapq.heappush(heads, (int(queue.times[queue.start]), partition))
        return runs

    def take_before(self, partition: Partition, end: int) -> Records | None:
        """Return what is held of one partition before an offset, whatever the others hold."""
        count = self._count_before(partition, end)
        return self._pop(partition, count) if count > 0 else None

    def _count_before(self, partition: Partition, end: int) -> int:
        queue = self._queues[partition]
        return int(queue.records.places.searchsorted(end)) - queue.start

    def _heads(self, ends: Offsets | None) -> list[tuple[int, Partition]]:
        return [
            (int(queue.times[queue.start]), p)
            for p, queue in self._queues.items()
            if ends is None or self._count_before(p, ends.get(p, 0)) > 0
        ]

    def _horizon(self, behind: Collection[Partition]) -> float:
        return min(map(self._fetched_time, behind), default=math.inf) + SLACK_MILLISECONDS

    def _fetched_time(self, partition: Partition) -> float:
        queue = self._queues.get(partition)
        return int(queue.times[-1]) if queue else self._taken_time.get(partition, -math.inf)

    def _pop(self, partition: Partition, count: int) -> Records:
        queue = self._queues[partition]
        records = queue.records.take(slice(queue.start, queue.start + count))
        queue.start += count
        self._taken_time[partition] = int(queue.times[queue.start - 1])
        if not queue:
            del self._queues[partition]
        return records
