"""Asks the live model about documents, without changing it."""

import msgspec
import numpy as np

from stream_cls.engine import Learner, explain
from stream_cls.engine.predictions import PredictionWriter
from stream_cls.web.replies import Refusal
from stream_cls.web.submissions import Submission
from stream_cls.worker import Worker


class Answerer:
    """Gives one JSON text for each document. The worker's lock keeps a batch from being seen half done."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._settings, self._writer = (
            worker.settings,
            PredictionWriter(worker.settings),
        )  # Guarded by the lock.

    def predictions(self, submission: Submission) -> list[bytes]:
        events, size = submission.events, submission.events.documents.size
        if not size:
            return []
        self._worker.pieces.expect_questions()
        with self._worker.lock:
            decisions = self._learner_for(submission).predict(events.documents)
            if self._settings is not submission.settings:
                self._settings, self._writer = submission.settings, PredictionWriter(submission.settings)
            lines = self._writer.lines(decisions, np.arange(size), events.ids)
        return [lines.raw(i) for i in range(size)]

    def explanations(self, submission: Submission, top: int) -> list[bytes]:
        self._worker.pieces.expect_questions()
        return [self._explanation(submission, i, top) for i in range(submission.events.documents.size)]

    def _explanation(self, submission: Submission, i: int, top: int) -> bytes:
        with self._worker.lock:
            explanation = explain(self._learner_for(submission), submission.events.documents, i, top)
        return msgspec.json.encode(explanation)

    def _learner_for(self, submission: Submission) -> Learner:
        if not (status := self._worker.status).up_to_date:
            raise Refusal(503, "unavailable", f"the model is not up to date yet: {status.unready}")
        if submission.settings is not self._worker.settings:
            raise Refusal(503, "unavailable", "the group's settings changed while the request was read")
        return self._worker.engine.learner
