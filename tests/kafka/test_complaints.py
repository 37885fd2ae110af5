"""A spam filter whose users report only the spam that it misses."""

import logging

import pytest

from stream_cls.worker import Job
from tests.engine.feedback import complain, macro_f1, mail
from tests.engine.streams import Harness, unlabelled
from tests.worker.running import Running, settings

pytestmark = pytest.mark.kafka


def test_reports_of_missed_spam_leave_the_filter_as_good_as_a_frozen_one(broker, tmp_path, caplog):
    history, later, test = (mail(count, seed) for seed, count in enumerate((1000, 3000, 1500)))
    frozen = Harness()
    frozen.send(history)
    source, sink = broker.topic(), broker.topic()
    job, sent, answered = Job([broker.url(source)], broker.url(sink), state=tmp_path / "state"), 0, 0
    with Running(job, settings(model__memory_mib=16)) as running:

        def send(events):
            nonlocal sent, answered
            documents = sum("text" in event for event in events)
            sent, answered = sent + len(events), answered + documents
            broker.publish(source, events)
            running.until(lambda: running.status.events >= sent)
            return broker.values(sink, at_least=answered)[-documents:] if documents else []

        send(history)
        reports = complain(send, later, ["spam"], every=1000)
        said = send(unlabelled(test))
        assert running.worker.runtime.learner.version == len(history) + len(reports) > len(history) + 30
    assert macro_f1(test, said) > macro_f1(test, frozen.send(unlabelled(test))) - 3
    assert [each.levelno for each in caplog.records if "like complaints" in each.message] == [logging.WARNING]
