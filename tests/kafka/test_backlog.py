"""Partitions are read merged by record time, so that a backlog gives what live traffic would have."""

import contextlib
import json
import shutil

import pytest

from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.kafka import merge
from stream_cls.streams.kafka.client import Partition
from stream_cls.streams.kafka.cluster import client_for
from stream_cls.streams.kafka.source import KafkaSource
from tests.group.team import Team, differences
from tests.group.test_sharing import alone
from tests.kafka.broker import PRODUCERS, wait_until
from tests.worker.events import document, read_lines
from tests.worker.running import Crash, Running, crash, injected, settings

pytestmark = pytest.mark.kafka

HOUR = 3_600_000
COUNT = 120  # One document a day, which spans four times `join.max_age_days`.


def publish_history(team):
    """Each document is labelled an hour later, in a second topic. Return the events in order of time."""
    events = []
    for topic in team.inputs:
        team.broker.configure(topic, **{"retention.ms": "-1"})
    with team.broker.producer() as producer:
        for i in range(COUNT):
            for hour, (topic, event) in enumerate(zip(team.inputs, document(i), strict=True)):
                time = 1_600_000_000_000 + (24 * i + hour) * HOUR
                producer.send(topic, json.dumps(event).encode(), event["id"].encode(), timestamp_ms=time)
                events.append(event)
        producer.flush()
    return events


def test_a_lone_worker_serves_replays_and_relearns_a_backlog_in_order(broker, tmp_path, monkeypatch, library):
    monkeypatch.setattr(merge, "HELD_BYTES", 8000)  # So that partitions are paused and resumed.
    team = Team(broker, tmp_path, partitions=2, inputs=2)
    expected = alone(tmp_path, publish_history(team)).served_by.model.snapshot()
    chosen = settings(kafka__client=library, kafka__consumer_options={"max_poll_records": 40})

    def model_after(**flags):
        with Running(team.job("lone", group=None, **flags), chosen) as running:
            running.until(lambda: running.worker.runtime.learner.version == COUNT, 20)
            running.until_ready()
        return running.worker.runtime.learner.served_by.model.snapshot()

    with injected(monkeypatch, f"{PRODUCERS[library]}.commit", call=3, after=crash), pytest.raises(Crash):
        model_after()
    assert differences(model_after(), expected) == []
    served = sorted(broker.values(team.output, COUNT), key=lambda each: int(each["id"][1:]))
    assert served == read_lines(tmp_path / "alone-out")
    shutil.rmtree(tmp_path / "lone")
    assert differences(model_after(relearn=True), expected) == []


def test_a_group_learns_every_label_of_a_backlog(broker, tmp_path, library):
    with Team(broker, tmp_path, partitions=2, inputs=2, kafka__client=library) as team:
        publish_history(team)
        status = team.start("a").status
        team.until(lambda: status.events == 2 * COUNT)
        assert team.members["a"].worker.report().join.documents_labelled == COUNT
        team.until_version(COUNT)
        assert sorted(each["id"] for each in team.predictions(COUNT)) == sorted(f"d{i}" for i in range(COUNT))


def test_neither_an_empty_partition_nor_an_open_transaction_holds_up_the_others(broker, library):
    topic = broker.topic(3)
    source = KafkaSource(client_for([broker.address], KafkaSettings(client=library)), [topic])
    with broker.producer(transactional_id=topic) as producer, contextlib.closing(source):
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(topic, b"open", partition=1).get(30)
        broker.publish(topic, [b"live"], partition=0)
        [records] = wait_until(lambda: source.read(0.1), 8)
        producer.commit_transaction()  # Which fails if the brokers had to end it first.
        assert (records.values, source.offsets()[Partition(topic, 1)]) == ([b"live"], 0)
        assert wait_until(lambda: source.read(0.1))[0].values == [b"open"]
