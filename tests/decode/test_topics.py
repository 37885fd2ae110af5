"""Registry formats and mappings on a real broker, alone and in a group."""

import json

import pytest
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from stream_cls.errors import SettingsError
from stream_cls.settings import changed
from stream_cls.worker import Job, Worker
from stream_cls.worker.feeder import Feeder
from stream_cls.worker.redrive import Redrive
from tests.decode.registry import Registry
from tests.decode.serialisers import FORMATS, serialiser
from tests.group.team import Team
from tests.web.live import live
from tests.worker.events import as_lines, labelled, read_lines, with_late_labels
from tests.worker.running import Running, settings

pytestmark = pytest.mark.kafka


@pytest.fixture
def registry():
    with Registry() as running:
        yield running


def from_avro(registry, broker, topic):
    deserialise, context = (
        AvroDeserializer(registry.client()),
        SerializationContext(topic, MessageField.VALUE),
    )
    return [deserialise(record.value, context) for record in broker.records(topic)]


def test_all_formats_give_the_predictions_of_json_through_new_schemas_and_an_outage(
    broker, registry, tmp_path
):
    events, source, output = with_late_labels(130, delay=20), broker.topic(), broker.topic()
    (tmp_path / "in").write_bytes(as_lines(events))
    Worker(Job([str(tmp_path / "in")], str(tmp_path / "out")), settings()).run()
    serialisers = [serialiser(registry, kind, version, kind) for kind in FORMATS for version in (1, 2)]
    values = [serialisers[i // 40](event) for i, event in enumerate(events)]
    job = Job([broker.url(source)], broker.url(output), state=tmp_path / "state")
    own = settings(input__format="registry", registry__url=registry.url)
    with Running(job, own) as running:
        broker.publish(source, values[:40])
        running.until_events(40)
        with registry.failing():
            broker.publish(source, values[40:120])
            running.until(lambda: "schema registry" in (running.status.unready or ""))
            running.worker.stop()  # What it has read must not count as done.
            running.join()
    with Running(job, own) as running:
        with registry.failing():
            broker.publish(source, values[120:])
            running.until(lambda: running.status.outage)
        running.until_events(len(events) - 40)
    assert broker.values(output) == read_lines(tmp_path / "out") and not running.status.first_rejection
    stored = b"".join(path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file())
    assert b'"registry"' in stored and registry.url.encode() not in stored


def test_a_group_reads_each_topic_alike_and_writes_avro(broker, registry, tmp_path):
    usual = {
        "registry__url": registry.url,
        "prediction__format": "avro",
        "prediction__keep_fields": ["customer"],
    }
    serialise, events = serialiser(registry, "avro", 2), labelled(0, 30)
    with Team(broker, tmp_path, partitions=2, inputs=2, **usual) as team:
        first = team.start("a")
        mappings = {team.inputs[0]: {"format": "registry"}, team.inputs[1]: {"label_field": "tag"}}
        team.start("b", inputs=mappings)
        team.until(lambda: first.worker.settings.inputs == mappings)
        values = [serialise({"id": e["id"], "text": e["text"], "customer": {"tier": "gold"}}) for e in events]
        with registry.failing():
            for partition in (0, 1):
                team.publish(values[partition::2], partition=partition)
            team.publish([{"id": event["id"], "tag": event["label"]} for event in events], topic=1)
            team.until(lambda: any(each.status.outage for each in team.members.values()))
        team.until_version(30)
        assert not any(each.status.first_rejection for each in team.members.values())
    predictions = from_avro(registry, broker, team.output)
    assert sorted(each["id"] for each in predictions) == sorted(event["id"] for event in events)
    assert all(each["fields"] == {"customer": '{"tier":"gold"}'} for each in predictions)


def test_labels_go_to_the_input_that_takes_them(broker, tmp_path):
    changes, theirs, labels = (broker.topic() for _ in range(3))
    mappings = {changes: {"envelope": "after"}, theirs: {"writable": False}, labels: {"label_field": "tag"}}
    own = {"inputs": mappings, "prediction.keep_fields": ["n"]}
    with live(tmp_path, own, inputs=list(map(broker.url, mappings)), state=tmp_path / "state") as worker:
        broker.publish(changes, [{"after": {"id": "a", "text": "hello"}}])
        assert worker.client.get("/page/activity").json()["fields"]["label"] == ["tag"]
        assert worker.client.post("/events", json={"id": "a", "tag": "x"}).status_code == 202
        worker.wait_for(2)
        prediction = worker.client.post("/predict", json={"text": "hello", "n": 7}).json()
    assert (prediction["label"], prediction["n"]) == ("x", 7)
    assert [len(broker.records(topic)) for topic in mappings] == [1, 0, 1]


def test_dead_letters_are_fed_again_byte_for_byte(broker, registry, tmp_path):
    source, other, letters = broker.topic(2), broker.topic(), broker.topic(2)
    value = serialiser(registry, "avro", 1)({"text": "refund", "label": "billing\r\n"})
    headers = [("traceparent", b"00-1-2-01"), ("authorization", b"dummy")]
    with broker.producer() as producer:
        producer.send(source, value, b"\xffa", headers, partition=1).get(30)
    broker.publish(other, [{"body": "parcel"}])
    inputs = [broker.url(source), broker.url(other)]
    job = Job(inputs, str(tmp_path / "out"), broker.url(letters), state=tmp_path / "state")
    with Running(job, settings()) as running:
        running.until_events(2)

    redrive = Redrive(broker.url(letters), settings())
    assert redrive.to_topic(broker.url(source)) == 1
    assert [(f"--from {other}" in why, count) for why, count in redrive.left.items()] == [(True, 1)]
    again = broker.records(source)[1]
    assert (again.partition, again.key, again.value, again.headers) == (1, b"\xffa", value, headers[:1])
    mended = changed(settings(registry__url=registry.url), {"inputs": {source: {"format": "registry"}}})
    with Running(job, mended) as running:
        running.until(lambda: running.status.learned == 1)

    with pytest.raises(SettingsError, match="writable = false"):
        Redrive(broker.url(letters), settings(input__writable=False)).to_topic(broker.url(other))
    assert Redrive(broker.url(letters), settings(), inputs=[other]).to_topic(broker.url(source)) == 1
    assert {"body": "parcel"} in [json.loads(r.value) for r in broker.records(source) if r.value != value]


def test_a_file_is_fed_by_its_topics_mapping_or_not_at_all(broker, tmp_path):
    (path := tmp_path / "old.csv").write_bytes(b"N,Body\n1,caf\xe9\n")
    topic, names = broker.topic(), {"id_field": "n", "text_field": "body"}
    with pytest.raises(SettingsError, match=r"old\.csv.* differs .* in id_field, text_field"):
        Feeder(str(path), broker.url(topic), settings(inputs={"old.csv": names}))
    own = settings(inputs={"old.csv": {"encoding": "cp1252", "id_field": "n"}, topic: names})
    assert Feeder(str(path), broker.url(topic), own).run() == 1
    assert broker.values(topic) == [{"n": "1", "body": "café"}] and broker.records(topic)[0].key == b"1"
