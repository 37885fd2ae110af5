"""`stream-cls demo`: the worker at work, with no broker and no download."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stream_cls.cli.options import Assignments, Config
from stream_cls.cli.signals import StopSignal


def demo(
    file: Annotated[
        Path | None,
        Argument(
            metavar="[FILE]",
            exists=True,
            dir_okay=False,
            help="Your own events: JSON Lines, CSV or TSV, plain or gzipped.",
        ),
    ] = None,
    serve: Annotated[
        bool, Option("--serve", help="Play the events slowly on the live page, until Ctrl-C.")
    ] = False,
    http: Annotated[str, Option(metavar="HOST:PORT", help="Where --serve listens.")] = "127.0.0.1:9640",
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Watch a model learn, from synthetic support tickets or from your own file. Nothing is kept."""
    from stream_cls.cli.logs import start_logging
    from stream_cls.demo import staging
    from stream_cls.settings import load_settings

    def stoppable(stop: Callable[[], None]) -> None:
        StopSignal().forward_to(stop)  # Not sooner, so that Ctrl-C can break off the compiling.

    settings = load_settings(config, assignments or ())
    start_logging(settings.log)
    if serve:
        staging.on_page(file, settings, http, stoppable)
    else:
        staging.in_terminal(file, settings, stoppable)
