"""Offsets belong to one topic, and not to a later one of the same name."""

import contextlib

import pytest

from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.kafka.cluster import client_for
from tests.group.team import Team
from tests.kafka.broker import LIBRARIES, wait_until
from tests.worker.events import labelled

pytestmark = pytest.mark.kafka


@pytest.mark.parametrize(("job", "library"), [({"group": None}, "kafka-python"), ({}, "librdkafka")])
def test_a_topic_made_anew_is_noticed_even_past_the_stored_offsets(broker, tmp_path, job, library):
    with Team(broker, tmp_path, partitions=1, kafka__client=library) as team:
        [topic] = team.inputs
        team.publish(labelled(0, 3))
        team.start("a", job=job).until_events(3)
        team.stop("a")
        with broker.admin() as admin:
            admin.delete_topics([topic])
            wait_until(lambda: topic not in admin.list_topics())
        broker.topic(name=topic)
        team.publish(labelled(3, 10))
        assert f"the topic {topic} was made anew" in team.refusal("a", job)
        team.start("a", job=job | {"skip_ahead": True})
        assert [each["id"] for each in team.predictions(10)] == [f"d{i}" for i in range(10)]


def test_both_libraries_give_a_topic_the_same_id(broker):
    topics, ids = [broker.topic(), broker.topic()], set()
    for library in LIBRARIES:
        with contextlib.closing(client_for([broker.address], KafkaSettings(client=library)).admin()) as admin:
            ids.add(tuple(map(admin.topic_id, topics)))
    [(first, second)] = ids
    assert first and second and first != second
