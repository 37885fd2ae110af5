"""The live page: its files, which are always open, and the feed that it polls."""

import time
from pathlib import Path

import msgspec
from fastapi import APIRouter
from fastapi.responses import FileResponse

from stream_cls.settings.input import FieldPath, field_path
from stream_cls.teacher.counts import TeacherCounts
from stream_cls.web.curves import Sample, Span
from stream_cls.web.history import History
from stream_cls.web.inbox import Inboxes, request_settings
from stream_cls.web.intake import Intake, intake_of
from stream_cls.web.replies import Json, Refusal
from stream_cls.worker import Worker
from stream_cls.worker.status import Notice

_FOLDER = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class Activity(msgspec.Struct, frozen=True):
    time: float  # The worker's, by which the page draws.
    unready: str | None
    busy_seconds: float  # Since the worker's loop last turned.
    read_only: str | None  # Why labels cannot be sent, if so.
    fields: dict[str, FieldPath]  # Where this worker's events hold each field.
    intake: Intake
    teacher: TeacherCounts | None
    latest: Sample | None
    history: list[Sample]
    last_drift: Notice | None


def file_routes() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    files = {path.name: path for path in _FOLDER.iterdir() if path.suffix in _TYPES}

    @router.get("/static/{name}")
    async def static(name: str) -> FileResponse:
        if name not in files:
            raise Refusal(404, "not_found", "the page has no such file")
        return FileResponse(files[name], headers=_HEADERS, media_type=_TYPES[files[name].suffix])

    @router.get("/")
    async def index() -> FileResponse:
        return await static("index.html")

    return router


def feed_routes(worker: Worker, inbox: Inboxes, history: History) -> APIRouter:
    router = APIRouter(include_in_schema=False)

    # It takes neither the worker's lock nor a thread, so the page can tell a busy worker from a frozen one.
    @router.get("/page/activity")
    async def activity(since: float = 0, span: Span = "10m") -> Json:
        status, now = worker.status, time.time()
        names = request_settings(worker.job, worker.settings).input.field_names
        read_only, fields = inbox.closed_because, {role: field_path(name) for role, name in names.items()}
        return Json(
            Activity(
                time=now,
                unready=status.unready,
                busy_seconds=time.monotonic() - status.active_at if status.active_at else 0,
                read_only=read_only,
                fields=fields,
                intake=intake_of(worker, history.examples),
                teacher=status.teacher,
                latest=history.latest,
                history=history.curves.since(span, since, now),
                last_drift=status.last_drift,
            )
        )

    return router
