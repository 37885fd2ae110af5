"""What the page's feed says of inputs and rejections."""

import contextlib

import httpx

from stream_cls.events import DeadLetter, Reason, dead_letter_for
from stream_cls.settings import Settings, changed
from stream_cls.web import serve
from stream_cls.web.intake import EXCERPT_CHARACTERS
from stream_cls.worker import Job, Worker
from stream_cls.worker.rejections import Rejections
from stream_cls.worker.status import Phase
from tests.programs import eventually
from tests.web.live import live

LETTER = DeadLetter(Reason.INVALID_JSON, "no JSON", "in:1", "text")


def test_the_share_rejected_is_of_about_the_last_hundred_events():
    rejections = Rejections()
    rejections.note([LETTER] * 5000, 5000)
    for events in range(5001, 5101):
        assert rejections.recent[1] == 5000
        rejections.note([], events)
    rejections.note([], 5100)
    assert rejections.recent == (100, 0)
    rejections.note([LETTER] * 300, 5101)  # Labels that have waited in vain.
    assert rejections.recent == (100, 100)


def test_only_a_short_piece_of_the_latest_letter_of_each_reason_is_sent(tmp_path):
    with live(tmp_path) as worker:
        worker.append({"id": str(n), "body": "é" * 100_000} for n in range(3))
        [rejected] = worker.activity()["intake"]["rejected"]
    assert (rejected["reason"], rejected["count"]) == ("invalid_event", 3)
    assert rejected["example"]["payload"].startswith('{"id": "2"')
    assert len(rejected["example"]["payload"]) == EXCERPT_CHARACTERS + 1


def test_an_erased_example_leaves_memory_though_nobody_looks(tmp_path):
    with live(tmp_path) as worker:
        worker.append([{"body": "private " * 100, "id": "past the excerpt"}, "not json"])
        latest = worker.worker.status.rejections.latest
        worker.append([{"id": "past the excerpt", "erase": True}])
        eventually(lambda: latest[Reason.INVALID_EVENT].letter is None)
        assert latest[Reason.INVALID_JSON].letter.payload == "not json"
        assert "private" not in repr(worker.worker.status)


def test_no_credential_and_no_key_of_a_record_is_sent(tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", "private-password")
    monkeypatch.setenv("PAGE_TOKEN", "private-token")
    changes = {
        "kafka.security_protocol": "SASL_PLAINTEXT",
        "kafka.sasl_mechanism": "PLAIN",
        "kafka.username": "private-user",
        "kafka.password_from": "env:KAFKA_PASSWORD",
        "http.token_from": "env:PAGE_TOKEN",
    }
    job = Job(["kafka://127.0.0.1:1/tickets"], str(tmp_path / "out"), state=tmp_path / "state")
    worker = Worker(job, changed(Settings(), changes))  # It is never run, so it connects to nothing.
    letter = dead_letter_for(Reason.INVALID_JSON, "no JSON", "tickets/0:1", b"text", key=b"private-key")
    worker.status.rejections.note([letter], 1)
    with contextlib.closing(worker), serve(worker, "127.0.0.1:0") as url:

        def intake(token="private-token"):
            headers = {"Authorization": f"Bearer {token}"}
            reply = httpx.get(f"{url}/page/activity", headers=headers, trust_env=False)
            assert "private" not in reply.text
            return reply.json().get("intake")

        assert intake()["rejected"][0]["example"] is None  # It cannot know yet what is erased.
        worker.status.phase = Phase.RUNNING
        assert intake("wrong") is None
        assert intake()["rejected"][0]["example"] == {
            "source": "tickets/0:1",
            "detail": "no JSON",
            "payload": "text",
        }
        assert intake()["inputs"] == [
            {"name": "tickets", "brokers": ["127.0.0.1:1"], "partitions": [], "unread": None}
        ]
