"""The OpenAPI description. msgspec reads and writes the bodies, so their schemas come from it too."""

from typing import Any

import msgspec
from fastapi import FastAPI

from stream_cls.events import MAX_WEIGHT, MIN_WEIGHT
from stream_cls.settings import Settings
from stream_cls.settings.input import field_path
from stream_cls.web.replies import Problem

Schema = dict[str, Any]

_SCALAR = ["string", "number", "boolean", "null"]
_EVENT_FIELDS: dict[str, Schema] = {
    "id": {"type": _SCALAR},
    "title": {"type": _SCALAR},
    "text": {"type": _SCALAR, "examples": ["My parcel has not arrived"]},
    "label": {"type": _SCALAR},
    "labels": {"type": ["array", "null"], "items": {"type": _SCALAR}},
    "weight": {"type": ["number", "null"], "minimum": MIN_WEIGHT, "maximum": MAX_WEIGHT},
    "retract": {"type": ["boolean", "null"]},
    "erase": {"type": ["boolean", "null"]},
    "if_unchanged": {"type": ["string", "null"], "pattern": "^[0-9a-f]{48}$"},
    "labeller": {"type": _SCALAR},
    "time": {"type": ["string", "number", "null"]},
}
_REFUSALS = {
    400: "The body is not JSON",
    401: "The bearer token is missing or wrong",
    403: "The request is from another origin or to an unexpected host, or the API is off",
    408: "The body did not arrive in time",
    409: "The input cannot be appended to, or the document is not as it was shown",
    413: "The body, the list or an event is too large",
    422: "An event or a parameter is not valid",
    503: "The model is not up to date, the server is busy, or the events may not be appended; try again",
}


class Prediction(msgspec.Struct, kw_only=True):
    """In multi-label mode `labels` takes the place of `label`. `rule` names a rule that forced the answer."""

    id: str | None
    label: str | msgspec.UnsetType | None = msgspec.UNSET
    labels: list[str] | msgspec.UnsetType = msgspec.UNSET
    confidence: float
    probabilities: dict[str, float]
    model_version: int
    rule: str | msgspec.UnsetType = msgspec.UNSET


class Description:
    """Gives routes their arguments for the description, and gathers the schemas that those refer to."""

    def __init__(self, settings: Settings) -> None:
        self._schemas = {"Event": _event_schema(settings)}

    def reading(self, reply: Any, *refusals: int) -> dict[str, Any]:
        return {"responses": self._responses(200, reply, (401, 403, *refusals))}

    def taking_events(self, most: int, reply: Any, status: int = 200, *refusals: int) -> dict[str, Any]:
        event = {"$ref": "#/components/schemas/Event"}
        body = {"anyOf": [event, {"type": "array", "items": event, "maxItems": most}]}
        return self._taking(body, reply, status, refusals)

    def taking(self, body: Any, reply: Any, *refusals: int) -> dict[str, Any]:
        return self._taking(self._schema_of(body), reply, 200, refusals)

    def complete(self, app: FastAPI) -> None:
        """Add the schemas to the app's description, when it is first asked for."""
        outline = app.openapi

        def openapi() -> Schema:
            document = outline()
            document.setdefault("components", {}).setdefault("schemas", {}).update(self._schemas)
            return document

        app.openapi = openapi  # type: ignore[method-assign]

    def _taking(self, body: Schema, reply: Any, status: int, refusals: tuple[int, ...]) -> dict[str, Any]:
        return {
            "status_code": status,
            "responses": self._responses(status, reply, (400, 401, 403, 408, 413, 422, 503, *refusals)),
            "openapi_extra": {"requestBody": {"required": True, **_json(body)}},
        }

    def _responses(self, status: int, reply: Any, refusals: tuple[int, ...]) -> dict[int, Schema]:
        problem = _json(self._schema_of(Problem))
        return {status: _json(self._schema_of(reply))} | {
            each: {"description": _REFUSALS[each], **problem} for each in refusals
        }

    def _schema_of(self, kind: Any) -> Schema:
        (schema,), schemas = msgspec.json.schema_components(
            [kind], ref_template="#/components/schemas/{name}"
        )
        self._schemas |= schemas
        return schema


def _json(schema: Schema) -> Schema:
    return {"content": {"application/json": {"schema": schema}}}


def _event_schema(settings: Settings) -> Schema:
    """Name the fields as this worker's input does."""
    event: Schema = {"type": "object", "description": "A document, a label for one, or a retraction."}
    for role, name in settings.input.field_names.items():
        *parents, last = field_path(name)
        schema = event
        for key in parents:
            schema = schema.setdefault("properties", {}).setdefault(key, {"type": "object"})
        schema.setdefault("properties", {})[last] = _EVENT_FIELDS[role]
    return event
