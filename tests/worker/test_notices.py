"""What the learner has to say is a warning."""

import logging

from stream_cls.engine import Learner
from stream_cls.worker import Job, Worker
from tests.worker.events import as_lines, labelled
from tests.worker.running import settings


def notice_levels(monkeypatch, caplog):
    """Have every lesson bring a notice, and give a way to ask at which levels those were logged."""
    apply = Learner.apply

    def remarking(learner, operations, **options):
        decisions = apply(learner, operations, **options)
        decisions.notices += ["a notice"] * bool(decisions.learned)
        return decisions

    monkeypatch.setattr(Learner, "apply", remarking)
    return lambda: {record.levelno for record in caplog.records if record.getMessage() == "a notice"}


def test_a_worker_warns(tmp_path, monkeypatch, caplog):
    levels = notice_levels(monkeypatch, caplog)
    (tmp_path / "in.jsonl").write_bytes(as_lines(labelled(0, 3)))
    Worker(Job([str(tmp_path / "in.jsonl")], str(tmp_path / "out.jsonl")), settings()).run()
    assert levels() == {logging.WARNING}
