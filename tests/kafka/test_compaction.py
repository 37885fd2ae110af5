"""A compacted sink gets a key with every record."""

import contextlib
import hashlib

import pytest

from stream_cls.batch import Strings
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka import compaction
from stream_cls.streams.kafka.cluster import client_for
from stream_cls.streams.kafka.sink import KafkaSink, Outbox
from stream_cls.worker import Job
from tests.kafka.broker import wait_until
from tests.worker.running import Running, settings

pytestmark = pytest.mark.kafka

COMPACTED = {"cleanup.policy": "compact"}


def digest(record):
    return hashlib.sha256(record.value).hexdigest().encode()


def test_records_without_keys_do_not_stop_the_worker(broker, tmp_path):
    source, output, letters = broker.topic(), broker.topic(**COMPACTED), broker.topic(**COMPACTED)
    with broker.producer() as producer:
        producer.send(source, b'{"id": "a", "text": "hello"}', b"own")
        for value in (b'{"id": "b", "text": "hello"}', b'{"text": "hello"}', b"{oops", b"{oops"):
            producer.send(source, value)
        producer.flush()
    job = Job([broker.url(source)], broker.url(output), state=tmp_path, dead_letter=broker.url(letters))
    with Running(job, settings()) as running:
        running.until_events(5)
    assert running.status.failed_commits == 0
    predictions = wait_until(lambda: len(found := broker.records(output)) == 3 and found)
    assert [each.key for each in predictions] == [b"own", b"b", digest(predictions[2])]
    first, second = wait_until(lambda: len(found := broker.records(letters)) == 2 and found)
    assert first.key == digest(first) != second.key


def test_a_refusal_tells_a_worker_that_may_not_read_the_policy(broker, library, monkeypatch):
    monkeypatch.setattr(compaction, "stated_configs", lambda *_: {})
    topic = broker.topic(**COMPACTED)
    outbox = Outbox(client_for([broker.address], KafkaSettings(client=library)))
    outbox.transactional_id = topic
    with contextlib.closing(KafkaSink(outbox, topic)) as sink:
        sink.write(Strings.of(['{"id": "a"}']))
        with pytest.raises(Outage, match=f"the topic {topic}: .* giving each record a key"):
            outbox.commit(topic, {}, "")
        outbox.commit(topic, {}, "")
    assert [record.key for record in wait_until(lambda: broker.records(topic))] == [b"a"]
