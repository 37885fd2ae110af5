"""Puts the routes together."""

from fastapi import FastAPI

from stream_cls.web.monitoring import monitoring_routes
from stream_cls.worker import Worker


def create_app(worker: Worker) -> FastAPI:
    app = FastAPI(title="stream-cls", docs_url=None, redoc_url=None)
    app.include_router(monitoring_routes(worker))
    return app
