"""Topics for a group, its workers on threads, and the check that they hold one model."""

import contextlib
import json
import uuid

import numpy as np
import pytest

from stream_cls.errors import StreamClsError
from stream_cls.group.site import GroupSite
from stream_cls.worker import Job
from tests.kafka.broker import wait_until
from tests.worker.running import Running, settings


def flat(value, place=""):
    """Return each value of a learner's snapshot by its place. The review budget is a worker's own."""
    if isinstance(value, dict) and place != "/decider/review":
        return {k: v for key, each in value.items() for k, v in flat(each, f"{place}/{key}").items()}
    if isinstance(value, np.ndarray):
        return {place: value.tobytes()}
    return {} if isinstance(value, dict) else {place: json.dumps(value)}


def differences(first, *others):
    first = flat(first)
    return sorted({place for other in others for place, _ in first.items() ^ flat(other).items()})


class Team(contextlib.ExitStack):
    def __init__(self, broker, folder, partitions=3, inputs=1, **changes):
        super().__init__()
        self.broker, self.folder, self.name = broker, folder, f"group-{uuid.uuid4().hex[:8]}"
        self.inputs, self.output = [broker.topic(partitions) for _ in range(inputs)], broker.topic(partitions)
        self.changes, self.members = {"group__session_seconds": 2, **changes}, {}

    def job(self, member, **changes):
        defaults = {"output": self.broker.url(self.output), "state": self.folder / member, "group": self.name}
        return Job([self.broker.url(topic) for topic in self.inputs], **defaults | changes)

    def start(self, *members, job=None, **changes):
        for member in members:
            self.members[member] = self._running(member, job, changes).__enter__()
            self.callback(self.stop, member)
        for member in members:
            self.members[member].until_ready()
        return self.members[members[0]]

    def stop(self, member):
        if running := self.members.pop(member, None):
            running.__exit__(None)

    def refusal(self, member, job=None, **changes):
        """Return the error with which a worker ends."""
        with pytest.raises(StreamClsError) as raised, self._running(member, job, changes) as running:
            running.until_ready()
        return str(raised.value)

    def _running(self, member, job, changes):
        return Running(self.job(member, **job or {}), settings(**self.changes | changes))

    def publish(self, events, topic=0, **options):
        self.broker.publish(self.inputs[topic], events, **options)

    def site(self, member):
        return contextlib.closing(GroupSite(self.folder / member))

    def partitions(self, topic):
        with self.broker.reader(topic) as (_, partitions):
            return len(partitions)

    def until(self, condition):
        wait_until(lambda: [each.until(each.is_alive) for each in self.members.values()] and condition(), 45)

    def learners(self):
        return [running.worker.runtime.learner for running in self.members.values()]

    def until_version(self, version):
        """Wait for every worker to reach a version, and return their one model."""
        self.until(lambda: all(learner.version >= version for learner in self.learners()))
        with contextlib.ExitStack() as locks:
            for running in self.members.values():
                locks.enter_context(running.worker._lock)
            assert {learner.version for learner in self.learners()} == {version}
            assert differences(*(learner.snapshot() for learner in self.learners())) == []
        return self.learners()[0]

    def predictions(self, count):
        self.until(lambda: len(self.broker.records(self.output)) >= count)
        return self.broker.values(self.output)
