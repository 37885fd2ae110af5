"""The examples topic: the one log from which all workers learn."""

import contextlib
import logging
import secrets
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

import msgspec

from stream_cls.batch import Records, Snapshot
from stream_cls.errors import StateError
from stream_cls.examples_log.work import Work
from stream_cls.group.entries import PIECE_KEY, Base, Entry, Upload, decode_entry
from stream_cls.group.topics import PIECE_BYTES
from stream_cls.state.checkpoint_file import Image, read_from
from stream_cls.streams.kafka.client import Client, Partition
from stream_cls.streams.kafka.sink import Outbox
from stream_cls.streams.kafka.source import KafkaSource, RecordsLost
from stream_cls.worker.retry import Retry

log = logging.getLogger(__name__)

HELD_UP_SECONDS = 60.0


class Truncated(StateError):
    """The topic has lost records that were to be read."""


class Reader:
    """Reads one partition of a group's own topic, waiting out outages."""

    def __init__(self, client: Client, topic: str, retry: Retry) -> None:
        self._source, self._retry = KafkaSource(client, [topic]), retry
        self.partition = Partition(topic, 0)

    @property
    def offset(self) -> int:
        return self._source.offsets()[self.partition]

    def bounds(self, number: int = 0) -> tuple[int, int]:
        """Return a partition's first offset, and its last stable one."""
        return self._retry.call(partial(self._source.bounds, self.partition._replace(number=number)))

    def seek(self, offset: int, number: int = 0) -> None:
        self.partition = self.partition._replace(number=number)
        self._retry.call(partial(self._source.select, lambda n: n == number, {self.partition: offset}))

    def read(self, timeout: float) -> Sequence[Records]:
        return self._retry.call(partial(self._source.read, timeout))

    def read_until(self, end: int) -> Iterator[Records]:
        moved_at = time.monotonic()
        while not self._source.has_reached(self.partition, end):
            self._retry.give_up_if_stopping()
            if records := self._retry.call(partial(self._source.read_until, self.partition, end)):
                yield records
                moved_at = time.monotonic()
            elif time.monotonic() > moved_at + HELD_UP_SECONDS:
                log.warning(
                    "an open transaction holds up %s at offset %d; if the brokers do not end it, "
                    "look for it with kafka-transactions.sh find-hanging",
                    self.partition,
                    self.offset,
                )
                moved_at = time.monotonic()

    def lag(self) -> dict[tuple[str, int], int]:
        return self._source.lag()

    def close(self) -> None:
        self._source.close()


class ExamplesTopic:
    """Writes outside transactions, and makes a new reader for each thing that it looks up."""

    def __init__(self, client: Client, topic: str, retry: Retry) -> None:
        self.partition = Partition(topic, 0)
        self.reader = partial(Reader, client, topic, retry)
        self._client = client

    def append(self, entry: Entry) -> int:
        """Return the entry's offset. After an `Outage` it may or may not be there."""
        with contextlib.closing(Outbox(self._client)) as outbox:
            return outbox.append([(self.partition, None, msgspec.json.encode(entry))])[0]

    def upload(self, chunks: Iterable[bytes]) -> Work[Upload | None]:
        """Put bytes in the log, if there are any. They mean nothing until an entry refers to them."""
        id_, offsets, data = secrets.token_hex(8), list[int](), bytearray()
        with contextlib.closing(Outbox(self._client)) as outbox:
            for chunk in chain(chunks, [None]):
                data += chunk or b""
                while len(data) >= (1 if chunk is None else PIECE_BYTES):
                    offsets += outbox.append(
                        [(self.partition, PIECE_KEY + id_.encode(), bytes(data[:PIECE_BYTES]))]
                    )
                    del data[:PIECE_BYTES]
                yield None
        return Upload(id_, offsets[0], offsets[-1] + 1) if offsets else None

    def upload_model(self, snapshot: Snapshot) -> Work[Upload]:
        """The snapshot is written out before the first turn is given up."""
        with tempfile.TemporaryFile() as file:  # It has no name, so a crash leaves none behind.
            Image.of(snapshot).write_to(file)
            del snapshot
            file.seek(0)
            upload = yield from self.upload(iter(partial(file.read, PIECE_BYTES), b""))
        assert upload
        return upload

    def pieces(self, upload: Upload) -> Iterator[bytes]:
        """Some are empty, so that none takes long to come."""
        key = PIECE_KEY + upload.id.encode()
        with contextlib.closing(self.reader()) as reader, self.expecting_no_loss():
            reader.seek(upload.start)
            for records in reader.read_until(upload.end):
                pairs = zip(records.keys or (), records.values, strict=True)
                yield b"".join(value for own, value in pairs if own == key and value)

    def download(self, upload: Upload) -> Work[Snapshot]:
        with tempfile.TemporaryFile() as file:
            for piece in self.pieces(upload):
                file.write(piece)
                yield None
            file.seek(0)
            return read_from(file, f"the model at {self.partition}:{upload.start}")

    def base(self) -> Upload | None:
        """Find the model from which a worker can start, now that the topic is truncated."""
        with contextlib.closing(self.reader()) as reader, self.expecting_no_loss():
            first, end = reader.bounds()
            reader.seek(first)
            for records in reader.read_until(end):
                for key, value in zip(records.keys or (), records.values, strict=True):
                    entry = None if key else decode_entry(value or b"", records.source)
                    if isinstance(entry, Base) and entry.offset >= first:
                        return entry.model
        return None

    @contextlib.contextmanager
    def expecting_no_loss(self) -> Iterator[None]:
        try:
            yield
        except RecordsLost as error:
            raise Truncated(
                f"{error.problem}. Only a later checkpoint in group.checkpoints can make up for them"
            ) from None
