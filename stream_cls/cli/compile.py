"""`stream-cls compile`, and the same work at an installation's first start."""

import contextlib
import os
import subprocess
import sys

from stream_cls.cli.options import Assignments, Config

_REHEARSING = """
from stream_cls.cli.process import set_up
set_up()
from stream_cls.cli import rehearsal
rehearsal.{}()
"""


def compile(config: Config = None, assignments: Assignments = None) -> None:
    """Compile now what any command would at its first start, and what these settings add.

    The machine code goes to NUMBA_CACHE_DIR, or else to the user's cache directory.
    """
    from stream_cls.cli.rehearsal import rehearse_model, rehearse_worker
    from stream_cls.engine import warm_up
    from stream_cls.settings import load_settings

    warm_up(load_settings(config, assignments or ()))
    rehearse_model()
    rehearse_worker()


def compile_in_parallel() -> None:
    """Fill the cache for every command. Numba compiles one thing at a time, so this takes two processes.

    Whatever they fail to compile, the caller does when it needs it, and shows any error then.
    """
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    quiet = subprocess.DEVNULL
    with contextlib.suppress(OSError), contextlib.ExitStack() as running:
        children = []
        for part in ("rehearse_model", "rehearse_worker"):
            command = [sys.executable, "-P", "-c", _REHEARSING.format(part)]
            child = subprocess.Popen(command, env=environment, stdin=quiet, stdout=quiet, stderr=quiet)
            children.append(running.enter_context(child))
            running.callback(child.kill)
        for child in children:
            child.wait()
