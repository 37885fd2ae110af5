"""Transaction markers and aborted records take up offsets. Their deletion is no loss."""

import contextlib
import json

import pytest
from kafka import TopicPartition

from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.kafka.cluster import client_for
from stream_cls.streams.kafka.source import KafkaSource
from tests.group.team import Team
from tests.kafka.broker import wait_until
from tests.kafka.pipeline import Pipeline
from tests.worker.events import labelled
from tests.worker.running import checkpoint

pytestmark = pytest.mark.kafka


def transact(broker, topic, events, *, commit):
    """Write one transaction, and return the offset after its marker."""
    with broker.producer(transactional_id=topic) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        sent = [producer.send(topic, json.dumps(event).encode()) for event in events]
        producer.flush()
        producer.commit_transaction() if commit else producer.abort_transaction()
    return sent[-1].get(30).offset + 2


def committed(broker, group, topic):
    with broker.admin() as admin:
        found = admin.list_group_offsets(group)[group].get(TopicPartition(topic, 0))
    return found and found.offset


def empty(broker, topic, end):
    with broker.admin() as admin:
        admin.delete_records({TopicPartition(topic, 0): end})


def test_the_read_of_a_transaction_ends_past_its_marker(broker, library):
    topic = broker.topic()
    end = transact(broker, topic, labelled(0, 3), commit=True)
    client = client_for([broker.address], KafkaSettings(client=library))
    with contextlib.closing(KafkaSource(client, [topic])) as source:
        [records] = wait_until(lambda: source.read(0.1))
        assert (records.places.tolist(), source.position()) == ([0, 1, 2], {f"{topic}/0": end})


def test_a_group_goes_on_after_a_quiet_partition_is_emptied(broker, tmp_path, library):
    with Team(broker, tmp_path, partitions=1, kafka__client=library) as team:
        [topic] = team.inputs
        transact(broker, topic, labelled(0, 3), commit=True)
        team.start("first")
        team.predictions(3)
        end = transact(broker, topic, labelled(10, 12), commit=False)
        team.until(lambda: committed(broker, team.name, topic) == end)
        team.stop("first")
        empty(broker, topic, end)
        team.publish(labelled(3, 4))
        team.start("second")
        assert [prediction["id"] for prediction in team.predictions(4)] == ["d0", "d1", "d2", "d3"]


def test_a_lone_worker_commits_and_saves_a_position_that_only_markers_moved(broker, tmp_path, library):
    pipeline = Pipeline(broker, tmp_path, 1, state__checkpoint_seconds=0.1, kafka__client=library)
    topic = pipeline.input
    with pipeline.running(kafka__name=topic) as running:
        running.until_ready()
        end = transact(broker, topic, labelled(0, 2), commit=False)
        running.until(lambda: committed(broker, topic, topic) == end)
        running.until(lambda: {f"{topic}/0": end} in checkpoint(pipeline.state)["positions"].values())
    assert broker.records(pipeline.output) == []
