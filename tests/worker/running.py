"""Workers on threads and in processes, and failures injected into them."""

import contextlib
import functools
import pkgutil
import subprocess
import sys
import threading

from stream_cls.engine import warm_up
from stream_cls.group import group_worker
from stream_cls.settings import Settings, changed
from stream_cls.state.directory import StateDirectory
from stream_cls.worker import Worker

COMMAND = [sys.executable, "-m", "stream_cls"]


def settings(**changes):
    """Small settings. Write `state__checkpoint_seconds` for `state.checkpoint_seconds`."""
    return changed(
        Settings(), {"model.memory_mib": 8} | {k.replace("__", "."): v for k, v in changes.items()}
    )


def command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, timeout=240, **options)


@contextlib.contextmanager
def process(*arguments, **options):
    with subprocess.Popen([*COMMAND, *map(str, arguments)], **options) as started:
        try:
            yield started
        finally:
            started.kill()


def checkpoint(folder):
    with StateDirectory(folder, Settings(), read_only=True) as directory:
        return directory.load()


@functools.cache
def _compile_kernels():
    """A cold start would use up the patience of `Running.until`."""
    warm_up(settings())


class Running(threading.Thread):
    """A worker on a thread. Leaving the block stops it, and raises the error that ended it, if any."""

    def __init__(self, job, settings):
        super().__init__(daemon=True)
        _compile_kernels()
        self.worker, self.error = (group_worker if job.group else Worker)(job, settings), None
        self.status = self.worker.status

    def run(self):
        try:
            self.worker.run()
        except BaseException as error:
            self.error = error

    def until(self, condition, seconds=45):
        """Wait for a condition, or raise the worker's error."""
        for _ in range(seconds * 50):
            if condition():
                return
            self.join(0.02)
            if not self.is_alive():
                raise self.error or AssertionError("the worker ended")
        raise AssertionError(f"waited in vain: {self.status}")

    def until_events(self, count):
        self.until(lambda: self.status.events >= count)

    def until_ready(self):
        self.until(lambda: self.status.unready is None)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, kind, *_):
        self.worker.stop()
        self.join(60)
        assert not self.is_alive(), "the worker does not stop"
        if self.error and not kind:
            raise self.error


class Crash(BaseException):
    """Stands for kill -9: nothing catches it, and on its way out a worker only closes things."""


@contextlib.contextmanager
def injected(monkeypatch, target, *, before=None, after=None, call=1):
    """Run `before` or `after` at one call of a method, given as "module:Class.method"."""
    owner, _, name = target.rpartition(".")
    owner, calls = pkgutil.resolve_name(owner), []
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*arguments, **options):
        calls.append(None)
        chosen = len(calls) == call
        if chosen and before:
            before()
        result = original(*arguments, **options)
        if chosen and after:
            after()
        return result

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, wrapper)
        yield
    assert len(calls) >= call, f"{target} was not reached"


def crash():
    raise Crash
