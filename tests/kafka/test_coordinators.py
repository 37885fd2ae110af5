"""A lone broker with Kafka's own defaults, under which it cannot make the topics of its coordinators."""

import contextlib

import pytest

from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka.cluster import client_for
from stream_cls.streams.kafka.rights import Rights
from stream_cls.streams.kafka.source import KafkaSource
from tests.kafka.broker import Broker, wait_until

pytestmark = pytest.mark.kafka

FACTORS = ("transaction.state.log.replication.factor", "offsets.topic.replication.factor")


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("lone"), *(f"--set={factor}=3" for factor in FACTORS)) as running:
        yield running


def outage_of(call, *arguments):
    with pytest.raises(Outage) as raised:
        call(*arguments)
    return str(raised.value)


def test_a_missing_coordinator_points_to_the_brokers_setting(broker, library):
    """On a busy machine the broker may really not answer within the timeout, so it asks again."""
    client = client_for([broker.address], KafkaSettings(client=library, timeout_seconds=1))
    wait_until(lambda: FACTORS[0] in outage_of(client.producer, "name"), 15)
    with contextlib.closing(KafkaSource(client, [broker.topic()])) as source:
        source.group = "name"
        wait_until(lambda: FACTORS[1] in outage_of(source.committed), 15)


def test_a_check_finds_that_there_are_no_coordinators(broker):
    with contextlib.closing(Rights([broker.address], KafkaSettings())) as rights:
        rights._timeout = 0.2  # For a coordinator to appear. Each request still has its full time.
        assert rights.may_read_group("name") is None
        assert rights.may_write_transactions("name", "name") is None
