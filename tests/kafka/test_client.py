"""What every client library must do behind the interface."""

import contextlib
import socket

import psutil
import pytest

from stream_cls.errors import SettingsError, StreamError
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka.client import Commit, OffsetOutOfRange, Partition, TopicLayout
from stream_cls.streams.kafka.cluster import client_for
from stream_cls.streams.kafka.refusals import TooLarge
from tests.kafka.broker import LIBRARIES, wait_until

pytestmark = pytest.mark.kafka


@pytest.fixture
def client(broker, library):
    return client_for([broker.address], KafkaSettings(client=library))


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


@pytest.mark.parametrize("other", LIBRARIES)
def test_each_library_reads_the_notes_of_the_other(broker, client, other):
    partition, reading = (
        Partition(broker.topic(), 0),
        client_for([broker.address], KafkaSettings(client=other)),
    )
    with (
        contextlib.closing(client.consumer(partition.topic)) as writer,
        contextlib.closing(reading.consumer(partition.topic)) as reader,
    ):
        writer.assign({partition: 0})
        for note in ("n" * length for length in range(12)):
            writer.commit({partition: 1}, note)
            assert reader.committed([partition]) == {partition: Commit(1, note)}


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


@pytest.mark.parametrize("values", [[b"x" * 2000], [b"x" * 200] * 20], ids=["record", "batch"])
def test_a_refused_record_keeps_its_transaction_from_committing(broker, client, values):
    topic = broker.topic(**{"max.message.bytes": "1000"})
    with contextlib.closing(client.producer(topic)) as producer:
        producer.begin()
        producer.send(topic, 0, [None] * len(values), values)
        with pytest.raises(TooLarge, match=r"(?i)too ?large") as raised:
            producer.commit(topic, {Partition(topic, 0): 1}, "note")
    assert not isinstance(raised.value, Outage)
    client.producer(topic).close()
    with contextlib.closing(client.consumer(topic)) as consumer:
        assert consumer.committed([Partition(topic, 0)]) == {}


@pytest.mark.parametrize("transactional", [False, True])
def test_a_keyless_record_on_a_compacted_topic_is_a_refusal(broker, client, transactional):
    topic = broker.topic(**{"cleanup.policy": "compact"})
    with contextlib.closing(client.producer(topic if transactional else None)) as producer:
        if transactional:
            producer.begin()
        with pytest.raises(StreamError, match=f"the topic {topic}: .* without a key") as raised:
            producer.send(topic, 0, [b"key", None], [b"a", b"b"])
            producer.append(Partition(topic, 0), b"key", b"c")
            producer.flush()
    assert not isinstance(raised.value, Outage)


def test_every_codec_is_read(broker):
    topic, values, codecs = broker.topic(), [b"compressible " * 100] * 10, ("gzip", "snappy", "lz4", "zstd")
    for codec in codecs:
        broker.publish(topic, values, compression_type=codec)
    for library in LIBRARIES:
        client = client_for([broker.address], KafkaSettings(client=library))
        assert read(client, Partition(topic, 0), 40) == [(None, value) for value in values] * len(codecs)


def test_a_batch_that_cannot_be_decoded_is_an_error_and_not_silence(broker, monkeypatch):
    topic, client = broker.topic(), client_for([broker.address], KafkaSettings(client="kafka-python"))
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


def test_keys_are_partitioned_as_java_does(broker, client):
    """The partitions come from the murmur2 values in the tests of Apache Kafka's own `Utils`."""
    hashes = {
        b"21": -973932308,
        b"foobar": -790332482,
        b"a-little-bit-long-string": -985981536,
        b"abc": 479470107,
    }
    topic = broker.topic(7)
    with contextlib.closing(client.producer(None)) as producer:
        producer.send(topic, None, list(hashes), [b"x"] * len(hashes))
        producer.flush()
    assert {r.key: r.partition for r in broker.records(topic)} == {
        k: (h & 0x7FFFFFFF) % 7 for k, h in hashes.items()
    }


def test_receipts_give_offsets_and_an_open_transaction_holds_back_the_end(broker, client):
    partition = Partition(broker.topic(), 0)
    broker.publish(partition.topic, [b"first"])
    with contextlib.closing(client.producer(partition.topic)) as producer:
        producer.begin()
        receipts = [producer.append(partition, None, value) for value in (b"second", b"third")]
        producer.flush()
        assert [receipt() for receipt in receipts] == [1, 2]
        for committed_only, end in ((True, 1), (False, 3)):
            with contextlib.closing(client.consumer(None, committed_only=committed_only)) as consumer:
                assert consumer.end_offsets([partition]) == {partition: end}


def test_one_partition_can_be_read_ahead_of_the_others(broker, library):
    topic, settings = broker.topic(2), KafkaSettings(client=library, consumer_options={"max_poll_records": 3})
    first, second = Partition(topic, 0), Partition(topic, 1)
    broker.publish(topic, [b"x"] * 50, partition=0)
    found = {first: [], second: []}

    def has_all(consumer, only):
        for records in consumer.poll(0.05, [only]):
            found[only] += [(records.source, place) for place in records.places.tolist()]
        return len(found[only]) == 50

    with contextlib.closing(client_for([broker.address], settings).consumer(None)) as consumer:
        consumer.assign({first: 0, second: 0})
        assert not any(has_all(consumer, second) for _ in range(10))
        broker.publish(topic, [b"x"] * 50, partition=1)
        for only in (second, first):
            wait_until(lambda only=only: any(has_all(consumer, only) for _ in range(20)))
    assert found == {p: [(str(p), place) for place in range(50)] for p in found}


def test_a_member_cannot_commit_once_its_generation_is_over(broker, client):
    partition, told = Partition(broker.topic(), 0), []
    group = partition.topic
    with contextlib.closing(client.member(group, [partition.topic], 3, told.append)) as member:
        wait_until(lambda: member.poll() or any(told))
        assignment = told[-1]
        assert assignment.numbers == {0}
        with contextlib.closing(client.producer(group)) as producer:
            producer.begin()
            producer.commit(assignment, {partition: 1}, "")
    with contextlib.closing(client.member(group, [partition.topic], 3, told.append)) as successor:
        wait_until(lambda: successor.poll() or told[-1] not in (None, assignment))
        with contextlib.closing(client.producer(group)) as producer, pytest.raises(Outage):
            producer.begin()
            producer.send(partition.topic, 0, [None], [b"stale"])
            producer.commit(assignment, {partition: 2}, "")
    client.producer(group).close()
    assert broker.records(partition.topic) == []
    with contextlib.closing(client.consumer(group)) as consumer:
        assert consumer.committed([partition])[partition].offset == 1


def test_topics_are_made_described_and_trimmed(broker, client, library):
    topic, layout = f"made-by-{library}", TopicLayout(2, {"retention.ms": "-1"})
    with contextlib.closing(client.admin()) as admin:
        assert admin.layout(topic) is None
        for _ in range(2):
            admin.create(topic, layout, None)
        found = wait_until(lambda: admin.layout(topic))
        assert (found.partitions, found.configs["retention.ms"], found.configs["cleanup.policy"]) == (
            2,
            "-1",
            "delete",
        )
        broker.publish(topic, [b"old", b"new"], partition=1)
        admin.delete_before({Partition(topic, 1): 1})
        with pytest.raises(StreamError, match=f"refused a request for the topic {topic}-too-often: "):
            admin.create(f"{topic}-too-often", layout, 5)
    assert [record.value for record in broker.records(topic)] == [b"new"]


def test_looking_for_a_topic_does_not_create_it(broker, client):
    with contextlib.closing(client.consumer(None)) as consumer:
        assert consumer.partitions("never-made") == 0
    with broker.admin() as admin:
        assert "never-made" not in admin.list_topics()


@pytest.mark.parametrize("role", ["consumer", "producer"])
def test_failed_connections_say_why_and_leave_no_thread_behind(role, library):
    process = psutil.Process()
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        client = client_for(
            [f"127.0.0.1:{deaf.getsockname()[1]}"], KafkaSettings(client=library, timeout_seconds=1)
        )
        threads = process.num_threads()
        for _ in range(2):
            with (
                pytest.raises(Outage, match=r"does not answer.*(refused|ECONNREFUSED)"),
                contextlib.closing(getattr(client, role)("name")) as connected,
            ):
                connected.partitions("topic")
        wait_until(lambda: process.num_threads() <= threads, 10)


def test_options_reach_the_library(broker, library):
    topic, settings = broker.topic(), KafkaSettings(client=library, consumer_options={"max_poll_records": 2})
    broker.publish(topic, [b"x"] * 5)
    with contextlib.closing(client_for([broker.address], settings).consumer(None)) as consumer:
        consumer.assign({Partition(topic, 0): 0})
        assert len(wait_until(lambda: consumer.poll(0.1))[0].values) == 2


@pytest.mark.parametrize("option", [{"no_such_option": 1}, {"acks": 1}, {"linger_ms": "soon"}])
def test_an_unknown_unsafe_or_mistyped_option_is_refused_by_name(broker, library, option):
    with pytest.raises(SettingsError, match=f"kafka.producer_options.{next(iter(option))}"):
        client_for([broker.address], KafkaSettings(client=library, producer_options=option))


def test_the_longest_timeout_is_one_that_the_library_takes(broker, library):
    partition, told = Partition(broker.topic(), 0), []
    client = client_for([broker.address], KafkaSettings(client=library, timeout_seconds=300))
    with contextlib.closing(client.member(partition.topic, [partition.topic], 300, told.append)) as member:
        wait_until(lambda: member.poll() or any(told))
        with contextlib.closing(client.producer(partition.topic)) as producer:
            producer.begin()
            producer.send(partition.topic, 0, [None], [b"x"])
            producer.commit(told[-1], {partition: 1}, "")
    assert read(client, partition, 1) == [(None, b"x")]
    with contextlib.closing(client.admin()) as admin:
        assert admin.layout(partition.topic).partitions == 1
