"""Batches are bounded by bytes, and shrink when they cannot get through."""

import contextlib
import pkgutil
import weakref
from collections import Counter

import pytest

from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka import budget
from stream_cls.streams.kafka.cluster import client_for
from stream_cls.streams.kafka.sink import Outbox, ProduceBatch
from tests.group.team import Team
from tests.kafka.broker import PRODUCERS
from tests.kafka.pipeline import Pipeline
from tests.worker.events import document, read_lines

pytestmark = pytest.mark.kafka


def throttle(monkeypatch, library, most):
    """Fail whatever sends more than some bytes at once, as a quota would after a long wait."""
    kind, sent = pkgutil.resolve_name(PRODUCERS[library]), weakref.WeakKeyDictionary()

    def around(name, size=lambda *_: 0, ends=lambda _: False):
        def wrapper(producer, *arguments):
            sent[producer] = sent.get(producer, 0) + size(*arguments)
            if sent[producer] > most:
                raise Outage("throttled")
            result = original(producer, *arguments)
            if ends(producer):
                sent[producer] = 0
            return result

        original = getattr(kind, name)
        monkeypatch.setattr(kind, name, wrapper)

    around("send", lambda topic, partition, keys, values, *_: sum(map(len, values)))
    if library == "librdkafka":  # The other's goes through `send`.
        around("append", lambda partition, key, value: len(value))
    around("commit", ends=lambda _: True)
    around("flush", ends=lambda producer: not producer._used.transactional_id)


def test_one_worker_shrinks_a_batch_that_keeps_failing(broker, tmp_path, monkeypatch, library):
    pipeline = Pipeline(broker, tmp_path, 1, kafka__client=library, kafka__consumer_options={})
    broker.publish(pipeline.input, [b"{oops"])
    pipeline.publish(5)
    with pipeline.running() as running:
        running.until(lambda: running.status.predictions == 5)
        throttle(monkeypatch, library, 10_000)
        pipeline.publish(200, batch_size=1 << 20)
        running.until(lambda: running.status.predictions == 205 and not running.status.unready, 20)
    assert running.status.failed_commits >= 2
    assert (running.status.events, running.status.learned) == (206, 205)  # What is read again counts once.
    assert len(read_lines(pipeline.state / "dead-letters.jsonl")) == 1
    pipeline.assert_exactly_once()


def test_a_group_counts_the_documents_that_labels_bring_back(broker, tmp_path, monkeypatch, caplog, library):
    pairs, unready = [document(i) for i in range(60)], []
    with Team(broker, tmp_path, partitions=2, kafka__client=library) as team:
        team.publish([doc | {"text": doc["text"] + " word" * 4000} for doc, _ in pairs])
        running = team.start("a")
        team.until(lambda: running.status.predictions == 60)
        running.worker.runtime._replica.follow = watching(
            running.worker.runtime._replica.follow, running.status, unready
        )
        throttle(monkeypatch, library, 500_000)
        team.publish([label for _, label in pairs])
        running.until(lambda: running.status.learned == 60, 20)
        assert running.worker.runtime.learner.version == len(team.predictions(60)) == 60
        assert running.status.failed_commits and running.status.unready is None
    assert "a batch was not committed: throttled" in unready


def watching(function, status, seen):
    """Note the readiness at each call, which for `follow` is just before a batch is served."""
    return lambda *arguments: (seen.append(status.unready), function(*arguments))[1]


def test_outside_a_transaction_records_go_in_portions(broker, monkeypatch, library):
    topic, values = broker.topic(), [b"%0100d" % i for i in range(100)]
    throttle(monkeypatch, library, 3000)
    with contextlib.closing(Outbox(client_for([broker.address], KafkaSettings(client=library)))) as outbox:
        for part in (values[:60], values[60:]):
            outbox.add(ProduceBatch(topic, 0, [None] * len(part), part))
        for _ in range(10):
            with contextlib.suppress(Outage):
                outbox.flush()
    assert list(Counter(record.value for record in broker.records(topic))) == values


def test_a_budget_grows_back_only_with_full_batches_that_are_quick():
    own = budget.Budget(quick_seconds=1)
    own.failed(4000)
    own.succeeded(1000, seconds=2)
    own.succeeded(10, seconds=0)
    assert own.bytes == 1000
    for _ in range(40):
        own.succeeded(own.bytes, seconds=0)
    assert own.bytes == budget.MOST_BYTES
