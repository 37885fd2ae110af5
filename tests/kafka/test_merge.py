"""The merge by record time, without a broker."""

import random

import numpy as np

from stream_cls.batch import Records
from stream_cls.streams.kafka.client import Partition
from stream_cls.streams.kafka.merge import HELD_BYTES, TimeMerge

A, B, C = (Partition("t", number) for number in range(3))


def fetched(partition, minutes, first=0, value=b"x"):
    size, times = len(minutes), 60_000 * np.array(minutes)
    return Records(str(partition), [value] * size, first + np.arange(size), [None] * size, times)


def minutes_taken(merge, behind=(), most=1000, room=1 << 30):
    return [time // 60_000 for run in merge.take(behind, most, room) for time in run.times.tolist()]


def test_any_order_of_fetches_gives_the_order_of_time():
    rng, merge, taken = random.Random(0), TimeMerge(), []
    unfetched, offsets = {A: [], B: [], C: []}, dict.fromkeys((A, B, C), 0)
    for minute in range(1, 600):
        unfetched[rng.choice([A, A, A, B, C])].append(minute)
    while behind := [partition for partition, minutes in unfetched.items() if minutes]:
        taken += minutes_taken(merge, behind, most=rng.randint(1, 30))
        partition, count = rng.choice(behind), rng.randint(1, 40)
        merge.add(fetched(partition, unfetched[partition][:count], offsets[partition]))
        unfetched[partition], offsets[partition] = unfetched[partition][count:], offsets[partition] + count
    while more := minutes_taken(merge):
        taken += more
    assert taken == list(range(1, 600))


def test_a_stray_time_moves_no_other_record():
    merge = TimeMerge()
    merge.add(fetched(A, [1, 3, 10**6, 5, 7, 0, 11]))
    merge.add(fetched(B, [2, 8, 12]))
    assert minutes_taken(merge) == [1, 2, 3, 10**6, 5, 7, 0, 8, 11, 12]


def test_what_is_held_and_what_is_taken_are_bounded_by_bytes():
    merge, value = TimeMerge(), bytes(HELD_BYTES // 16)
    merge.add(fetched(A, range(1, 11), value=value))
    assert minutes_taken(merge, behind=[B]) == [] and merge.with_room([A, B]) == {B}
    assert minutes_taken(merge, room=int(2.5 * len(value))) == [1, 2]
    assert minutes_taken(merge, room=1) == [3] and merge.with_room([A, B]) == {B}
    assert minutes_taken(merge, most=4) == [4, 5, 6, 7] and merge.with_room([A, B]) == {A, B}
    assert merge.next_offset(A) == 7
