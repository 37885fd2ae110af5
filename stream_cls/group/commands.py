"""An operator's changes, sent through the examples topic of the group that a state directory belongs to."""

import contextlib
import threading
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import msgspec

from stream_cls.engine import Learner
from stream_cls.engine.commands import Command, execute
from stream_cls.errors import StateError
from stream_cls.group.entries import FORMAT, ModelCommand, OperatorEntry, Rollback, refuse_if_newer
from stream_cls.group.examples_topic import ExamplesTopic
from stream_cls.group.replica import Replica
from stream_cls.group.topics import Topics
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.state.directory import GROUP_FILE
from stream_cls.state.durable import replacing
from stream_cls.state.kept_models import KeptModel
from stream_cls.state.models import earlier_model, learner_in, read_state
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka.cluster import client_for
from stream_cls.worker.retry import Retry
from stream_cls.worker.status import Status

T = TypeVar("T")


class Address(msgspec.Struct):
    """How to reach a group. Its workers leave this in their state directories."""

    group: str
    servers: tuple[str, ...]
    kafka: KafkaSettings
    format: int = FORMAT

    def write(self, folder: Path) -> None:
        try:
            with replacing(folder / GROUP_FILE) as file:
                file.write(msgspec.json.format(msgspec.json.encode(self)))
        except OSError as error:
            raise StateError(f"cannot write to {folder}: {error.strerror}") from error

    @staticmethod
    def read(folder: Path) -> "Address":
        path = folder / GROUP_FILE
        try:
            content = path.read_bytes()
            refuse_if_newer(content, msgspec.json.decode, str(path))
            return msgspec.json.decode(content, type=Address)
        except (OSError, ValueError) as error:
            raise StateError(f"cannot read {path}: {error}") from None


def send_command(
    folder: Path, command: Command, check: Callable[[Learner], None] = lambda _: None
) -> Learner:
    """Return the model just after the command. One that fails on the present model is not sent.

    Only the sender runs `check`, so that an entry in the log means the same to every release.
    """

    def entry(_: ExamplesTopic, present: Learner) -> OperatorEntry:
        check(present)
        execute(learner_in(Checkpoint(present.snapshot())), command)
        return ModelCommand(command)

    return _send(folder, entry)


def send_rollback(folder: Path, version: int | None) -> KeptModel:
    """Put a model that this directory keeps into the log, and have every worker return to it."""
    chosen: list[KeptModel] = []

    def entry(examples: ExamplesTopic, present: Learner) -> OperatorEntry:
        chosen.append(earlier_model(folder, present, version))
        return Rollback(examples.upload(chosen[0].learner()))

    _send(folder, entry)
    return chosen[0]


def _send(folder: Path, entry_for: Callable[[ExamplesTopic, Learner], OperatorEntry]) -> Learner:
    address = Address.read(folder)
    client = client_for(address.servers, msgspec.structs.replace(address.kafka, name=address.group))
    examples = ExamplesTopic(client, Topics.of(address.group).examples, _NoRetry(Status()))
    with contextlib.closing(Replica(examples, threading.Lock())) as replica:
        replica.open(read_state(folder))
        replica.catch_up()
        assert replica.learner
        entry = entry_for(examples, replica.learner)
        try:
            replica.catch_up(examples.append(entry) + 1)
        except Outage as outage:
            raise Outage(
                f"{outage}; the change may have been made, and the workers' logs say if so"
            ) from None
        if replica.refusal:
            raise StateError(replica.refusal)
        return replica.learner


class _NoRetry(Retry):
    def call(self, attempt: Callable[[], T]) -> T:
        return attempt()
