"""How the API writes an answer or a refusal."""

from typing import Any

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from stream_cls.worker import Unavailable

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 408: {"Connection": "close"}}


class Problem(msgspec.Struct, frozen=True, omit_defaults=True):
    """Why a request was refused. `field` names what is at fault, and `index` is its event's place."""

    reason: str
    detail: str
    field: str | None = None
    index: int | None = None


class Refusal(Exception):
    def __init__(
        self, status: int, reason: str, detail: str, field: str | None = None, index: int | None = None
    ) -> None:
        self.status, self.problem = status, Problem(reason, detail, field, index)


class Json(Response):
    """Takes a value, or bytes that are JSON already."""

    media_type = "application/json"

    def render(self, content: Any) -> bytes:
        return content if isinstance(content, bytes) else msgspec.json.encode(content)


def answer_errors_in_json(app: FastAPI) -> None:
    @app.exception_handler(Refusal)
    async def refused(_: Request, error: Refusal) -> Json:
        return Json(error.problem, error.status, _HEADERS.get(error.status))

    @app.exception_handler(Unavailable)
    async def unavailable(_: Request, error: Unavailable) -> Json:
        return Json(Problem("unavailable", str(error)), 503)

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(_: Request, error: RequestValidationError) -> Json:
        first = error.errors()[0]
        name = str(first["loc"][-1])
        return Json(Problem("invalid_parameter", f"{name}: {first['msg']}", name), 422)

    @app.exception_handler(HTTPException)
    async def unrouted(_: Request, error: HTTPException) -> Json:
        reason = error.detail.lower().replace(" ", "_")
        return Json(Problem(reason, error.detail), error.status_code, error.headers)
