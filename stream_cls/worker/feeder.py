"""Publishes a file of events to a topic."""

import contextlib
import logging
import time
from collections.abc import Iterator

from stream_cls.batch import Records
from stream_cls.decode import Decoder
from stream_cls.errors import SettingsError, StreamError
from stream_cls.events import DeadLetter
from stream_cls.settings import Settings
from stream_cls.streams.files import FileSource
from stream_cls.streams.kafka.cluster import client_for, parse_topic
from stream_cls.streams.kafka.sink import Outbox, ProduceBatch

log = logging.getLogger(__name__)

_LARGEST_BATCH = 2000
_PACING_SECONDS = 0.01


def refuse_read_only(topic: str, settings: Settings) -> None:
    if settings.for_input(topic).input.writable is False:
        raise SettingsError(f"the settings say writable = false for {topic}, so nothing is published there")


class Feeder:
    """Keys each event by its id, so that a document and its labels meet in one partition.

    An invalid event is published too, without a key, and becomes the worker's dead letter.
    """

    def __init__(self, file: str, address: str, settings: Settings) -> None:
        servers, self._topic = parse_topic(address)
        refuse_read_only(self._topic, settings)
        self._outbox = Outbox(client_for(servers, settings.kafka))
        settings = settings.for_input(file if settings.entry_for(file) else self._topic)
        self._decoder = Decoder(settings)
        self.source = FileSource(file, settings)

    def run(self, rate: float | None = None) -> int:
        """Publish everything, at about `rate` events a second, and return how many there were."""
        size = min(_LARGEST_BATCH, max(1, int(rate * _PACING_SECONDS))) if rate else _LARGEST_BATCH
        published, started = 0, None
        with contextlib.closing(self.source), contextlib.closing(self._outbox):
            self.source.open(None)
            for batch in self._batches(size):
                if rate and started:
                    time.sleep(max(0.0, started + published / rate - time.monotonic()))
                self._outbox.add(batch)
                try:
                    self._outbox.flush()
                except StreamError as error:
                    raise StreamError(f"{error}; {published:,} events had been published") from error
                published, started = published + len(batch.values), started or time.monotonic()
        return published

    def _batches(self, size: int) -> Iterator[ProduceBatch]:
        while not self.source.finished:
            for item in self.source.read(timeout=1.0):
                if isinstance(item, DeadLetter):
                    log.warning("skipping %s: %s", item.source, item.detail)
                    continue
                texts = (bytes(value or b"").strip() for value in item.values)
                pairs = [(key, text) for key, text in zip(self._keys(item), texts, strict=True) if text]
                for start in range(0, len(pairs), size):
                    keys, values = zip(*pairs[start : start + size], strict=True)
                    yield ProduceBatch(self._topic, None, keys, values)

    def _keys(self, records: Records) -> list[bytes | None]:
        events, _ = self._decoder.decode(records)
        keys: list[bytes | None] = [None] * len(records.values)
        for event, record in enumerate(events.records.tolist()):
            keys[record] = events.ids.raw(event) or None
        return keys
