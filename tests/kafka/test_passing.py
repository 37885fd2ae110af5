"""A prediction's record takes over headers and the time from the record that it answers."""

import json
import time

import pytest
from confluent_kafka import Producer

from tests.group.team import Team
from tests.worker.events import document

pytestmark = pytest.mark.kafka

TRACE = [("traceparent", b"00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"), ("tracestate", b"a=1")]
TENANTS, SECRET = (
    [("Tenant", b"\xff"), ("tenant", b"")],
    [("authorization", b"Bearer x"), ("baggage", b"u=1")],
)
ALONE = {"group": None}


def send(team, *records):
    """Each is an event, its headers and its time."""
    with team.broker.producer() as producer:
        for event, headers, moment in records:
            producer.send(team.inputs[0], json.dumps(event).encode(), None, headers, 0, moment).get(30)


def published(team, count):
    team.predictions(count)
    return team.broker.records(team.output)


@pytest.mark.parametrize(("library", "job"), [("kafka-python", {}), ("librdkafka", ALONE)])
def test_by_default_only_the_trace_headers_pass(broker, tmp_path, library, job):
    began = 1000 * time.time() - 1
    with Team(broker, tmp_path, partitions=1, kafka__client=library) as team:
        (first, label), (second, _), (third, _) = map(document, range(3))
        label_trace, old = [("traceparent", b"of a label")], int(began) - 60_000
        send(
            team,
            (first, [], old),
            (label, label_trace, old),
            (second, SECRET + TRACE, old),
            (third, SECRET, old),
        )
        team.start("a", job=job)
        records = published(team, 3)
    assert [record.headers for record in records] == [[], TRACE, []]
    assert all(record.timestamp >= began for record in records)


@pytest.mark.parametrize(("library", "job"), [("kafka-python", ALONE), ("librdkafka", {})])
def test_listed_headers_and_the_time_pass_when_asked(broker, tmp_path, library, job):
    times = [int(1000 * time.time()) - ago for ago in (5000, 9000)]
    kafka = {
        "client": library,
        "keep_headers": ["tenant"],
        "keep_time": True,
        "keep_trace_headers": job == ALONE,
    }
    with Team(broker, tmp_path, partitions=1, kafka=kafka) as team:
        send(team, (document(0)[0], TENANTS + SECRET + TRACE, times[0]), (document(1)[0], [], times[1]))
        team.start("a", job=job)
        records = published(team, 2)
    assert [record.headers for record in records] == [TENANTS + TRACE * (job == ALONE), []]
    assert [record.timestamp for record in records] == times


@pytest.mark.parametrize(("library", "job"), [("kafka-python", {}), ("librdkafka", ALONE)])
def test_headers_or_times_that_the_output_refuses_cost_no_prediction(broker, tmp_path, caplog, library, job):
    with Team(broker, tmp_path, partitions=1, kafka={"client": library, "keep_time": True}) as team:
        broker.configure(
            team.output, **{"max.message.bytes": "2000", "message.timestamp.before.max.ms": "60000"}
        )
        old = int(1000 * time.time()) - 3_600_000
        send(team, (document(0)[0], [("tracestate", b"x" * 3000)], old), (document(1)[0], TRACE, old))
        with Producer({"bootstrap.servers": broker.address}) as producer:  # The other sends no null header.
            producer.produce(team.inputs[0], b'{"text": "x"}', headers=[("tracestate", None), TRACE[0]])
        team.start("a", job=job)
        records = published(team, 3)
    assert [record.headers for record in records] == [[], TRACE, TRACE[:1]]
    assert "headers are too long" in caplog.text and "despite kafka.keep_time" in caplog.text


def test_a_header_name_that_is_not_utf_8_costs_no_prediction(broker, tmp_path):
    """kafka-python takes such a record for a corrupt one."""

    class Latin(str):
        def encode(self, *_):
            return super().encode("latin-1")

    with Team(broker, tmp_path, partitions=1, kafka__client="librdkafka") as team:
        send(team, (document(0)[0], [(Latin("é"), b"x")], None), (document(1)[0], TRACE, None))
        team.start("a", job=ALONE).until_events(2)
        assert [record.headers for record in published(team, 2)] == [[], TRACE]
