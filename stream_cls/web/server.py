"""Runs the HTTP server beside a worker."""

import contextlib
import logging
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial

import uvicorn
from fastapi import FastAPI

from stream_cls.errors import SettingsError
from stream_cls.settings.process import HttpSettings
from stream_cls.web.access import Gate
from stream_cls.web.app import application
from stream_cls.worker import Worker

log = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 2


def listen(address: str) -> socket.socket:
    """Open HOST:PORT, where an IPv6 host is in brackets and port 0 means any free one."""
    host, _, port = address.rpartition(":")
    if not (host and port.isascii() and port.isdigit() and int(port) < 1 << 16):
        raise SettingsError(f"--http takes HOST:PORT, such as 127.0.0.1:9640, not {address!r}")
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        listener = socket.create_server((host_of(address), int(port)), family=family)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such host"
        raise SettingsError(f"cannot listen on {address}: {cause}. Give --http another address") from error
    # Connections inherit this. Without it, a reply's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def host_of(address: str) -> str:
    return address.rpartition(":")[0].strip("[]")


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if listener.family == socket.AF_INET6 else f"http://{host}:{port}"


def serve(worker: Worker, address: str) -> AbstractContextManager[str]:
    return serving(partial(application, worker), worker.settings.http, address)


@contextlib.contextmanager
def serving(
    make: Callable[[Gate], AbstractContextManager[FastAPI]], settings: HttpSettings, address: str
) -> Iterator[str]:
    """Serve HTTP at HOST:PORT on a thread for as long as the context lasts, and give its URL."""
    with listen(address) as listener:
        url, gate = url_of(listener), Gate(settings, host_of(address), listener.getsockname()[0])
        with make(gate) as app, _running(app, listener):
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
