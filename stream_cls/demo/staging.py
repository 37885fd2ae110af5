"""Sets up a worker for each kind of demo, in a folder that lasts as long as the demo does."""

import contextlib
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

import msgspec
from rich.console import Console

from stream_cls.demo import tickets
from stream_cls.demo.show import EVENTS_PER_SECOND, lines_of, play
from stream_cls.demo.tickets import LATE_TOPIC
from stream_cls.demo.tour import Tour
from stream_cls.engine import warm_up
from stream_cls.settings import Settings, changed
from stream_cls.streams.files import FileSource
from stream_cls.worker import Job, Worker

Stoppable = Callable[[Callable[[], None]], None]
"""Is handed the function that stops the demo."""

_TICKETS = 3000
_REVIEW_SHARE = 0.05
_SYNTHETIC = "These support tickets are synthetic, so the accuracy says nothing about real text."

_NOTICE = "Compiling the engine for this machine. That takes about a minute, the first time only."
_SECONDS_TO_LOAD = 4.0  # Loading from the cache is quicker than this.


def in_terminal(file: Path | None, settings: Settings, stoppable: Stoppable) -> None:
    console = Console(highlight=False)
    with _scratch_folder() as folder:
        if file is None:
            console.out(_SYNTHETIC)
            file = folder / "tickets.jsonl"
            file.write_bytes(msgspec.json.Encoder().encode_lines(tickets.labelled_tickets(_TICKETS)))
        compile_engine(settings, console)
        console.out()
        worker = Worker(Job([str(file)], os.devnull), settings)
        stoppable(worker.stop)
        Tour(worker).run(console)
    console.out("Next: `stream-cls demo FILE` tries your own events, and `--serve` opens the live page.")


def on_page(file: Path | None, settings: Settings, address: str, stoppable: Stoppable) -> None:
    from stream_cls.web import serve

    console = Console(highlight=False)
    with _scratch_folder() as folder, contextlib.ExitStack() as stack:
        lines: Iterator[bytes]
        if file is None:
            lines = (msgspec.json.encode(event) + b"\n" for event in tickets.eventful_tickets())
            console.out(
                f"{_SYNTHETIC} Labels come late. Within a minute the class {LATE_TOPIC!r} appears, "
                f"and then {' and '.join(map(repr, tickets.SWAPPED))} trade meanings."
            )
        else:
            source = stack.enter_context(contextlib.closing(FileSource(file, settings)))
            source.open(None)
            lines = lines_of(source)
            console.out(f"Playing {file} at about {EVENTS_PER_SECOND} events a second.")
        settings = changed(
            settings, {"input.encoding": "utf-8", "review.share": settings.review.share or _REVIEW_SHARE}
        )
        followed = folder / "events.jsonl"
        followed.touch()
        worker = Worker(Job([str(followed)], os.devnull, follow=True), settings)
        stack.callback(worker.close)
        url = stack.enter_context(serve(worker, address))
        compile_engine(settings, console)
        stoppable(worker.stop)
        console.out(f"Open {url} in a browser. Ctrl-C ends the demo.")
        play(worker, followed, lines)


@contextlib.contextmanager
def _scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="stream-cls-demo-") as folder:
        yield Path(folder)


def compile_engine(settings: Settings, console: Console) -> None:
    notice = threading.Timer(_SECONDS_TO_LOAD, console.out, [_NOTICE])
    notice.start()
    try:
        with console.status("Getting ready"):
            warm_up(settings)
    finally:
        notice.cancel()
