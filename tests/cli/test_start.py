"""What is loaded before a command gets to work."""

import subprocess
import sys


def test_help_needs_no_heavy_library():
    program = "import sys, stream_cls.cli; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert {"numpy", "numba", "river", "fastapi", "kafka"} & set(loaded.stdout.split()) == set()
