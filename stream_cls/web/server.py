"""Runs the HTTP server beside a worker."""

import contextlib
import logging
import threading
from collections.abc import Iterator

import uvicorn

from stream_cls.web.address import listen, url_of
from stream_cls.web.app import create_app
from stream_cls.worker import Worker

log = logging.getLogger(__name__)

_SHUTDOWN_SECONDS = 2


@contextlib.contextmanager
def serve(worker: Worker, address: str) -> Iterator[str]:
    """Serve HTTP at HOST:PORT on a thread for as long as the context lasts, and give its URL."""
    with listen(address) as listener:
        config = uvicorn.Config(
            create_app(worker),
            log_config=None,
            log_level="error",
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        server, url = uvicorn.Server(config), url_of(listener)
        thread = threading.Thread(target=server.run, args=([listener],), name="http", daemon=True)
        thread.start()
        log.info("serving %s", url)
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join(2 * _SHUTDOWN_SECONDS)
