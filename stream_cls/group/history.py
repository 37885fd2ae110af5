"""Keeps a new group from publishing before it has learned its history."""

import logging
import math
import time

from stream_cls.streams.kafka.source import KafkaSource

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.25
SETTLE_SECONDS = 2.0  # For the last labels to be joined, committed and read back.
_GIVE_UP_SECONDS = 60.0


class HistoryGate:
    """A group learns a label a few turns after reading it, and its other workers may be further behind.

    So the source gives nothing but history until the group has committed all of that and learning has
    come to rest, or until some worker has gone past it.
    """

    def __init__(self, source: KafkaSource) -> None:
        self._source, source.history_only = source, True
        self._progress: object = None
        self._looked_at, self._quiet_seconds = -math.inf, 0.0

    def look(self, learning: object) -> None:
        """Call this before each read, with any value that changes while labels are joined or learned."""
        source, now = self._source, time.monotonic()
        if not source.history_only or now < self._looked_at + _LOOK_SECONDS:
            return
        self._looked_at, ends = now, source.history_ends()
        if not ends:
            source.history_only = False
        elif not source.has_history_left():
            commits = {p: commit.offset for p, commit in source.committed(source.partitions()).items()}
            # Counted in looks, or one slow batch would pass for a long rest.
            is_quiet = (commits, learning) == self._progress
            self._quiet_seconds = self._quiet_seconds + _LOOK_SECONDS if is_quiet else 0.0
            self._progress = commits, learning
            unread = [p for p, end in ends.items() if (commits.get(p) or source.bounds(p)[0]) < end]
            is_live = any(offset > ends.get(p, 0) for p, offset in commits.items())
            if is_live or self._quiet_seconds >= (_GIVE_UP_SECONDS if unread else SETTLE_SECONDS):
                source.history_only = False
                if unread and not is_live:
                    log.warning("no worker is reading the history of %s, so publishing begins", unread[0])
