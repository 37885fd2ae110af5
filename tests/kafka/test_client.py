"""What every client library must do behind the interface."""

import contextlib
import socket

import psutil
import pytest

from stream_cls.errors import SettingsError, StreamError
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka.client import Commit, OffsetOutOfRange, Partition, client_for
from tests.kafka.broker import wait_until

pytestmark = pytest.mark.kafka


@pytest.fixture
def client(broker):
    return client_for([broker.address], KafkaSettings())


def read(client, partition, count):
    with contextlib.closing(client.consumer(None)) as consumer:
        consumer.assign({partition: 0})
        found = []

        def enough():
            for records in consumer.poll(0.1):
                found.extend(zip(records.keys, records.values, strict=True))
            return len(found) >= count

        wait_until(enough)
        return found


def test_a_transaction_publishes_records_and_offsets_together(broker, client):
    source, sink = Partition(broker.topic(), 0), broker.topic(partitions=2)
    with contextlib.closing(client.producer(sink)) as producer:
        producer.begin()
        producer.send(sink, 1, [b"k", None], [b"a", b"b"])
        producer.flush()
        assert broker.records(sink) == []
        producer.commit(sink, {source: 7}, "note")
    assert read(client, Partition(sink, 1), 2) == [(b"k", b"a"), (None, b"b")]
    with contextlib.closing(client.consumer(sink)) as consumer:
        assert consumer.committed([source, Partition(sink, 0)]) == {source: Commit(7, "note")}


def test_a_fenced_producer_cannot_commit(broker, client):
    topic = broker.topic()
    with contextlib.closing(client.producer(topic)) as old:
        old.begin()
        old.send(topic, 0, [None], [b"stale"])
        old.flush()
        client.producer(topic).close()
        old.send(topic, 0, [None], [b"staler"])
        with pytest.raises(Outage):
            old.commit(topic, {Partition(topic, 0): 1}, "note")
    assert broker.records(topic) == []
    with contextlib.closing(client.consumer(topic)) as consumer:
        assert consumer.committed([Partition(topic, 0)]) == {}


def test_a_refused_record_keeps_its_transaction_from_committing(broker, client):
    topic = broker.topic(**{"max.message.bytes": "1000"})
    with contextlib.closing(client.producer(topic)) as producer:
        producer.begin()
        producer.send(topic, 0, [None], [b"x" * 2000])
        with pytest.raises(StreamError, match="TooLarge") as raised:
            producer.commit(topic, {Partition(topic, 0): 1}, "note")
    assert not isinstance(raised.value, Outage)
    client.producer(topic).close()
    with contextlib.closing(client.consumer(topic)) as consumer:
        assert consumer.committed([Partition(topic, 0)]) == {}


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_every_codec_is_read(broker, client, codec):
    topic, values = broker.topic(), [b"compressible " * 100] * 10
    broker.publish(topic, values, compression_type=codec)
    assert read(client, Partition(topic, 0), 10) == [(None, value) for value in values]


def test_a_batch_that_cannot_be_decoded_is_an_error_and_not_silence(broker, client, monkeypatch):
    topic = broker.topic()
    broker.publish(topic, [b"compressible " * 100] * 10, compression_type="snappy")
    monkeypatch.setattr("kafka.codec.has_snappy", lambda: False)
    with pytest.raises(StreamError, match="UnsupportedCodec"):
        read(client, Partition(topic, 0), 10)


def test_aborted_records_are_hidden_and_the_position_passes_them(broker, client):
    partition = Partition(broker.topic(), 0)
    with broker.producer(transactional_id=partition.topic) as producer:
        producer.init_transactions()
        for value in (b"aborted", None, b"kept", b"aborted"):
            producer.begin_transaction()
            producer.send(partition.topic, value, b"key").get(30)
            producer.abort_transaction() if value == b"aborted" else producer.commit_transaction()
    assert read(client, partition, 2) == [(b"key", None), (b"key", b"kept")]
    with contextlib.closing(client.consumer(None)) as consumer:
        consumer.assign({partition: 6})
        wait_until(lambda: consumer.poll(0.1) == [] and consumer.position(partition) == 8)


def test_an_offset_out_of_range_is_an_error(broker, client):
    with contextlib.closing(client.consumer(None)) as consumer:
        consumer.assign({Partition(broker.topic(), 0): 5})
        with pytest.raises(OffsetOutOfRange):
            wait_until(lambda: consumer.poll(0.1))


def test_looking_for_a_topic_does_not_create_it(broker, client):
    with contextlib.closing(client.consumer(None)) as consumer:
        assert consumer.partitions("never-made") == 0
    with broker.admin() as admin:
        assert "never-made" not in admin.list_topics()


@pytest.mark.parametrize("role", ["consumer", "producer"])
def test_failed_connections_say_why_and_leave_no_thread_behind(role):
    process = psutil.Process()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        client = client_for([f"127.0.0.1:{deaf.getsockname()[1]}"], KafkaSettings(timeout_seconds=1))
        threads = process.num_threads()
        for _ in range(3):
            with pytest.raises(Outage, match=r"does not answer.*(refused|ECONNREFUSED)"):
                getattr(client, role)("name")
        wait_until(lambda: process.num_threads() <= threads, 10)


def test_options_reach_the_library(broker):
    topic, settings = broker.topic(), KafkaSettings(consumer_options={"max_poll_records": 2})
    broker.publish(topic, [b"x"] * 5)
    with contextlib.closing(client_for([broker.address], settings).consumer(None)) as consumer:
        consumer.assign({Partition(topic, 0): 0})
        assert len(wait_until(lambda: consumer.poll(0.1))[0].values) == 2


@pytest.mark.parametrize("option", [{"no_such_option": 1}, {"acks": 1}, {"linger_ms": "soon"}])
def test_an_unknown_unsafe_or_mistyped_option_is_refused_by_name(broker, option):
    with pytest.raises(SettingsError, match=f"kafka.producer_options.{next(iter(option))}"):
        client_for([broker.address], KafkaSettings(producer_options=option))
