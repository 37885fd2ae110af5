"""Receives a request's body, within limits, and reads its events by the same rules as those of a stream."""

import asyncio
import codecs
import threading
from typing import NamedTuple

import msgspec
import numpy as np
from fastapi import Request
from starlette.requests import ClientDisconnect

from stream_cls.batch import DOCUMENT, Events, Records
from stream_cls.decode import Decoder
from stream_cls.events import MAX_NESTING, Reason
from stream_cls.settings import Settings
from stream_cls.settings.input import InputSettings
from stream_cls.web.inbox import request_settings
from stream_cls.web.replies import Refusal
from stream_cls.worker import Answering

MAX_BODY_BYTES = 4 << 20
MAX_HELD_BYTES = 64 << 20
UPLOAD_SECONDS = 30.0
_SMALL_BYTES = 64 << 10  # The server buffers as much for any connection, so these are never turned away.

MAX_EVENTS = 1000

_STATUSES = {Reason.INVALID_JSON: 400, Reason.TOO_LARGE: 413}
_ON_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")  # Valid JSON has these only as white space.


class Uploads:
    """Used only on the server's event loop, so it needs no lock."""

    def __init__(self) -> None:
        self._held = 0  # By all the bodies that are still arriving.

    async def body_of(self, request: Request) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                async for chunk in request.stream():
                    body += chunk
                    self._held += len(chunk)
                    self._check(len(body))
            return bytes(body)
        except ClientDisconnect:
            raise Refusal(400, Reason.INVALID_JSON, "the body was cut short") from None
        except TimeoutError:
            raise Refusal(
                408, "timeout", f"the body did not arrive within {UPLOAD_SECONDS:g} seconds"
            ) from None
        finally:
            self._held -= len(body)
            body.clear()  # A refusal's traceback would keep it until the next garbage collection.

    def _check(self, size: int) -> None:
        if size > MAX_BODY_BYTES:
            raise Refusal(413, Reason.TOO_LARGE, f"the body is larger than {MAX_BODY_BYTES >> 20} MiB")
        if size > _SMALL_BYTES and self._held > MAX_HELD_BYTES:
            raise Refusal(503, "unavailable", "too many large bodies are arriving at once")


class Submission(NamedTuple):
    texts: list[bytes]  # Each event's JSON, as it was sent.
    events: Events
    is_list: bool
    settings: Settings  # The worker's, when the events were read.
    mapping: InputSettings

    def lines(self) -> list[bytes]:
        return [text.translate(_ON_ONE_LINE) for text in self.texts]

    def reply(self, answers: list[bytes]) -> bytes:
        """Give one JSON answer for each event the shape that the request had."""
        return b"[%b]" % b",".join(answers) if self.is_list else answers[0]


class SubmissionReader:
    """One bad event refuses the whole request. Any thread may call this."""

    def __init__(self, worker: Answering) -> None:
        self._worker = worker
        self._use(worker.settings)
        self._lock = threading.Lock()

    def events(self, body: bytes, most: int = MAX_EVENTS) -> Submission:
        body = body.removeprefix(codecs.BOM_UTF8).strip()
        if not body:
            raise Refusal(400, Reason.INVALID_JSON, "the body is empty; send an event or a list of events")
        is_list = body.startswith(b"[")
        texts = _split(body, most) if is_list else [body]
        with self._lock:
            settings = self._worker.settings
            if settings is not self._settings:  # A group's worker takes them from the log, at any time.
                self._use(settings)
            mapping = self._mapping
            events, faults = self._decoder.check(Records("body", texts, np.arange(len(texts))))
        for index, (detail, reason, role) in faults.items():
            field = mapping.field_names.get(role or "")
            raise Refusal(_STATUSES.get(reason, 422), reason, detail, field, index if is_list else None)
        if len(events.records) < len(texts):  # A stream skips these without a word.
            unskipped = f", for which skip_when ({mapping.skip_when}) does not hold" * bool(mapping.skip_when)
            raise Refusal(422, Reason.INVALID_EVENT, f"an event must be a JSON object{unskipped}")
        return Submission(texts, events, is_list, settings, mapping)

    def documents(self, body: bytes, most: int = MAX_EVENTS) -> Submission:
        submission = self.events(body, most)
        if others := np.flatnonzero(submission.events.kinds != DOCUMENT).tolist():
            names, index = submission.mapping.field_names, others[0] if submission.is_list else None
            text, title = names.get("text", "text"), names.get("title", "title")
            raise Refusal(422, Reason.INVALID_EVENT, f"the event has no {text!r} or {title!r}", text, index)
        return submission

    def _use(self, settings: Settings) -> None:
        own = request_settings(self._worker.job, settings)
        self._settings, self._mapping, self._decoder = settings, own.input, Decoder(own)


def _split(body: bytes, most: int) -> list[bytes]:
    try:
        items = msgspec.json.decode(body, type=list[msgspec.Raw])
    except msgspec.DecodeError as error:
        raise Refusal(400, Reason.INVALID_JSON, str(error)) from None
    except RecursionError:
        raise Refusal(413, Reason.TOO_LARGE, f"an event is nested more than {MAX_NESTING} deep") from None
    if len(items) > most:
        raise Refusal(413, Reason.TOO_LARGE, f"the list has {len(items):,} events, and {most:,} is the most")
    return list(map(bytes, items))
