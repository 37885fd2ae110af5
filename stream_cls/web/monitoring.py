"""The routes for Prometheus and for an orchestrator's probes. They are always open."""

import time

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, ProcessCollector, generate_latest

from stream_cls.web.metrics import WorkerCollector
from stream_cls.worker import Worker

STALLED_SECONDS = 300


def monitoring_routes(worker: Worker) -> APIRouter:
    router, registry = APIRouter(default_response_class=PlainTextResponse), CollectorRegistry()
    registry.register(WorkerCollector(worker))
    ProcessCollector(registry=registry)

    @router.get("/metrics", summary="Prometheus metrics")
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    # The probes take neither the lock nor a thread, so they answer however busy the worker is.
    @router.get(
        "/healthz", summary="Whether the worker is alive", responses={503: {"description": "Stalled"}}
    )
    async def healthz() -> Response:
        status = worker.status
        if not status.unready and status.active_at and time.monotonic() - status.active_at > STALLED_SECONDS:
            return PlainTextResponse("stalled\n", 503)
        return PlainTextResponse("ok\n")

    @router.get(
        "/readyz", summary="Whether the worker is at work", responses={503: {"description": "Why not"}}
    )
    async def readyz() -> Response:
        reason = worker.status.unready
        return PlainTextResponse(f"{reason or 'ready'}\n", 503 if reason else 200)

    return router
