"""Sets up the log, which goes to standard error."""

import contextlib
import json
import logging
import sys
from collections.abc import Iterator
from datetime import UTC, datetime

from stream_cls.errors import StreamClsError
from stream_cls.settings.process import LogSettings


class _Handler(logging.Handler):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def emit(self, record: logging.LogRecord) -> None:
        time, level = datetime.fromtimestamp(record.created, UTC), record.levelname.lower()
        message = self.format(record)
        if self._as_json:
            fields = {"time": time.isoformat(timespec="milliseconds"), "level": level, "message": message}
            line = json.dumps(fields)
        else:
            line = f"{time:%Y-%m-%dT%H:%M:%SZ} {level}: {message}"
        with contextlib.suppress(OSError):  # A log that nobody reads any more must not stop the worker.
            sys.stderr.write(line + "\n")  # Looked up each time, because a progress bar replaces it.


def start_logging(settings: LogSettings) -> None:
    """Log our messages at the chosen level, and libraries' warnings. A second call replaces the first."""
    logging.basicConfig(handlers=[_Handler(settings.format == "json")], format="%(message)s", force=True)
    logging.getLogger("stream_cls").setLevel(settings.level.upper())
    logging.captureWarnings(True)


@contextlib.contextmanager
def errors_logged(settings: LogSettings) -> Iterator[None]:
    """Keep a JSON log parseable to its last line, by logging the error that ends the command."""
    try:
        yield
    except StreamClsError as error:
        if settings.format != "json":
            raise
        logging.getLogger(__name__).error("%s", error)
        sys.exit(1)
