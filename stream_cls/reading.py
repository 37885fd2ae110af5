"""Reads a file from start to end, for commands that keep no position."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing

from stream_cls.batch import Events, Records
from stream_cls.decode import Decoder
from stream_cls.events import DeadLetter
from stream_cls.settings import Settings
from stream_cls.streams.files.source import FileSource


def read_records(path: str | os.PathLike[str], settings: Settings) -> Iterator[Records | DeadLetter]:
    with closing(FileSource(path, settings)) as source:
        source.open(None)
        while not source.finished:
            yield from source.read(timeout=1.0)


def read_events(
    path: str | os.PathLike[str], settings: Settings, count_skipped: Callable[[int], None] | None = None
) -> Iterator[Events | DeadLetter]:
    """Yield batches of valid events, none of them empty, and a dead letter for each other record."""
    decoder = Decoder(settings)
    for item in read_records(path, settings):
        if isinstance(item, DeadLetter):
            yield item
            continue
        events, dead_letters, skipped = decoder.decode_counting(item)
        if count_skipped:
            count_skipped(skipped)
        if len(events.kinds):
            yield events
        yield from dead_letters
