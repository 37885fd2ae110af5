"""Publishes a file of events to a topic."""

import contextlib
import logging
import time
from collections.abc import Iterator
from typing import Any, cast

from msgspec import structs

from stream_cls.batch import Records
from stream_cls.decode import Decoder
from stream_cls.errors import SettingsError, StreamError
from stream_cls.events import DeadLetter
from stream_cls.settings import Settings
from stream_cls.streams.files import FileSource
from stream_cls.streams.kafka.cluster import client_for, parse_topic
from stream_cls.streams.kafka.sink import Outbox, ProduceBatch
from stream_cls.worker.inputs import name_of

log = logging.getLogger(__name__)

_LARGEST_BATCH = 2000
_PACING_SECONDS = 0.01
_OF_FILES = ("encoding", "columns", "label_separators")
_OF_TOPICS = ("format", "id_from_key", "key_field", "tombstones", "writable")


def refuse_read_only(topic: str, settings: Settings) -> None:
    if settings.for_input(topic).input.writable is False:
        raise SettingsError(f"the settings say writable = false for {topic}, so nothing is published there")


def _settings_for(file: str, topic: str, settings: Settings) -> Settings:
    """Events are published as they stand, so the topic's mapping must be the file's too."""
    entry = settings.entry_for(name_of(file))
    if entry is None:
        return settings
    of_file, of_topic = settings.for_input(entry).input, settings.for_input(topic).input
    given, topics_own = cast(dict[str, Any], settings.inputs[entry]), settings.inputs.get(topic) or {}
    shared = (key for key in given if key not in (*_OF_FILES, *_OF_TOPICS))
    if differing := [key for key in shared if getattr(of_file, key) != getattr(of_topic, key)]:
        raise SettingsError(
            f'[inputs."{entry}"] differs from the mapping of {topic} in {", ".join(differing)}, and feed '
            f"publishes events as they stand. Give the file the topic's form, or feed it to a topic that "
            "has its mapping"
        )
    own = cast(dict[str, Any], topics_own) | {key: given[key] for key in _OF_FILES if key in given}
    return structs.replace(settings, inputs={topic: own})


class Feeder:
    """Keys each event by its id, so that a document and its labels meet in one partition.

    An invalid event is published too, without a key, and becomes the worker's dead letter.
    """

    def __init__(self, file: str, address: str, settings: Settings) -> None:
        servers, self._topic = parse_topic(address)
        refuse_read_only(self._topic, settings)
        settings = _settings_for(file, self._topic, settings)
        self._outbox = Outbox(client_for(servers, settings.kafka))
        self._decoder = Decoder(settings.for_input(self._topic))
        self.source = FileSource(file, settings, mapped_as=self._topic)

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
