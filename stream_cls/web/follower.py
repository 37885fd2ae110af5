"""A read-only replica: it answers from the latest checkpoint of a state directory or of a group."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from fastapi import APIRouter, FastAPI
from fastapi.responses import PlainTextResponse, Response
from prometheus_client import (
    CONTENT_TYPE_PLAIN_0_0_4,
    CollectorRegistry,
    Gauge,
    ProcessCollector,
    generate_latest,
)

from stream_cls.engine import Learner, warm_up
from stream_cls.errors import SettingsError, StateError
from stream_cls.group.shared import SharedCheckpoints
from stream_cls.settings import Settings
from stream_cls.settings.reloading import with_model_of
from stream_cls.settings.stored import Configure, recall
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.state.directory import StateDirectory
from stream_cls.web.access import Gate
from stream_cls.web.api import answer_routes
from stream_cls.web.app import guarded_app
from stream_cls.web.description import Description
from stream_cls.web.inbox import request_settings
from stream_cls.web.submissions import Uploads
from stream_cls.worker import Job
from stream_cls.worker.answering import Answering, Unavailable

log = logging.getLogger(__name__)

Newer = Callable[[], Checkpoint | None]
"""Returns the latest checkpoint, unless it has returned that one before."""


def in_directory(folder: Path) -> Newer:
    seen: object = None

    def newer() -> Checkpoint | None:
        nonlocal seen
        with StateDirectory(folder, Settings(), read_only=True) as directory:
            try:
                latest = directory.durable and (
                    directory.durable[-1],
                    directory.newest_path.stat().st_mtime_ns,
                )
            except FileNotFoundError:  # The worker has just moved on.
                return None
            if latest == seen or not (stored := directory.load()):
                return None
        seen = latest
        return Checkpoint.of(stored)

    return newer


def in_shared(group: str, settings: Settings) -> Newer:
    if not settings.group.checkpoints:
        raise SettingsError("--group needs group.checkpoints, to say where that group's checkpoints are")
    shared, offset = SharedCheckpoints(group, settings.group), -1

    def newer() -> Checkpoint | None:
        nonlocal offset
        if not (stored := next(shared.later_than(offset), None)):
            return None
        offset = stored["group"]["offset"]
        return Checkpoint.of(stored)

    return newer


class Follower(Answering):
    """The model that it has goes on answering while another loads, and if that fails."""

    def __init__(self, newer: Newer, configure: Configure) -> None:
        super().__init__()
        self._newer, self._configure = newer, configure
        self._settings = configure(Settings())
        self.job = Job(["-"])  # So that requests are read by `settings.input`.
        self.learner: Learner | None = None
        self.loaded_at, self.problem = time.monotonic(), "there is no checkpoint yet"

    @property
    def settings(self) -> Settings:
        return self._settings

    def look(self) -> None:
        """Load a newer checkpoint, if there is one. Settings that do not fit the first are an error."""
        try:
            if checkpoint := self._newer():
                self._load(checkpoint)
        except (SettingsError, StateError) as error:
            if isinstance(error, SettingsError) and not self.learner:
                raise
            if str(error) != self.problem:
                log.warning("%s; %s", error, "serving the last model" if self.learner else "waiting")
            self.problem = str(error)

    def _load(self, checkpoint: Checkpoint) -> None:
        base = checkpoint.model_settings(everything=True)
        settings = recall(checkpoint.remembered, base, self._configure, quiet=True)
        settings = (
            settings.for_input(checkpoint.label_input) if checkpoint.label_input else settings.for_labels()
        )
        try:
            learner = Learner(settings, checkpoint.learner)
        except SettingsError:  # The model has been rebuilt since these settings were written.
            learner = Learner(settings := with_model_of(settings, base), checkpoint.learner)
        if not self.learner:
            warm_up(settings)
            log.info("serving the model of version %d, and each later one", learner.version)
        with self._lock:
            self._settings = self._settings if settings == self._settings else settings
            self.learner, self.loaded_at, self.problem = learner, time.monotonic(), ""

    def _serving(self) -> Learner:
        if not self.learner:
            raise Unavailable(self.problem)
        return self.learner


@contextlib.contextmanager
def follower_application(follower: Follower, gate: Gate) -> Iterator[FastAPI]:
    described = Description(request_settings(follower.job, follower.settings))
    yield guarded_app(
        gate, described, [answer_routes(follower, described, Uploads())], [_monitoring_routes(follower)]
    )


def _monitoring_routes(follower: Follower) -> APIRouter:
    router, registry = APIRouter(default_response_class=PlainTextResponse), CollectorRegistry()
    ProcessCollector(registry=registry)
    gauges: dict[tuple[str, str], Callable[[], float]] = {
        ("ready", "1 once a model is loaded."): lambda: follower.learner is not None,
        ("model_version", "Changes made to the model."): lambda: (
            follower.learner.version if follower.learner else 0
        ),
        ("model_age_seconds", "Time since a checkpoint was loaded."): lambda: (
            time.monotonic() - follower.loaded_at
        ),
    }
    for (name, meaning), value in gauges.items():
        Gauge(f"stream_cls_{name}", meaning, registry=registry).set_function(value)

    @router.get("/metrics", summary="Prometheus metrics")
    def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @router.get("/healthz", summary="Whether the process is alive")
    async def healthz() -> Response:
        return PlainTextResponse("ok\n")

    @router.get("/readyz", summary="Whether it has a model", responses={503: {"description": "Why not"}})
    async def readyz() -> Response:
        return (
            PlainTextResponse("ready\n")
            if follower.learner
            else PlainTextResponse(f"{follower.problem}\n", 503)
        )

    return router
