"""Shows what a few records of an input would become."""

import contextlib
import logging
import time
from collections.abc import Generator, Iterator, Sequence
from itertools import islice
from logging.handlers import BufferingHandler
from pathlib import Path

import msgspec

from stream_cls.batch import DOCUMENT, LABEL, Events, Records
from stream_cls.cli.checking.findings import Finding, Verdict
from stream_cls.console import counted
from stream_cls.decode import Decoder
from stream_cls.events import DeadLetter
from stream_cls.labels import unpack_labels
from stream_cls.reading import read_records
from stream_cls.settings import Settings
from stream_cls.streams.files import columns
from stream_cls.streams.kafka.client import Client, Partition
from stream_cls.streams.kafka.merge import joined
from stream_cls.streams.kafka.source import KafkaSource
from stream_cls.worker.streams import warn_of_fields

SHOWN = 5
_OFFSETS_BACK = 4 * SHOWN  # Transaction markers and aborted records take up some.
_EXCERPT_CHARACTERS = 60


def check_file_sample(path: str, settings: Settings) -> Iterator[Finding]:
    if path == "-" or (Path(path).exists() and not (Path(path).is_file() or Path(path).is_dir())):
        yield Finding(Verdict.OK, f"input {path}", "not read, since that would use it up")
        return
    with _doubts() as doubts, contextlib.closing(_one_by_one(read_records(path, settings))) as records:
        first = list(islice(records, SHOWN))
    yield _shown(f"input {path}", "first", first, settings)
    yield from (Finding(Verdict.WARNING, f"input {path}", each.getMessage()) for each in doubts)


def check_topic_sample(client: Client, topic: str, settings: Settings) -> Iterator[Finding]:
    found: list[Records] = []
    with contextlib.closing(KafkaSource(client, [topic])) as source:
        bounds = {partition: source.bounds(partition) for partition in source.partitions()}
        source.select(
            lambda _: True, {p: max(first, end - _OFFSETS_BACK) for p, (first, end) in bounds.items()}
        )
        deadline = time.monotonic() + settings.kafka.timeout_seconds
        while time.monotonic() < deadline and not _is_read(source, bounds):
            found += [run.take(slice(i, i + 1)) for run in source.read(0.1) for i in range(len(run.places))]
    yield _shown(f"input {topic}", "latest", found[-SHOWN:], settings)
    with _doubts() as doubts:
        if found:
            warn_of_fields(topic, settings, joined(found))
    yield from (Finding(Verdict.WARNING, f"input {topic}", each.getMessage()) for each in doubts)


@contextlib.contextmanager
def _doubts() -> Iterator[list[logging.LogRecord]]:
    """Collect what a worker would log about fields that may be misread."""
    kept, logger = BufferingHandler(capacity=1000), columns.logger
    logger.addHandler(kept)
    logger.setLevel(logging.WARNING)
    logger.propagate = False
    try:
        yield kept.buffer
    finally:
        logger.removeHandler(kept)
        logger.setLevel(logging.NOTSET)
        logger.propagate = True


def _is_read(source: KafkaSource, bounds: dict[Partition, tuple[int, int]]) -> bool:
    return all(source.has_reached(partition, end) for partition, (_, end) in bounds.items())


def _one_by_one(items: Iterator[Records | DeadLetter]) -> Generator[Records | DeadLetter, None, None]:
    for item in items:
        if isinstance(item, DeadLetter):
            yield item
        else:
            yield from (item.take(slice(i, i + 1)) for i in range(len(item.places)))


def _shown(subject: str, which: str, items: Sequence[Records | DeadLetter], settings: Settings) -> Finding:
    if not items:
        return Finding(Verdict.WARNING, subject, "it has no record to try the settings on")
    decoder, lines, used, refused = Decoder(settings), [], 0, 0
    for item in items:
        events, letters = (None, [item]) if isinstance(item, DeadLetter) else decoder.decode(item)
        if events and len(events.kinds):
            lines.append(f"{events.source}:{events.places[0]}  {_described(events, settings)}")
            used += 1
        elif isinstance(item, Records) and not letters:
            lines.append(f"{item.source}:{item.places[0]}  skipped")
        lines += [f"{each.source}  dead letter, {each.reason}: {each.detail}" for each in letters]
        refused += bool(letters)
    verdict = (
        Verdict.OK if used and not refused else Verdict.PROBLEM if refused and not used else Verdict.WARNING
    )
    detail = f"{used} of its {which} {counted(len(items), 'record')} would be used"
    return Finding(verdict, subject, detail, lines)


def _described(events: Events, settings: Settings) -> str:
    """Describe the first event."""
    names = ("title", "text", *settings.event_fields)
    values: dict[str, object] = {"id": events.ids.text(0)}
    values |= {name: _excerpt(events.documents.part(0, p)) for p, name in enumerate(names)}
    if label := events.labels.text(0):
        values["label"] = unpack_labels(label, multi_label=True) if settings.model.multi_label else label
    values["weight"] = round(float(events.weights[0]), 6)
    values["labeller"] = events.labellers and events.labellers.text(0)
    retraction = "erasure" if events.erasures is not None and events.erasures[0] else "retraction"
    kind = {DOCUMENT: "document", LABEL: "label"}.get(int(events.kinds[0]), retraction)
    given = (
        f"{name}={msgspec.json.encode(value).decode()}"
        for name, value in values.items()
        if value or value == []
    )
    return " ".join([kind, *given])


def _excerpt(text: str) -> str:
    return text if len(text) <= _EXCERPT_CHARACTERS else f"{text[:_EXCERPT_CHARACTERS]}…"
