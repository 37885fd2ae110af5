"""Appends events to the worker's input, which is the only way in which HTTP reaches the model."""

import codecs
import os
import threading
import time
from pathlib import Path
from typing import Protocol

import msgspec

from stream_cls.batch import Strings
from stream_cls.errors import StreamError
from stream_cls.events import MAX_EVENT_BYTES
from stream_cls.settings import Settings
from stream_cls.streams.files.formats import STANDARD_STREAM, JsonLines
from stream_cls.streams.files.source import format_of
from stream_cls.streams.kafka.cluster import client_for, parse_topic
from stream_cls.streams.kafka.sink import Outbox, ProduceBatch
from stream_cls.web.replies import Refusal
from stream_cls.worker import Job, Worker
from stream_cls.worker.inputs import label_address, name_of
from stream_cls.worker.status import Phase

_SECONDS_FOR_ANOTHER_WRITER = 0.5


class Inbox(Protocol):
    def append(self, lines: list[bytes], ids: Strings) -> None:
        """Return once the events are durable, or raise `Refusal`. Any thread may call this."""

    def close(self) -> None: ...


class Inboxes:
    """Chooses anew for each request, since a group's worker takes its inputs' mappings from the group."""

    def __init__(self, worker: Worker) -> None:
        self._worker, self._lock = worker, threading.Lock()
        self._by_address: dict[str | None, Inbox] = {}

    @property
    def closed_because(self) -> str | None:
        inbox = self._current()
        return inbox.why if isinstance(inbox, ClosedInbox) else None

    def append(self, lines: list[bytes], ids: Strings) -> None:
        if self._worker.job.group and self._worker.status.phase in (Phase.STARTING, Phase.CATCHING_UP):
            raise Refusal(503, "unavailable", "the worker does not know yet how its group reads the inputs")
        self._current().append(lines, ids)

    def close(self) -> None:
        for inbox in self._by_address.values():
            inbox.close()

    def _current(self) -> Inbox:
        job, settings = self._worker.job, self._worker.settings
        address = label_address(job, settings)
        with self._lock:
            if address not in self._by_address:
                self._by_address[address] = inbox_for(job, settings)
            return self._by_address[address]


def request_settings(job: Job, settings: Settings) -> Settings:
    """Return those by which a request's events are read, which are those of the input that they go to."""
    address = label_address(job, settings)
    return settings.for_input(name_of(address)) if address else settings.for_labels()


def inbox_for(job: Job, settings: Settings) -> Inbox:
    address = label_address(job, settings)
    if address is None:
        return ClosedInbox(
            "no input takes plain events (see input.writable); give labels an --input of their own"
        )
    if job.reads_kafka:
        return TopicInbox(address, settings)
    if address == STANDARD_STREAM or not job.follow or not Path(address).is_file():
        return ClosedInbox("the input is neither a topic nor a followed file")
    encoding = codecs.lookup(settings.for_input(address).input.encoding).name
    if format_of(address, settings.for_input(address)) is not JsonLines or encoding not in (
        "utf-8",
        "utf-8-sig",
    ):
        return ClosedInbox("the followed file is not JSON Lines in UTF-8")
    return FileInbox(Path(address).absolute())


class ClosedInbox:
    def __init__(self, why: str) -> None:
        self.why = why

    def append(self, lines: list[bytes], ids: Strings) -> None:
        raise Refusal(409, "not_appendable", self.why)

    def close(self) -> None:
        pass


class TopicInbox:
    """Has a producer of its own, made at first use. An event's key is its id."""

    def __init__(self, address: str, settings: Settings) -> None:
        servers, self._topic = parse_topic(address)
        self._outbox = Outbox(client_for(servers, settings.kafka))
        self._lock, self._retry = threading.Lock(), settings.kafka.timeout_seconds

    def append(self, lines: list[bytes], ids: Strings) -> None:
        # In an outage, a queue of requests would otherwise hold every thread of the server.
        if not self._lock.acquire(timeout=self._retry):
            raise Refusal(503, "unavailable", "earlier events are still waiting for Kafka")
        try:
            self._outbox.add(
                ProduceBatch(self._topic, None, [ids.raw(i) or None for i in range(ids.size)], lines)
            )
            self._outbox.flush()
        except StreamError as error:
            raise Refusal(503, "unavailable", str(error)) from error
        finally:
            self._outbox.discard()
            self._lock.release()

    def close(self) -> None:
        self._outbox.close()


class FileInbox:
    """Opens the file anew each time, to keep up with rotation. One write keeps other writers' lines out."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()

    def append(self, lines: list[bytes], ids: Strings) -> None:
        try:
            with self._lock:
                file = os.open(self._path, os.O_RDWR | os.O_APPEND)
                try:
                    data = _separator(file) + b"".join(line + b"\n" for line in lines)
                    if os.write(file, data) < len(data):
                        raise OSError("the disk is full")
                    os.fsync(file)
                finally:
                    os.close(file)
        except PermissionError as error:
            raise Refusal(409, "not_appendable", "the followed file is read-only") from error
        except OSError as error:
            detail = f"cannot append to the followed file: {error.strerror or error}"
            raise Refusal(503, "unavailable", detail) from error

    def close(self) -> None:
        pass


def _separator(file: int) -> bytes:
    """Return what must come before a new line, without cutting in two an event that is being written."""
    deadline = time.monotonic() + _SECONDS_FOR_ANOTHER_WRITER
    while _tail(file, 1) not in (b"", b"\n"):
        last_line = _tail(file, MAX_EVENT_BYTES).rpartition(b"\n")[2].removeprefix(codecs.BOM_UTF8)
        if not last_line.strip() or _is_json(last_line):
            return b"\n"
        if time.monotonic() > deadline:
            raise Refusal(409, "not_appendable", "the followed file ends in the middle of an event")
        time.sleep(0.01)
    return b""


def _tail(file: int, size: int) -> bytes:
    return os.pread(file, size, max(0, os.fstat(file).st_size - size))


def _is_json(text: bytes) -> bool:
    try:
        msgspec.json.decode(text, type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
