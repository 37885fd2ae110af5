"""The examples topic: the one log from which all workers learn."""

import contextlib
import logging
import secrets
import tempfile
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import msgspec

from stream_cls.batch import Records, Snapshot
from stream_cls.errors import StateError
from stream_cls.group.entries import PIECE_KEY, Entry, Upload
from stream_cls.group.topics import PIECE_BYTES
from stream_cls.state.checkpoint_file import read_checkpoint, write_checkpoint
from stream_cls.streams.kafka.client import Client, Partition
from stream_cls.streams.kafka.sink import Outbox
from stream_cls.streams.kafka.source import KafkaSource, RecordsLost
from stream_cls.worker.retry import Retry

log = logging.getLogger(__name__)

HELD_UP_SECONDS = 60.0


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

    def upload(self, learner: Snapshot) -> Upload:
        """Put a model in the log, where it means nothing until an entry refers to it."""
        id_, offsets = secrets.token_hex(8), []
        with _scratch_file() as path, contextlib.closing(Outbox(self._client)) as outbox:
            write_checkpoint(path, learner)
            with path.open("rb") as file:
                while piece := file.read(PIECE_BYTES):
                    offsets += outbox.append([(self.partition, PIECE_KEY + id_.encode(), piece)])
        return Upload(id_, offsets[0], offsets[-1] + 1)

    def download(self, upload: Upload) -> Snapshot:
        key = PIECE_KEY + upload.id.encode()
        with _scratch_file() as path, contextlib.closing(self.reader()) as reader, self.expecting_no_loss():
            reader.seek(upload.start)
            with path.open("wb") as file:
                for records in reader.read_until(upload.end):
                    pairs = zip(records.keys or (), records.values, strict=True)
                    file.writelines(value for own, value in pairs if own == key and value)
            return read_checkpoint(path)

    @contextlib.contextmanager
    def expecting_no_loss(self) -> Iterator[None]:
        try:
            yield
        except RecordsLost as error:
            raise StateError(
                f"{error.problem}. Only a later checkpoint in group.checkpoints can make up for them"
            ) from None


@contextlib.contextmanager
def _scratch_file() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="stream-cls-") as folder:
        yield Path(folder, "model")
