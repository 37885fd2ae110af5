"""The routes that read the model or append to its input. Whatever may wait runs on a thread."""

from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from stream_cls.engine import Explanation
from stream_cls.web.description import Description, Prediction
from stream_cls.web.inbox import Inbox
from stream_cls.web.overview import Overview, overview_of
from stream_cls.web.replies import Json
from stream_cls.web.submissions import MAX_EVENTS, SubmissionReader, Uploads
from stream_cls.worker import Answering, Worker

MAX_EXPLAINED, MAX_EXPLAINED_CLASSES = 20, 20


class Receipt(msgspec.Struct, frozen=True):
    """How many events are now durable in the input."""

    accepted: int


def answer_routes(worker: Answering, described: Description, uploads: Uploads) -> APIRouter:
    router, reader = APIRouter(), SubmissionReader(worker)

    @router.post("/predict", **described.taking_events(MAX_EVENTS, Prediction | list[Prediction]))
    async def predict(request: Request) -> Json:
        """Classify documents. Nothing is learned or remembered."""

        def answer(body: bytes) -> bytes:
            submission = reader.documents(body)
            return submission.reply(
                worker.predict(submission.events, submission.settings) if submission.texts else []
            )

        return Json(await run_in_threadpool(answer, await uploads.body_of(request)))

    @router.post("/explain", **described.taking_events(MAX_EXPLAINED, Explanation | list[Explanation]))
    async def explain(
        request: Request, top: Annotated[int, Query(ge=1, le=MAX_EXPLAINED_CLASSES)] = 3
    ) -> Json:
        """Say what pushed documents toward and away from each of their `top` leading classes."""

        def answer(body: bytes) -> bytes:
            submission = reader.documents(body, MAX_EXPLAINED)
            documents, settings = submission.events.documents, submission.settings
            explanations = (worker.explain(documents, i, top, settings) for i in range(documents.size))
            return submission.reply(list(map(msgspec.json.encode, explanations)))

        return Json(await run_in_threadpool(answer, await uploads.body_of(request)))

    return router


def worker_routes(worker: Worker, inbox: Inbox, described: Description, uploads: Uploads) -> APIRouter:
    router, reader = APIRouter(), SubmissionReader(worker)

    @router.post("/events", **described.taking_events(MAX_EVENTS, Receipt, 202, 409))
    async def events(request: Request) -> Json:
        """Append events to the input topic or followed file, from which the worker will read them."""

        def append(body: bytes) -> Receipt:
            submission = reader.events(body)
            inbox.append(submission.lines(), submission.events.ids)
            return Receipt(len(submission.texts))

        return Json(await run_in_threadpool(append, await uploads.body_of(request)), 202)

    @router.get("/model", **described.reading(Overview))
    def model() -> Json:
        """Give the classes, counts, quality and settings."""
        return Json(overview_of(worker))

    return router
