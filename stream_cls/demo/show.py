"""The demo on the live page: a worker follows a file, to which events are added at a steady pace."""

import contextlib
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from stream_cls.batch import Records
from stream_cls.streams.files import FileSource
from stream_cls.worker import Worker

EVENTS_PER_SECOND = 70


def lines_of(source: FileSource) -> Iterator[bytes]:
    """Give each record of an open source as a line of JSON."""
    while not source.finished:
        for item in source.read(timeout=1.0):
            if isinstance(item, Records):
                yield from (value.rstrip() + b"\n" for value in item.values if value)


def play(worker: Worker, followed: Path, lines: Iterator[bytes]) -> None:
    """Run the worker until it is stopped, while the lines are appended to the file that it follows."""
    over = threading.Event()

    def append() -> None:
        with contextlib.ExitStack() as on_failure, followed.open("ab", buffering=0) as file:
            on_failure.callback(worker.stop)
            for line in lines:
                if over.wait(1 / EVENTS_PER_SECOND):
                    break
                file.write(line)
            on_failure.pop_all()

    with ThreadPoolExecutor(1, "pacer") as pool:
        appending = pool.submit(append)
        try:
            worker.run()
        finally:
            over.set()
        appending.result()
