"""A group confirms each answer once, and every worker has the same figures."""

import json
import time

import pytest

from stream_cls.engine.reporting import report_of
from tests.group.team import Team
from tests.worker.events import document, labelled

pytestmark = pytest.mark.kafka

WAIT = 600


def test_complaints_alone_give_every_worker_the_true_accuracy(broker, tmp_path):
    start = time.time() - 5 * WAIT

    def publish(events, second, partition=None):
        with broker.producer() as producer:
            for event in events:
                value, key = json.dumps(event).encode(), event["id"].encode()
                moment = int(1000 * (start + second))
                producer.send(team.inputs[0], value, key, partition=partition, timestamp_ms=moment)
            producer.flush()

    def let_time_pass(second):
        for partition in range(2):
            publish([{"id": f"none{i}", "retract": True} for i in range(64)], second, partition)

    def until_figures(window, confirmed):
        def figures():
            return {(each.window, each.confirmed) for each in (report_of(one) for one in team.learners())}

        team.until(lambda: figures() == {(window, confirmed)})

    pairs = [document(i) for i in range(100, 1300)]
    with Team(broker, tmp_path, 2, quality__confirm_after_seconds=WAIT, quality__window=2000) as team:
        first = team.start("a")
        publish(labelled(0, 100), 0)
        team.until_version(100)
        publish([doc for doc, _ in pairs], 1)
        said = {each["id"]: each["label"] for each in team.predictions(1300)}
        wrong = [label for _, label in pairs if said[label["id"]] != label["label"]]
        publish(wrong[1:], 2)
        let_time_pass(3)
        team.until_version(99 + len(wrong))
        assert report_of(first.worker.runtime.learner).accuracy["served"] is None
        team.stop("a")
        assert sum(first.worker.published.by_class.values()) == 1300

        team.start("b", "c")
        let_time_pass(2 * WAIT)
        until_figures(1300, 1200 - len(wrong) + 1)
        publish(wrong[:1], 2 * WAIT)
        let_time_pass(4 * WAIT)
        until_figures(1300, 1200 - len(wrong))
        report = report_of(team.until_version(100 + len(wrong)))
    right = sum(said[label["id"]] == label["label"] for _, label in map(document, range(1300)))
    assert report.accuracy["served"] == right / 1300
