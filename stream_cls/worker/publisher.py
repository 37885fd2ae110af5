"""Hands what a batch gives out to the sinks, and counts it for those who watch."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from stream_cls.batch import Events, Records, Strings
from stream_cls.decode.registry import open_registry
from stream_cls.engine import Outcome
from stream_cls.events import DeadLetter
from stream_cls.quality.published import Published
from stream_cls.settings import Settings
from stream_cls.streams.kafka.cluster import parse_topic
from stream_cls.streams.kafka.sink import KafkaSink
from stream_cls.worker.shortening import shorten_prediction
from stream_cls.worker.status import Notice, Status
from stream_cls.worker.streams import Streams

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 60.0

Observer = Callable[[Events, Outcome], None]
"""It is told of each batch, on the worker's thread."""


class Processed(NamedTuple):
    events: Events
    invalid: list[DeadLetter]  # Of the records that were read with them.
    outcome: Outcome
    skipped: int = 0  # Of those records too.


class Publisher:
    """Writing and counting are apart, since a replay counts nothing and a group counts once it commits."""

    def __init__(self, streams: Streams, status: Status, window: int) -> None:
        self._streams, self._status = streams, status
        self.published, self.warnings = Published(window), RejectionWarnings()
        self.observers: list[Observer] = []
        self._format: str | None = None

    def prepare(self, output: str, settings: Settings) -> None:
        """Get ready to write in the format of these settings. It may raise `RegistryDown`."""
        sink, wanted = self._streams.output, settings.prediction.format
        if wanted == self._format or not isinstance(sink, KafkaSink):
            return
        if wanted == "avro":
            registry = open_registry(settings.registry, 'prediction.format = "avro"')
            from stream_cls.worker.avro_predictions import SCHEMA_TEXT, AvroPredictions

            avro = AvroPredictions(registry.id_for(f"{parse_topic(output).name}-value", SCHEMA_TEXT))
            sink.serialise, sink.shorten = avro.serialise, avro.shorten
        else:
            sink.serialise, sink.shorten = None, shorten_prediction
        self._format = wanted

    def write(self, records: Records, batch: Processed, *, replaying: bool = False) -> None:
        streams, outcome = self._streams, batch.outcome
        streams.write(streams.output, outcome.predictions, records, outcome.records, replaying=replaying)
        streams.write(streams.reviews, outcome.reviews, replaying=replaying)
        self.write_letters([*batch.invalid, *outcome.dead_letters], replaying=replaying)

    def count(self, batch: Processed) -> None:
        events, invalid, outcome, skipped = batch
        rejected = {int(letter.source.rpartition(":")[2]) for letter in invalid}
        if rejected:  # A document whose label was refused is also among the events.
            rejected -= set(events.places.tolist())
        self._status.events += len(events.records) + len(rejected)
        self.count_letters([*invalid, *outcome.dead_letters])
        self._status.skipped += skipped
        self._status.learned += outcome.learned
        self.published.record(outcome.decisions.actions, outcome.decisions.answers)
        self.announce(outcome.notices)
        self.show(events, outcome)

    def announce(self, notices: Sequence[str]) -> None:
        for notice in notices:
            log.warning("%s", notice)
            if notice.startswith("drift:"):
                self._status.last_drift = Notice(time.time(), notice)

    def show(self, events: Events, outcome: Outcome) -> None:
        for observer in self.observers:
            observer(events, outcome)

    def reject(self, letters: Sequence[DeadLetter]) -> None:
        self.write_letters(letters)
        self.count_letters(letters)

    def write_letters(self, letters: Sequence[DeadLetter], *, replaying: bool = False) -> None:
        if letters:
            self._streams.write(self._streams.dead_letters, _json_lines(letters), replaying=replaying)

    def count_letters(self, letters: Sequence[DeadLetter]) -> None:
        if not self._streams.logs_dead_letters:
            self.warnings.note(letters, time.monotonic())
        if letters:
            self._status.rejected.update(letter.reason for letter in letters)
            if not self._status.first_rejection:  # It is kept for good, so without the user's text.
                self._status.first_rejection = msgspec.structs.replace(letters[0], payload="", record=None)
        self._status.rejections.note(letters, self._status.events)


class RejectionWarnings:
    """Nobody may be watching the dead letters, so it warns at the first, and then at most once a minute."""

    def __init__(self) -> None:
        self._count, self._due_at = 0, -math.inf
        self._latest: DeadLetter | None = None

    def note(self, letters: Sequence[DeadLetter], now: float) -> None:
        """Call this without letters too, so that the end of a burst is reported."""
        if letters:
            self._count, self._latest = self._count + len(letters), letters[-1]
        if self._latest and now >= self._due_at:
            log.warning(
                "dead letters: %s more, the latest at %s (%s): %s",
                f"{self._count:,}",
                self._latest.source,
                self._latest.reason,
                self._latest.detail,
            )
            self._count, self._latest, self._due_at = 0, None, now + _INTERVAL_SECONDS


def _json_lines(letters: Sequence[DeadLetter]) -> Strings:
    data = np.frombuffer(bytearray(msgspec.json.Encoder().encode_lines(letters)), np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    return Strings(data, np.concatenate(([0], ends[:-1] + 1)), ends)
