"""Asks the live model about documents, without changing it."""

import msgspec
import numpy as np

from stream_cls.batch import Events
from stream_cls.engine import explain
from stream_cls.engine.encoding import Encoder
from stream_cls.worker import Worker


class Answerer:
    """Gives one JSON text for each document. The worker's lock keeps a batch from being seen half done."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._encoder = Encoder(worker.settings)  # Guarded by the worker's lock.

    def predictions(self, events: Events) -> list[bytes]:
        size = events.documents.size
        if not size:
            return []
        with self._worker.lock:
            decisions = self._worker.engine.learner.peek(events.documents)
            lines = self._encoder.encode(decisions, np.arange(size), events.ids)
        return [lines.raw(i) for i in range(size)]

    def explanations(self, events: Events, top: int) -> list[bytes]:
        return [self._explanation(events, i, top) for i in range(events.documents.size)]

    def _explanation(self, events: Events, i: int, top: int) -> bytes:
        with self._worker.lock:
            explanation = explain(self._worker.engine.learner, events.documents, i, top)
        return msgspec.json.encode(explanation)
