"""The routes that read the model or append to its input. Whatever may wait runs on a thread."""

from typing import Annotated, TypeVar

import msgspec
from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool

from stream_cls.engine import Explanation
from stream_cls.events import Reason
from stream_cls.web import reviews
from stream_cls.web.description import Description, Prediction
from stream_cls.web.inbox import Inbox
from stream_cls.web.labelling import Labelling, LabelReply, LabelRequest
from stream_cls.web.overview import Overview, overview_of
from stream_cls.web.replies import Json, Refusal
from stream_cls.web.submissions import MAX_EVENTS, SubmissionReader, Uploads
from stream_cls.worker import Answering, Worker

MAX_EXPLAINED, MAX_EXPLAINED_CLASSES = 20, 20

Body = TypeVar("Body")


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


def review_routes(worker: Worker, inbox: Inbox, described: Description, uploads: Uploads) -> APIRouter:
    router, labelling = APIRouter(prefix="/reviews"), Labelling(worker, inbox)

    async def body_as(kind: type[Body], request: Request) -> Body:
        try:
            return msgspec.json.decode(await uploads.body_of(request), type=kind)
        except msgspec.ValidationError as error:
            raise Refusal(422, "invalid_parameter", str(error)) from None
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise Refusal(400, Reason.INVALID_JSON, str(error)) from None

    @router.get("", **described.reading(reviews.Page, 422, 503))
    def waiting(
        limit: Annotated[int, Query(ge=0, le=reviews.MAX_PAGE)] = 20,
        after: int = 0,
        label: Annotated[str | None, Query(alias="class")] = None,
    ) -> Json:
        """List the documents that wait for a label, oldest first."""
        return Json(reviews.page_of(worker, limit, after, label))

    @router.get("/mistakes", **described.reading(reviews.Mistakes, 503))
    def mistakes() -> Json:
        """List the latest documents whose label is not what was served, newest first."""
        return Json(reviews.mistakes_of(worker))

    @router.post("/claim", **described.taking(reviews.ClaimRequest, reviews.Page))
    async def claim(request: Request) -> Json:
        """Hold some waiting documents, so that nobody else is given them."""
        body = await body_as(reviews.ClaimRequest, request)
        return Json(await run_in_threadpool(reviews.claim_reviews, worker, body))

    labels = described.taking(LabelRequest, LabelReply, 409)
    labels["responses"][202] = labels["responses"][200]

    @router.post("/label", **labels)
    async def label(request: Request) -> Json:
        """Label a document, or take its label back, unless it has changed since it was shown."""
        reply = await labelling.label(await body_as(LabelRequest, request))
        return Json(reply, 202 if reply.status == "sent" else 200)

    @router.post("/explain", **described.taking(reviews.Seen, Explanation, 409))
    async def explain(
        request: Request, top: Annotated[int, Query(ge=1, le=MAX_EXPLAINED_CLASSES)] = 3
    ) -> Json:
        """Explain a waiting document or a mistake."""
        seen = await body_as(reviews.Seen, request)
        return Json(await run_in_threadpool(reviews.explanation_of, worker, seen, top))

    return router
