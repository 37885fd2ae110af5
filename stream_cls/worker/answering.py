"""Answers requests from other threads, out of a learner that may be changed or replaced meanwhile."""

import threading
from abc import ABC, abstractmethod

import numpy as np

from stream_cls.batch import Documents, Events
from stream_cls.engine import Explanation, Learner, explain
from stream_cls.engine.predictions import PredictionWriter
from stream_cls.errors import StreamClsError
from stream_cls.settings import Settings
from stream_cls.worker.job import Job


class Unavailable(StreamClsError):
    """A request that cannot be answered now, though it may in a moment."""


class Answering(ABC):
    """A request comes with the settings that it was read under, whose fields must still be those read."""

    job: Job  # Whose inputs say how a request is read.

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._writer: tuple[Settings, PredictionWriter] | None = None  # Guarded by the lock.

    @property
    @abstractmethod
    def settings(self) -> Settings:
        """They may be replaced at any time."""

    def predict(self, events: Events, read_under: Settings) -> list[bytes]:
        """Return each document's prediction as JSON, and change nothing."""
        self._expect_requests()
        with self._lock:
            decisions = self._learner_for(read_under).predict(events.documents)
            if not self._writer or self._writer[0] is not self.settings:
                self._writer = self.settings, PredictionWriter(self.settings)
            lines = self._writer[1].lines(
                decisions, np.arange(events.documents.size), events.ids, events.kept
            )
        return [lines.raw(i) for i in range(lines.size)]

    def explain(self, documents: Documents, i: int, top: int, read_under: Settings) -> Explanation:
        self._expect_requests()
        with self._lock:
            return explain(self._learner_for(read_under), documents, i, top)

    def _expect_requests(self) -> None:  # noqa: B027
        """This is called before the lock is asked for."""

    @abstractmethod
    def _serving(self) -> Learner:
        """Return the learner, or raise `Unavailable`."""

    def _learner_for(self, settings: Settings) -> Learner:
        learner = self._serving()
        if settings is not self.settings and settings.event_fields != self.settings.event_fields:
            raise Unavailable("the settings changed while the request was read")
        return learner
