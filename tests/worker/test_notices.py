"""What the learner has to say is a warning."""

import logging

from stream_cls.engine import Learner
from stream_cls.events import DeadLetter, Reason
from stream_cls.worker import Job, Worker
from stream_cls.worker.publisher import RejectionWarnings
from tests.worker.events import as_lines, labelled
from tests.worker.running import Running, settings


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


def test_rejections_are_logged_at_once_and_then_summed_up_once_a_minute(caplog):
    warnings, letter = RejectionWarnings(), DeadLetter(Reason.INVALID_EVENT, "no text", "in:7", "secret")
    for second in range(150):
        warnings.note([letter] * 2 * (second < 100), now=second)
    assert caplog.messages == [
        f"dead letters: {count} more, the latest at in:7 (invalid_event): no text" for count in (2, 120, 78)
    ]


def test_a_running_worker_warns_that_it_rejects_events(tmp_path, caplog):
    (tmp_path / "in").write_bytes(as_lines([{"body": "hello"}] * 3))
    job = Job([str(tmp_path / "in")], str(tmp_path / "out"), state=tmp_path / "state", follow=True)
    with Running(job, settings()) as running:
        running.until(lambda: "dead letters: 3 more" in caplog.text)
    assert "input.text_field" in caplog.text
