"""How an operator's command reaches whoever holds a state directory: a folder of files for each request.

Its sender keeps a lock in it while it waits, so that a request which nobody waits for is never begun.
"""

import contextlib
import fcntl
import secrets
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from stream_cls.engine.commands import Command
from stream_cls.errors import StateError, explained
from stream_cls.state.durable import replacing


class Save(msgspec.Struct, tag="save"):
    """Write a checkpoint now, so that the sender can read the present model and its log."""

    keep_model: bool = False


class Change(msgspec.Struct, tag="change"):
    command: Command


class RollBack(msgspec.Struct, tag="roll back"):
    file: str  # Among the kept models.


class Replace(msgspec.Struct, tag="replace"):
    """Serve the model in the request's folder, once that has learned the log's later blocks."""

    blocks: int


class Erase(msgspec.Struct, tag="erase"):
    ids: list[str]


Request = Save | Change | RollBack | Replace | Erase


class Reply(msgspec.Struct):
    version: int = 0
    error: str = ""
    missing: int = 0  # After an erasure: the labels that the log lacked, which made it inexact.


class RequestFolder:
    def __init__(self, path: Path) -> None:
        self.id, self.model_path = path.name, path / "model"
        self._request, self._reply, self._lock = path / "request.json", path / "reply.json", path / "lock"

    def send(self, request: Request) -> None:
        _write(self._request, request)

    def request(self) -> Request:
        try:
            return msgspec.json.decode(self._request.read_bytes(), type=Request)
        except (OSError, ValueError) as error:
            raise StateError(
                f"the worker cannot read the request; is it of the same release? {error}"
            ) from None

    def answer(self, reply: Reply) -> None:
        with contextlib.suppress(StateError):  # Its sender has gone.
            _write(self._reply, reply)

    def reply(self) -> Reply | None:
        return msgspec.json.decode(self._reply.read_bytes(), type=Reply) if self._reply.exists() else None

    @property
    def is_open(self) -> bool:
        return self._request.exists() and not self._reply.exists()

    @property
    def is_abandoned(self) -> bool:
        try:
            with self._lock.open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except FileNotFoundError:
            pass
        return True


@contextlib.contextmanager
def new_request(requests: Path) -> Iterator[RequestFolder]:
    name = f"{time.time_ns():020}-{secrets.token_hex(4)}"
    with contextlib.ExitStack() as stack:
        with explained(f"cannot write to {requests}"):
            hidden = requests / f".{name}"
            hidden.mkdir(parents=True)
            stack.callback(shutil.rmtree, requests / name, ignore_errors=True)
            fcntl.flock(stack.enter_context((hidden / "lock").open("wb")), fcntl.LOCK_EX)
            hidden.rename(requests / name)
        yield RequestFolder(requests / name)


def next_request(requests: Path) -> RequestFolder | None:
    """Return the oldest that waits for an answer."""
    delete_abandoned(requests)
    for folder in map(RequestFolder, sorted(requests.glob("[0-9]*"))):
        with contextlib.suppress(OSError):
            if folder.is_open and not folder.is_abandoned:
                return folder
    return None


def delete_abandoned(requests: Path) -> None:
    for path in requests.glob("[0-9]*"):
        with contextlib.suppress(OSError):  # It is being deleted, or is another user's.
            if RequestFolder(path).is_abandoned:
                shutil.rmtree(path)


def _write(path: Path, value: Request | Reply) -> None:
    with explained(f"cannot write {path}"), replacing(path) as file:
        file.write(msgspec.json.encode(value))
