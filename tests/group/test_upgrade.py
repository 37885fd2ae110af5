"""The workers of an upgraded group have learned by different rules, and must come to one model."""

import threading
from types import SimpleNamespace

import msgspec

from stream_cls.batch import LEARN
from stream_cls.engine import Learner
from stream_cls.examples_log.work import finished
from stream_cls.group import bootstrap
from stream_cls.group.entries import FORMAT, Bootstrap, Example, ExamplesEntry, Origin
from stream_cls.group.replica import Replica
from stream_cls.settings import changed
from tests.group.stored_topic import StoredTopic
from tests.group.team import differences
from tests.worker.events import labelled
from tests.worker.running import settings


def examples(start, stop, weight=1.0):
    own = (
        Example(LEARN, e["id"], ["", e["text"]], e["label"], weight, "", 0, 0, [0], 0, 0)
        for e in labelled(start, stop)
    )
    return ExamplesEntry("earlier", [], list(own), format=1)


def earlier_topic(weight):
    topic = StoredTopic()
    model = finished(topic.upload_model(Learner(settings()).snapshot()))
    for entry in (Bootstrap(Origin(["events"]), model, format=1), examples(0, 10, weight), examples(10, 20)):
        topic.append(entry)
    return topic


def replica_of(topic, checkpoint=None):
    replica = Replica(topic, threading.Lock())
    replica.open(checkpoint)
    replica.catch_up()
    return replica


def models(replica):
    return replica.learner.snapshot()["models"]


def enter(replica, topic):
    context = SimpleNamespace(
        retry=SimpleNamespace(call=lambda attempt: attempt()),
        job=SimpleNamespace(topics=["events"]),
        configure=lambda stored: changed(stored, {"model.memory_mib": 8}),
    )
    bootstrap.enter(replica, topic, context, 1, None)


def test_the_first_upgraded_worker_gives_its_model_to_all():
    """Other weights stand for the rules by which the earlier release learned one worker's checkpoint."""
    topic = earlier_topic(1.0)
    first, second = replica_of(topic, replica_of(earlier_topic(3.0)).checkpoint()), replica_of(topic)
    own = replica_of(topic, first.checkpoint())
    assert differences(models(first), models(second))

    enter(first, topic)
    enter(second, topic)  # It has yet to read the first's offer, so it makes one too.
    late = replica_of(topic)
    assert differences(models(own), *map(models, (first, second, late))) == []

    end = topic.end
    enter(late, topic)
    assert (late.position.format, topic.end) == (FORMAT, end)
    topic.append(msgspec.structs.replace(examples(20, 30), format=FORMAT))
    for replica in (first, second, late):
        replica.catch_up()
    assert late.learner.version == 30
    assert differences(*(each.learner.snapshot() for each in (first, second, late))) == []
