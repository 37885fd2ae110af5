"""Gets the kernels ready, and explains the wait if there is one."""

import threading

from rich.console import Console

from stream_cls.engine import warm_up
from stream_cls.settings import Settings

_NOTICE = "Compiling the engine for this machine. That takes about half a minute, the first time only."
_SECONDS_TO_LOAD = 4.0  # Loading from the cache is quicker than this.


def compile_engine(settings: Settings, console: Console) -> None:
    notice = threading.Timer(_SECONDS_TO_LOAD, console.out, [_NOTICE])
    notice.start()
    try:
        with console.status("Getting ready"):
            warm_up(settings)
    finally:
        notice.cancel()
