"""How far each partition has been fetched, and which have more to give."""

import logging
import time
from typing import NamedTuple

from stream_cls.batch import Records
from stream_cls.streams.kafka.client import Consumer, Offsets, Partition

log = logging.getLogger(__name__)

_FETCH_SECONDS = 0.1  # Records that are there nearly always come within this, which spares asking.
_ASK_SECONDS = 1.0
_GIVE_UP_SECONDS = 30.0


class _Silence(NamedTuple):
    """A partition has given nothing since some time, although its high watermark is ahead."""

    since: float
    ask_at: float
    expects_records: bool = True


class FetchProgress:
    """Lasts as long as one assignment of a consumer."""

    def __init__(self, consumer: Consumer, offsets: Offsets) -> None:
        self.offsets = dict(offsets)  # The next to fetch.
        self._consumer = consumer
        self._silences: dict[Partition, _Silence] = {}

    def note(self, records: Records) -> None:
        """Pass the markers after the records too. Once retention took those, an offset before would fail."""
        partition = Partition.parse(records.source)
        self.offsets[partition] = int(records.places[-1]) + 1
        self._silences.pop(partition, None)
        if self.is_below_watermark(partition):
            self.pass_markers(partition)

    def pass_markers(self, partition: Partition) -> None:
        self.offsets[partition] = max(self.offsets[partition], self._consumer.position(partition))

    def is_below_watermark(self, partition: Partition) -> bool:
        """Before its first fetch, any partition may be."""
        end = self._consumer.high_watermark(partition)
        return end is None or self.offsets[partition] < end

    def is_worth_waiting_for(self, partition: Partition) -> bool:
        """The high watermark also counts open transactions, so ask the brokers about a silent partition."""
        if not self.is_below_watermark(partition):
            self._silences.pop(partition, None)
            return False
        now = time.monotonic()
        silence = self._silences.setdefault(partition, _Silence(now, now + _FETCH_SECONDS))
        self.pass_markers(partition)
        if now >= silence.ask_at:
            silence = self._silences[partition] = self._ask(partition, silence)
        return silence.expects_records and self.is_below_watermark(partition)

    def _ask(self, partition: Partition, silence: _Silence) -> _Silence:
        end, now = self._consumer.end_offsets([partition])[partition], time.monotonic()
        if self.offsets[partition] >= end:
            return _Silence(now, now + _ASK_SECONDS, expects_records=False)
        if now > silence.since + _GIVE_UP_SECONDS:  # Compaction can leave offsets with no record at the end.
            log.warning("%s gives no records before its end, so the other partitions go on", partition)
            return _Silence(now, float("inf"), expects_records=False)
        return _Silence(silence.since, now + _ASK_SECONDS)
