"""`stream-cls serve`: a read-only replica."""

import time
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from stream_cls.cli.options import Assignments, Config
from stream_cls.cli.signals import ReloadSignal, StopSignal

_LOOK_SECONDS = {"directory": 0.5, "shared": 5.0}


def serve(
    state: Annotated[Path | None, typer.Option(metavar="DIR", help="A worker's state directory.")] = None,
    group: Annotated[
        str | None, typer.Option(metavar="NAME", help="A group, whose checkpoints are in group.checkpoints.")
    ] = None,
    http: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where to listen.")] = "127.0.0.1:9641",
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Answer /predict and /explain from a worker's latest checkpoint, and follow each new one.

    It learns nothing and writes nothing, so any number may run beside the worker.
    """
    if bool(state) == bool(group):
        raise typer.BadParameter("give either --state or --group")
    stop, stopped = StopSignal(), list[bool]()
    stop.forward_to(lambda: stopped.append(True))
    ReloadSignal()  # Settings are read with each checkpoint anyway.

    from stream_cls.cli.logs import errors_logged, start_logging
    from stream_cls.settings import load_settings
    from stream_cls.web.follower import Follower, follower_application, in_directory, in_shared
    from stream_cls.web.server import serving

    settings = load_settings(config, assignments or ())
    start_logging(settings.log)
    with errors_logged(settings.log):
        newer = in_directory(state) if state else in_shared(group or "", settings)
        follower = Follower(newer, lambda stored: load_settings(config, assignments or (), base=stored))
        follower.look()
        with serving(partial(follower_application, follower), settings.http, http):
            look_at = 0.0
            while not stopped:
                if time.monotonic() > look_at:
                    follower.look()
                    look_at = time.monotonic() + _LOOK_SECONDS["directory" if state else "shared"]
                time.sleep(0.1)
