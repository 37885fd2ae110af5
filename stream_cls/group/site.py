"""An operator's changes, sent through the examples topic of the group that a state directory belongs to."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec
import numpy as np

from stream_cls.batch import Answers, Strings
from stream_cls.engine import Learner
from stream_cls.engine.admission import erasure_events
from stream_cls.engine.commands import Command, execute
from stream_cls.engine.removed import IntSet
from stream_cls.errors import StateError
from stream_cls.examples_log.standing import missing_labels
from stream_cls.examples_log.work import finished
from stream_cls.group.address import Address
from stream_cls.group.answered import Answered
from stream_cls.group.entries import ModelCommand, OperatorEntry, Purge, Rollback
from stream_cls.group.examples_topic import ExamplesTopic
from stream_cls.group.handover import hand_over
from stream_cls.group.log import TopicLog
from stream_cls.group.messages import Forwarded, tasks_of
from stream_cls.group.replica import Replica
from stream_cls.group.topics import Topics
from stream_cls.settings import Settings
from stream_cls.spans import hashes
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.state.directory import StateDirectory
from stream_cls.state.kept_models import KeptModel, keep_model
from stream_cls.state.models import learner_in, read_state
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka.cluster import client_for
from stream_cls.worker.retry import Retry
from stream_cls.worker.status import Status

log = logging.getLogger(__name__)
T = TypeVar("T")

JOIN_SECONDS = 60.0  # For the workers to take up an erasure.
_POLL_SECONDS, _REMARK_SECONDS = 0.1, 60.0


class GroupSite:
    """A `Site` with a replica of its own, so only an erasure needs the workers to be running."""

    def __init__(self, folder: Path, *, changing: bool = False) -> None:
        """Before `changing` it, the present model is kept in the directory for a rollback."""
        self._erasures = IntSet()  # The keys that have passed in the topic since it was opened.
        address = Address.read(folder)
        self._client = client_for(address.servers, msgspec.structs.replace(address.kafka, name=address.group))
        self._topics = Topics.of(address.group)
        self._examples = ExamplesTopic(self._client, self._topics.examples, _NoRetry(Status()))
        self._replica = Replica(self._examples, threading.Lock())
        self.log = TopicLog(self._examples, self._replica)
        with contextlib.ExitStack() as guard:
            guard.callback(self.close)
            self._replica.open(read_state(folder))
            self._replica.catch_up()
            if changing:
                with StateDirectory(folder, Settings(), read_only=True) as directory:
                    keep_model(directory.models_path, self._replica.checkpoint())
            guard.pop_all()
        self._replica.on_erasure = self._erasures.add

    @property
    def learner(self) -> Learner:
        assert self._replica.learner
        return self._replica.learner

    def execute(self, command: Command) -> int:
        """One that fails on the present model is not sent."""
        execute(learner_in(Checkpoint(self.learner.snapshot())), command)
        return self._send(ModelCommand(command))

    def roll_back(self, kept: KeptModel) -> int:
        return self._send(Rollback(finished(self._examples.upload_model(kept.learner()))))

    def replace(self, successor: Learner) -> int:
        return self._send(finished(self._replica.proposal(successor)))

    def erase(self, ids: Sequence[str]) -> int:
        """The ids go to their tasks as `erase` events do. Then this asks for a purge, and waits for it."""
        keys, replica = hashes(*Strings.of(ids)), self._replica
        missing = missing_labels(self.learner, self.log)
        self._forward(ids)
        began = time.monotonic()
        while not self._erasures.has(keys).all():
            if time.monotonic() > began + JOIN_SECONDS:
                raise StateError(
                    "the erasure is recorded, but not every task of the group has a worker; "
                    "it is carried out once they run, within examples.erase_within_seconds"
                )
            self._wait()
        remark_at = began + _REMARK_SECONDS
        while (removed := self.learner.removed).pending.has(keys).any() or (
            removed.purging.has(keys).any() or not replica.is_truncated()
        ):
            if removed.pending.has(keys).any() and not removed.purging:
                replica.catch_up(self._examples.append(Purge()) + 1)
            if time.monotonic() > remark_at:
                log.info("still waiting for the group's workers; their logs say if they lack a right")
                remark_at += _REMARK_SECONDS
            self._wait()
        return missing

    def close(self) -> None:
        self._replica.close()

    def _wait(self) -> None:
        time.sleep(_POLL_SECONDS)
        self._replica.catch_up()

    def _forward(self, ids: Sequence[str]) -> None:
        with contextlib.closing(self._client.admin()) as admin:
            tasks = len(admin.replicas(self._topics.repartition))
        settings, batches = self.learner.settings, []
        for events in erasure_events(ids, settings):
            size, targets = len(events.kinds), tasks_of(events.ids, tasks)
            whole = Answered.of(events, Answers.blank(size, settings.answer_width), events.times)
            parts = {
                task: whole.take(np.flatnonzero(targets == task)) for task in np.unique(targets).tolist()
            }
            messages = {task: Forwarded.of(part, [*settings.event_fields]) for task, part in parts.items()}
            batches.append([(task, msgspec.msgpack.encode(message)) for task, message in messages.items()])
        hand_over(self._client, self._topics.repartition, iter(batches))

    def _send(self, entry: OperatorEntry) -> int:
        try:
            self._replica.catch_up(self._examples.append(entry) + 1)
        except Outage as outage:
            raise Outage(
                f"{outage}; the change may have been made, and the workers' logs say if so"
            ) from None
        if self._replica.refusal:
            raise StateError(self._replica.refusal)
        return self.learner.version


class _NoRetry(Retry):
    def call(self, attempt: Callable[[], T]) -> T:
        return attempt()
