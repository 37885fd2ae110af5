"""What the worker publishes fits the `max.message.bytes` of each topic."""

import contextlib
import hashlib
import json

import pytest

from stream_cls.batch import Strings
from stream_cls.errors import StreamError
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka.cluster import client_for
from stream_cls.streams.kafka.sink import KafkaSink, Outbox
from stream_cls.worker import Job
from stream_cls.worker.feeder import Feeder
from tests.kafka.broker import wait_until
from tests.worker.events import as_lines, labelled
from tests.worker.running import Running, settings

pytestmark = pytest.mark.kafka

LONG = {"id": "long", "text": "word " * 209_692}  # 1,048,460 characters.
GARBAGE, LONG_KEY = b"\x01" * 70_000, b"k" * 20_000


def limited(broker, limit):
    return broker.topic(**{"max.message.bytes": str(limit)})


def test_records_and_batches_fit_their_topics(broker, tmp_path, caplog, library):
    source, reviews = broker.topic(), broker.topic()
    output, letters = limited(broker, 10_000), limited(broker, 65_536)
    broker.publish(source, [*labelled(0, 300), LONG, GARBAGE], max_request_size=2 << 20)
    with broker.producer() as producer:
        producer.send(source, b'{"id": "keyed", "text": "hello"}', LONG_KEY).get(30)
    sinks = {"dead_letter": broker.url(letters), "review": broker.url(reviews)}
    job = Job([broker.url(source)], broker.url(output), state=tmp_path, **sinks)
    with Running(job, settings(kafka__client=library, review__share=1, review__random_share=1)) as running:
        running.until(lambda: running.status.predictions == 302)
    assert "refused" not in caplog.text  # Nothing had to be sent twice.

    assert [each["id"] for each in broker.values(output, at_least=302)][299:] == ["d299", "long", "keyed"]
    assert broker.records(output)[-1].key == hashlib.sha256(LONG_KEY).hexdigest().encode()
    long, keyed = broker.values(reviews, at_least=2)[-2:]
    assert long["review"]["cut"] and LONG["text"].startswith(long["text"]) and len(long["text"]) > 1_048_000
    assert keyed["text"] == "hello" and "cut" not in keyed["review"]
    [letter] = broker.values(letters, at_least=1)
    assert letter["source"] == f"{source}/0:301" and letter["detail"].count("(payload cut)") == 1
    assert GARBAGE.startswith(letter["payload"].encode()) and len(letter["payload"]) > 10_000


def test_a_limit_that_is_lowered_is_read_again(broker, library):
    topic = broker.topic()
    outbox = Outbox(client_for([broker.address], KafkaSettings(client=library)))
    outbox.transactional_id = topic
    with contextlib.closing(KafkaSink(outbox, topic, lambda value, room: value[:room])) as sink:
        outbox.connect()
        broker.configure(topic, **{"max.message.bytes": "20000"})
        sink.write(Strings.of(["1" * 30_000]))
        with pytest.raises(Outage, match=f"the topic {topic}"):
            outbox.commit(topic, {}, "")
        outbox.commit(topic, {}, "")
    [record] = wait_until(lambda: broker.records(topic))
    assert 19_800 < len(record.value) < 20_000


def test_feed_fits_its_batches_and_names_a_topic_that_refuses_an_event(broker, tmp_path, library):
    topic, file = limited(broker, 2000), tmp_path / "events.jsonl"
    file.write_bytes(as_lines(labelled(0, 100)))
    assert Feeder(str(file), broker.url(topic), settings(kafka__client=library)).run() == 100
    assert [json.loads(record.value) for record in broker.records(topic)] == labelled(0, 100)
    file.write_bytes(as_lines([{"text": "x" * 3000}]))
    with pytest.raises(StreamError, match=f"(?i)the topic {topic}: .*too ?large"):
        Feeder(str(file), broker.url(topic), settings(kafka__client=library)).run()
