"""Runs the HTTP server beside a worker."""

import contextlib
import logging
import socket
import threading
from collections.abc import Iterator

import uvicorn
from fastapi import FastAPI

from stream_cls.web.access import Gate
from stream_cls.web.address import host_of, listen, url_of
from stream_cls.web.app import application
from stream_cls.worker import Worker

log = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 2


@contextlib.contextmanager
def serve(worker: Worker, address: str) -> Iterator[str]:
    """Serve HTTP at HOST:PORT on a thread for as long as the context lasts, and give its URL."""
    with listen(address) as listener:
        url, gate = url_of(listener), Gate(worker.settings.http, host_of(address), listener.getsockname()[0])
        with application(worker, gate) as app, _running(app, listener):
            only = " (only metrics and probes, until http.token_from is set)" if gate.is_off else ""
            log.info("serving %s%s", url, only)
            yield url


@contextlib.contextmanager
def _running(app: FastAPI, listener: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(2 * _SHUTDOWN_SECONDS)
