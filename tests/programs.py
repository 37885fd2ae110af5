"""Programs that some tests need, and a port to give them."""

import os
import shutil
import socket
import sys
import time

import pytest

STREAM_CLS = (sys.executable, "-m", "stream_cls")


def need(*names):
    """Return the path of the first of these programs that is installed. Without one, skip; or in CI, fail."""
    for name in names:
        if path := shutil.which(name):
            return path
    reason = f"this test needs {names[0]}"
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def eventually(look, seconds=120):
    """Return the first true value that `look` gives."""
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        assert time.monotonic() < deadline, "what was waited for did not happen"
        time.sleep(0.02)
    return seen
