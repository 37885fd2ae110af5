"""Reads the events in a request's body, by the same rules as those of a stream."""

import codecs
import threading
from typing import NamedTuple

import msgspec
import numpy as np

from stream_cls.batch import DOCUMENT, Events, Records
from stream_cls.decode import Decoder
from stream_cls.events import MAX_NESTING, Reason
from stream_cls.settings import Settings
from stream_cls.web.replies import Refusal
from stream_cls.worker import Worker

MAX_EVENTS = 1000

_STATUSES = {Reason.INVALID_JSON: 400, Reason.TOO_LARGE: 413}
_ON_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")  # Valid JSON has these only as white space.


class Submission(NamedTuple):
    texts: list[bytes]  # Each event's JSON, as it was sent.
    events: Events
    is_list: bool
    settings: Settings  # Those that the events were read by.

    def lines(self) -> list[bytes]:
        return [text.translate(_ON_ONE_LINE) for text in self.texts]

    def reply(self, answers: list[bytes]) -> bytes:
        """Give one JSON answer for each event the shape that the request had."""
        return b"[%b]" % b",".join(answers) if self.is_list else answers[0]


class SubmissionReader:
    """One bad event refuses the whole request. Any thread may call this."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._settings, self._decoder = worker.settings, Decoder(worker.settings)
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
                self._settings, self._decoder = settings, Decoder(settings)
            events, faults = self._decoder.check(Records("body", texts, np.arange(len(texts))))
        for index, (detail, reason, role) in faults.items():
            field = settings.input.field_names.get(role or "")
            raise Refusal(_STATUSES.get(reason, 422), reason, detail, field, index if is_list else None)
        if len(events.records) < len(texts):  # A stream skips these without a word.
            raise Refusal(422, Reason.INVALID_EVENT, "an event must be a JSON object")
        return Submission(texts, events, is_list, settings)

    def documents(self, body: bytes, most: int = MAX_EVENTS) -> Submission:
        submission = self.events(body, most)
        if others := np.flatnonzero(submission.events.kinds != DOCUMENT).tolist():
            names, index = submission.settings.input, others[0] if submission.is_list else None
            detail = f"the event has no {names.text_field!r} or {names.title_field!r}"
            raise Refusal(422, Reason.INVALID_EVENT, detail, names.text_field, index)
        return submission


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
