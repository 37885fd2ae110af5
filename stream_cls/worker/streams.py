"""The source and the sinks of a job, and warnings of topics that may not be what their user expects."""

import contextlib
import logging
import os
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import msgspec

from stream_cls.batch import Ints, Records, Strings
from stream_cls.errors import SettingsError, StreamError
from stream_cls.settings import Settings
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.files import FileSink, FileSource
from stream_cls.streams.files.columns import check_columns
from stream_cls.streams.interface import Position, Sink, Source
from stream_cls.streams.kafka.client import Consumer, Partition, stated_configs, topics_of
from stream_cls.streams.kafka.cluster import client_for, is_topic, parse_topic
from stream_cls.streams.kafka.history import History
from stream_cls.streams.kafka.passing import PassThrough
from stream_cls.streams.kafka.sink import KafkaSink, Outbox, Shorten
from stream_cls.streams.kafka.source import KafkaSource
from stream_cls.streams.kafka.start import Start, find_start
from stream_cls.worker.dead_letters import DeadLetterFiles
from stream_cls.worker.job import Job, place_of
from stream_cls.worker.shortening import shorten_letter, shorten_review

log = logging.getLogger(__name__)

_STATE_KEY = "state"
TOPIC_IDS_KEY = "topic ids"
_HISTORY_KEY = "history"


def source_key(job: Job) -> str:
    """Name the source's entry among a checkpoint's positions."""
    return f"from {place_of(job.inputs[0])}"


def stored_start(job: Job, positions: dict[str, Position]) -> Start:
    """Return where the worker of a checkpoint stood in its topics."""
    history = msgspec.convert(positions.get(_HISTORY_KEY, {}), History)
    return Start(positions.get(source_key(job), {}), dict(positions.get(TOPIC_IDS_KEY, {})), history)


def with_new_topics(
    job: Job, settings: KafkaSettings, known: Start, published: Collection[str] = ()
) -> Start:
    """Add where `kafka.start` is in the inputs that were never read.

    The `published` ones have commits. If `now` ever applied to those, it meant an earlier moment.
    """
    new = set(job.topics) - known.topics - set(published if settings.start == "now" else ())
    start = find_start(client_for(parse_topic(job.inputs[0]).servers, settings), sorted(new), settings)
    if start.earlier:
        log.info("starting %s", start.described(settings))
    return Start(
        known.offsets | start.offsets, known.topic_ids | start.topic_ids, known.history.merged(start.history)
    )


class Streams:
    """Made without touching anything; `open` does that. Topics of one cluster share an outbox."""

    def __init__(self, job: Job, settings: Settings, stored_dead_letters: Path | None) -> None:
        if job.review and not settings.review.share:
            raise SettingsError("--review needs review.share above 0")
        self._job, self._settings, self._state = job, settings, job.state_folder
        self._positions: dict[str, Position] = {}
        self._sinks: dict[str, Sink] = {}
        self._source_key = source_key(job)
        self.outboxes: dict[tuple[str, ...], Outbox] = {}
        self.source: Source = self._source(job)
        self.output = self._sink("predictions", job.output)
        shorten = partial(shorten_review, settings)
        self.reviews = self._sink("reviews", job.review, shorten) if job.review else None
        if job.dead_letter:
            self.dead_letters: Sink = self._sink("dead letters", job.dead_letter, shorten_letter)
        elif stored_dead_letters:
            job.refuse_overlaps(dead_letter=str(stored_dead_letters))
            # Its position is kept without its path, so that the state directory can be moved.
            self.dead_letters = self._sinks["dead letters"] = DeadLetterFiles(stored_dead_letters)
        else:
            self.dead_letters = _LogSink()

    @property
    def sinks(self) -> list[Sink]:
        return list(self._sinks.values())

    @property
    def opened_at(self) -> Position | None:
        """The stored position of a source that is a file."""
        return self._positions.get(self._source_key)

    @property
    def logs_dead_letters(self) -> bool:
        return isinstance(self.dead_letters, _LogSink)

    def open(self, positions: dict[str, Position]) -> None:
        # Those of earlier jobs' files are kept too.
        self._positions = positions = as_moved(positions, self._state) if self._state else dict(positions)
        if isinstance(self.source, KafkaSource):
            self._open_topics(self.source, stored_start(self._job, positions))
        else:
            self.source.open(positions.get(self._source_key))
        for key, sink in self._sinks.items():
            sink.open(positions.get(key))

    def connect(self) -> None:
        source, job, kafka = self.source, self._job, self._settings.kafka
        if isinstance(source, KafkaSource):
            source.connect()
        for outbox in self.outboxes.values():
            outbox.connect()
        if isinstance(source, KafkaSource):
            known = stored_start(job, self._positions)
            if kafka.start != "beginning" and set(job.topics) - known.topics:
                named = msgspec.structs.replace(kafka, name=source.group or kafka.name)
                published = topics_of(source.committed()) if source.group else ()
                self._open_topics(source, with_new_topics(job, named, known, published))
                source.connect()
            self.warn_of_topics(blank=not (known.offsets or job.relearn or job.skip_ahead))

    def is_history(self, records: Records) -> bool:
        return isinstance(self.source, KafkaSource) and self.source.is_history(records)

    def warn_of_topics(self, *, blank: bool) -> None:
        """A blank start has no place in its input topics."""
        warn_of_compaction(self._job.inputs, self._settings.kafka)
        if blank and is_topic(self._job.output) and self._settings.kafka.start != "now":
            warn_of_earlier_output(self._job.output, self._settings.kafka)

    def write(
        self,
        sink: Sink | None,
        lines: Strings,
        origin: Records | None = None,
        records: Ints | None = None,
        *,
        replaying: bool,
    ) -> None:
        """A topic already has what is replayed, but a file was cut back to the checkpoint."""
        if sink and lines.size and not (replaying and isinstance(sink, KafkaSink)):
            sink.write(lines, origin, records)

    def positions(self) -> dict[str, Position]:
        """Make the sinks durable, and return where everything stands, with what was used last at the end."""
        own = {key: sink.position() for key, sink in self._sinks.items()}
        if isinstance(self.source, KafkaSource):
            own[TOPIC_IDS_KEY] = dict(self.source.topic_ids or {})
            if self.source.history.ends:
                own[_HISTORY_KEY] = msgspec.to_builtins(self.source.history)
        own[self._source_key] = self.source.position()
        return {key: position for key, position in self._positions.items() if key not in own} | own

    def close(self) -> None:
        self.source.close()
        for sink in self.sinks:
            sink.close()

    def _open_topics(self, source: KafkaSource, start: Start) -> None:
        source.open(start.offsets)
        source.topic_ids, source.history = start.topic_ids, start.history

    def _source(self, job: Job) -> Source:
        if not job.reads_kafka:
            return FileSource(job.inputs[0], self._settings, follow=job.follow)
        client = client_for(parse_topic(job.inputs[0]).servers, self._settings.kafka_for_reading)
        source = KafkaSource(client, job.topics, skip_lost=job.skip_ahead)
        source.on_first = {topic: partial(warn_of_fields, topic, self._settings) for topic in job.topics}
        return source

    def _sink(self, role: str, address: str, shorten: Shorten | None = None) -> Sink:
        sink: Sink
        if is_topic(address):
            servers, topic = parse_topic(address)
            if servers not in self.outboxes:
                self.outboxes[servers] = Outbox(client_for(servers, self._settings.kafka))
            sink = KafkaSink(self.outboxes[servers], topic, shorten, PassThrough(self._settings.kafka))
        else:
            sink = FileSink(address)
        self._sinks[f"{role} to {place_of(address)}"] = sink
        return sink


def as_moved(positions: dict[str, Position], state: Path) -> dict[str, Position]:
    """If the state directory has moved, also know each file by where it would be had it moved along.

    Of two positions for one path the later holds, or moving back would repeat what was done meanwhile.
    """
    here = os.path.abspath(state)  # noqa: PTH100
    before = positions.get(_STATE_KEY, here)
    known: dict[str, Position] = {}
    for key, position in positions.items():
        role, _, path = key.partition(" /")
        moved = f"{role} {os.path.normpath(Path(here, os.path.relpath(f'/{path}', before)))}"
        for name in (moved, key) if path and before != here else (key,):
            known.pop(name, None)
            known[name] = position
    return known | {_STATE_KEY: here}


class _LogSink:
    """Where dead letters go when there is nowhere else."""

    def open(self, position: Position | None) -> None:
        pass

    def write(self, lines: Strings, origin: Records | None = None, records: Ints | None = None) -> None:
        for i in range(lines.size):
            log.warning("dead letter: %s", lines.text(i))

    def flush(self) -> None:
        pass

    def position(self) -> None:
        return None

    def close(self) -> None:
        pass


def warn_of_fields(topic: str, settings: Settings, records: Records) -> None:
    """As for a file, but not of a missing label, which may come later or in another topic."""
    own = settings.for_input(topic)
    frozen = msgspec.structs.replace(own.model, frozen=True)
    check_columns(records, None, msgspec.structs.replace(own, model=frozen))


def warn_of_compaction(inputs: Sequence[str], settings: KafkaSettings) -> None:
    topics = [parse_topic(address) for address in inputs]
    client = client_for(topics[0].servers, settings)
    for topic, policy in stated_configs(client, [each.name for each in topics], "cleanup.policy").items():
        if "compact" in policy:
            log.warning(
                "the input %s is compacted: a label can make Kafka delete the document with the same key "
                "before it is read or replayed; prefer cleanup.policy=delete",
                topic,
            )


def warn_of_earlier_output(output: str, settings: KafkaSettings) -> None:
    """For a start at the beginning of the input. A warning is not worth failing for."""
    servers, topic = parse_topic(output)
    client = client_for(servers, settings)
    with contextlib.suppress(StreamError), contextlib.closing(client.consumer(None)) as consumer:
        if _has_records(consumer, topic):
            log.warning(
                "the output %s already has records, but this worker has no place in its input; if it has "
                "run before, check --state and --group, or its predictions may be repeated",
                topic,
            )


def _has_records(consumer: Consumer, topic: str) -> bool:
    partitions = (Partition(topic, number) for number in range(consumer.partitions(topic)))
    return any(consumer.first_offsets([each]) != consumer.end_offsets([each]) for each in partitions)
