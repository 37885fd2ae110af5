"""Orders a batch so that its examples take few requests to send."""

from collections.abc import Sequence
from itertools import groupby, zip_longest
from operator import attrgetter

from stream_cls.batch import Records
from stream_cls.streams.kafka.merge import joined


def rounds_of(runs: Sequence[Records]) -> list[list[Records]]:
    """A round has at most one run of each lane, since a lane needs its examples' places before more events.

    Each lane keeps its order. That among lanes does not matter, for nothing is learned within a batch.
    """
    lane_of, source_of = attrgetter("partition"), attrgetter("source")
    lanes = [
        [joined(list(same)) for _, same in groupby(lane, source_of)]
        for _, lane in groupby(sorted(runs, key=lane_of), lane_of)
    ]
    return [[run for run in each if run is not None] for each in zip_longest(*lanes)]
