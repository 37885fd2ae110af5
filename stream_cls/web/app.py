"""Puts the routes together, with the things that they need running."""

import contextlib
from collections.abc import Iterator, Sequence

from fastapi import APIRouter, Depends, FastAPI
from fastapi.security import HTTPBearer

from stream_cls.web.access import Gate
from stream_cls.web.api import answer_routes, review_routes, worker_routes
from stream_cls.web.description import Description
from stream_cls.web.history import History
from stream_cls.web.inbox import Inboxes, request_settings
from stream_cls.web.monitoring import monitoring_routes
from stream_cls.web.page import feed_routes, file_routes
from stream_cls.web.replies import Json, answer_errors_in_json
from stream_cls.web.submissions import Uploads
from stream_cls.worker import Worker

_API_VERSION = "1"


def guarded_app(
    gate: Gate, described: Description, guarded: Sequence[APIRouter], open_to_all: Sequence[APIRouter]
) -> FastAPI:
    app = FastAPI(title="stream-cls", version=_API_VERSION, openapi_url=None, redirect_slashes=False)
    guards = [Depends(gate)]
    if gate.needs_token:
        guards.append(Depends(HTTPBearer(auto_error=False)))  # This only tells the description.
    for router in guarded:
        app.include_router(router, dependencies=guards)
    for router in open_to_all:
        app.include_router(router)
    described.complete(app)
    answer_errors_in_json(app)

    @app.get("/openapi.json", include_in_schema=False, dependencies=guards)
    def openapi() -> Json:
        return Json(app.openapi())

    return app


@contextlib.contextmanager
def application(worker: Worker, gate: Gate) -> Iterator[FastAPI]:
    inbox, described = Inboxes(worker), Description(request_settings(worker.job, worker.settings))
    history, uploads = History(worker), Uploads()
    guarded = [
        answer_routes(worker, described, uploads),
        worker_routes(worker, inbox, described, uploads),
        review_routes(worker, inbox, described, uploads),
        feed_routes(worker, inbox, history),
    ]
    app = guarded_app(gate, described, guarded, [monitoring_routes(worker), file_routes()])
    with contextlib.closing(inbox), contextlib.ExitStack() as watching:
        if not gate.is_off:
            watching.enter_context(history.recording())
        yield app
