"""An installation compiles once, for all commands. Only `tune` needs more, since it tries other features."""

import json
import subprocess
import sys
from pathlib import Path

import stream_cls
from stream_cls.compiled.cache import folder_for
from tests.worker.events import as_lines, document, labelled
from tests.worker.running import command

COMMANDS = [
    "run --input events.jsonl --output out.jsonl --state state --http 127.0.0.1:0",
    "run --input table.csv --output out.csv",
    "check --input events.jsonl --output out.jsonl --state state",
    "train events.jsonl --state trained --passes 2",
    "evaluate events.jsonl",
    "evaluate events.jsonl --holdout 0.2",
    "features hello",
    "predict --state state hello",
    "predict --state state --input events.jsonl",
    "explain --state state hello",
    "inspect --state state",
    "labellers --state state",
    "export --state state",
    "classes rename billing invoices --state state",
    "undo --state state --labeller ann --yes",
    "rebuild --state state --yes --force",
    "erase --state state d1 --yes",
    "rollback --state state --list",
]

# Each kernel that is loaded or compiled goes through `Kernel.compile`, once for each signature.
PROGRAM = """
import json, sys
from stream_cls.cli import app
from stream_cls.compiled.jit import Kernel

def noting(kernel, kinds, original=Kernel.compile):
    if tuple(kinds) not in kernel.overloads:
        added.setdefault(command, []).append(f"{kernel.py_func.__module__}.{kernel.__name__}")
    return original(kernel, kinds)

Kernel.compile, added = noting, {}
for command in sys.argv[1:]:
    assert not app(command.split(), standalone_mode=False), command
print(json.dumps(added))
"""


def test_no_command_needs_a_kernel_that_compile_leaves_out(tmp_path):
    events = [event | {"labeller": "ann" if i % 2 else "bob"} for i, event in enumerate(labelled(0, 200))]
    events += [*document(200), {"id": "d3", "label": "billing"}, {"text": "<p>Hello, Zoë</p>"}]
    (tmp_path / "events.jsonl").write_bytes(as_lines(events))
    (tmp_path / "table.csv").write_text("text,label\nhello there,a\ngood bye,b\n")
    program = [sys.executable, "-c", PROGRAM, "compile", *COMMANDS]
    done = subprocess.run(program, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    added = json.loads(done.stdout.splitlines()[-1])
    assert len(added.pop("compile")) > 30
    assert not added, added


def test_the_first_command_compiles_for_the_others_too(tmp_path, monkeypatch):
    """All but the few kernels at the top of the package are in this cache already."""
    package = Path(stream_cls.__file__).parent
    for folder in {folder_for(each.parent) for each in package.glob("*/**/__init__.py")}:
        if folder.exists():
            (tmp_path / folder.name).symlink_to(folder)
    new = tmp_path / folder_for(package).name
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    command("features", "hello", check=True)
    assert list(new.glob("stream_cls.spans._hash-*"))  # Only a group needs it.
