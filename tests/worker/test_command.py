"""`stream-cls run` as a process."""

import contextlib
import json
import os
import pty
import resource
import signal
import subprocess
import sys
import textwrap

import pytest

from tests.kafka.broker import wait_until
from tests.worker.events import as_lines, labelled, read_lines, with_late_labels
from tests.worker.running import checkpoint, command, process

SMALL = ("--set", "model.memory_mib=8")


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    """An input of many batches, and the output of an unbroken run."""
    source = tmp_path_factory.mktemp("long") / "in.jsonl"
    source.write_bytes(as_lines(with_late_labels(60_000)))
    return source, command("run", "--input", source, *SMALL, check=True).stdout


def size_of(path):
    return path.stat().st_size if path.exists() else 0


def test_a_pipe_gives_predictions_dead_letters_and_a_summary_in_json():
    events = as_lines([*labelled(0, 20), b"{oops"])
    done = command("run", "--input", "-", "--set", "log.format=json", *SMALL, input=events, check=True)
    assert [json.loads(line)["model_version"] for line in done.stdout.splitlines()] == list(range(20))
    dead, summary = map(json.loads, done.stderr.splitlines())
    assert dead["level"] == "warning" and "{oops" in dead["message"]
    for part in ("21 events", "20 labels learned", "1 invalid_json", "accuracy", "a second"):
        assert part in summary["message"]


@pytest.mark.parametrize(("content", "status"), [(b"", 0), (b"{oops\n[]\n", 1)])
def test_a_run_fails_if_there_were_events_but_none_was_usable(content, status):
    done = command("run", "--input", "-", "--set", "log.format=json", *SMALL, input=content)
    assert done.returncode == status
    assert ("no event was usable" in json.loads(done.stderr.splitlines()[-1])["message"]) == bool(status)


def test_a_missing_input_leaves_the_output_alone(tmp_path):
    (tmp_path / "out").write_text("precious")
    done = command("run", "--input", tmp_path / "absent", "--output", tmp_path / "out", *SMALL)
    assert (done.returncode, (tmp_path / "out").read_text()) == (1, "precious")
    assert b"cannot read" in done.stderr and b"Traceback" not in done.stderr


def test_standard_output_may_not_be_appended_to_the_input(tmp_path):
    (source := tmp_path / "in").write_bytes(as_lines(labelled(0, 3)))
    with source.open("ab") as file, process("run", "--input", source, stdout=file) as worker:
        assert worker.wait(120) == 1
    assert len(read_lines(source)) == 3


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_exits_with_zero(tmp_path, number):
    arguments = ("run", "--input", "-", "--state", tmp_path, *SMALL)
    with process(*arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as worker:
        worker.stdin.write(as_lines(labelled(0, 1)))
        worker.stdout.readline()
        worker.send_signal(number)
        assert worker.wait(60) == 0
    assert checkpoint(tmp_path)["clean"]
    assert json.loads(command(*arguments, input=b'{"text": "next"}').stdout)["model_version"] == 1


def test_a_stop_does_not_wait_for_ever_on_a_reader_that_has_stalled():
    program = textwrap.dedent("""
        import os, signal
        from stream_cls.cli.signals import StopSignal
        StopSignal(grace_seconds=1)
        signal.raise_signal(signal.SIGTERM)
        _, full = os.pipe()
        while True:
            os.write(full, bytes(4096))
    """)
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert b"could not finish the batch within 1 s" in done.stderr


def test_kill_9_changes_no_byte(tmp_path, long_run):
    (source, expected), sink = long_run, tmp_path / "out"
    arguments = ("run", "--input", source, "--output", sink, "--state", tmp_path / "state", *SMALL)
    for share in (0.01, 0.5):
        with process(*arguments, "--set", "state.checkpoint_seconds=0.02"):
            wait_until(lambda share=share: size_of(sink) > share * len(expected))
    command(*arguments, check=True)
    assert sink.read_bytes() == expected


def test_a_full_disk_is_a_clear_error_and_loses_nothing(tmp_path, long_run):
    (source, expected), sink = long_run, tmp_path / "out"
    arguments = ("run", "--input", source, "--output", sink, "--state", tmp_path / "state", *SMALL)
    for room in (100, len(expected) // 2):  # The first stops a checkpoint, the second a growing file.
        done = command(
            *arguments, preexec_fn=lambda n=room: resource.setrlimit(resource.RLIMIT_FSIZE, (n, n))
        )
        assert done.returncode == 1
        assert b"File too large" in done.stderr and b"Traceback" not in done.stderr
    command(*arguments, check=True)
    assert sink.read_bytes() == expected


def test_a_closed_pipe_ends_the_run_and_no_position_passes_it(tmp_path, long_run):
    source, expected = long_run
    arguments = ("run", "--input", source, "--state", tmp_path, *SMALL)
    with process(*arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as worker:
        worker.stdout.readline()
        worker.stdout.close()
        assert worker.wait(60) == 1
        assert worker.stderr.read().endswith(b"its reader has closed the pipe\n")
    assert command(*arguments).stdout == expected


def test_a_terminal_shows_progress(long_run):
    ours, theirs = pty.openpty()
    arguments, shown = ("run", "--input", long_run[0], "--output", os.devnull, *SMALL), b""
    with process(*arguments, stderr=theirs, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        with (
            os.fdopen(ours, "rb", buffering=0) as terminal,
            contextlib.suppress(OSError),
        ):  # Linux's end of file.
            while chunk := terminal.read(4096):
                shown += chunk
    assert b"MB" in shown and b"60,000 predictions" in shown
