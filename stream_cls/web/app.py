"""Puts the routes together, with the things that they need running."""

import contextlib
from collections.abc import Iterator

from fastapi import Depends, FastAPI
from fastapi.security import HTTPBearer

from stream_cls.web.access import Gate
from stream_cls.web.api import api_routes
from stream_cls.web.description import Description
from stream_cls.web.history import History
from stream_cls.web.inbox import inbox_for
from stream_cls.web.monitoring import monitoring_routes
from stream_cls.web.page import feed_routes, file_routes
from stream_cls.web.recent import Recent
from stream_cls.web.replies import Json, answer_errors_in_json
from stream_cls.worker import Worker

_API_VERSION = "1"


@contextlib.contextmanager
def application(worker: Worker, gate: Gate) -> Iterator[FastAPI]:
    app = FastAPI(title="stream-cls", version=_API_VERSION, openapi_url=None, redirect_slashes=False)
    inbox, described = inbox_for(worker.job, worker.settings), Description(worker.settings)
    history, recent = History(worker), Recent()
    guards = [Depends(gate)]
    if gate.needs_token:
        guards.append(Depends(HTTPBearer(auto_error=False)))  # This only tells the description.

    app.include_router(api_routes(worker, inbox, described), dependencies=guards)
    app.include_router(feed_routes(worker, inbox, history, recent), dependencies=guards)
    app.include_router(monitoring_routes(worker))
    app.include_router(file_routes())
    described.complete(app)
    answer_errors_in_json(app)

    @app.get("/openapi.json", include_in_schema=False, dependencies=guards)
    def openapi() -> Json:
        return Json(app.openapi())

    with contextlib.closing(inbox), contextlib.ExitStack() as watching:
        if not gate.is_off:
            watching.enter_context(history.recording())
            worker.observers.append(recent)
            watching.callback(worker.observers.remove, recent)
        yield app
