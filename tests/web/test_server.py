import socket
import time

import httpx
import pytest

from stream_cls.engine import Engine
from stream_cls.errors import SettingsError
from stream_cls.join import MemoryStore
from stream_cls.settings import Settings, changed
from stream_cls.web import serve, submissions
from stream_cls.web.monitoring import STALLED_SECONDS
from stream_cls.worker import Job, Worker
from stream_cls.worker.status import Phase
from tests.programs import eventually
from tests.web.live import live
from tests.worker.running import Running, settings


@pytest.fixture
def worker(tmp_path):
    unstarted = Worker(Job([str(tmp_path / "in.jsonl")]), Settings())
    yield unstarted
    unstarted.close()


def test_probes_tell_starting_from_ready_from_stalled(worker):
    with serve(worker, "127.0.0.1:0") as url, httpx.Client(base_url=url, trust_env=False) as client:

        def probes():
            return [(reply.status_code, reply.text) for reply in map(client.get, ("/healthz", "/readyz"))]

        assert probes() == [(200, "ok\n"), (503, "starting\n")]
        worker.status.phase, worker.status.active_at = Phase.RUNNING, time.monotonic()
        with worker._lock:
            assert probes() == [(200, "ok\n"), (200, "ready\n")]
        worker.status.active_at -= STALLED_SECONDS + 1
        assert probes()[0] == (503, "stalled\n")


def statuses_of_questions(url):
    options = {"json": {"text": "a"}, "trust_env": False, "timeout": 120}
    return {httpx.post(url + path, **options).status_code for path in ("/predict", "/explain")}


@pytest.mark.parametrize("group", [None, "team"])
def test_an_outage_at_the_start_gives_no_answer_from_a_blank_model(tmp_path, group):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        topic = f"kafka://127.0.0.1:{deaf.getsockname()[1]}/events"
        job = Job([topic], f"{topic}-out", state=tmp_path, group=group)
        with (
            Running(job, settings(kafka__timeout_seconds=1)) as running,
            serve(running.worker, "127.0.0.1:0") as url,
        ):
            running.until(lambda: "does not answer" in running.status.unready)
            assert statuses_of_questions(url) == {503}


def test_a_model_that_is_up_to_date_answers_through_an_outage(tmp_path):
    with live(tmp_path) as started:
        started.worker.status.outage = "no broker answers"
        assert statuses_of_questions(started.url.rstrip("/")) == {200}


def test_answers_follow_settings_that_a_group_hands_the_worker_later(worker):
    rule = {"name": "boss", "when": 'sender = "boss"', "label": "urgent"}
    with serve(worker, "127.0.0.1:0") as url:
        worker.runtime.settings = changed(worker.settings, {"rules": [rule]})
        worker.runtime.engine, worker.status.phase = Engine(worker.settings, MemoryStore()), Phase.RUNNING
        event = {"text": "a", "sender": "boss"}
        answer = httpx.post(f"{url}/predict", json=event, trust_env=False, timeout=120).json()
    assert (answer["label"], answer["rule"]) == ("urgent", "boss")


def stalled_upload(url, size):
    connection = socket.create_connection(("127.0.0.1", httpx.URL(url).port), timeout=30)
    head = b"POST /events HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (size + 1)
    connection.sendall(head + b" " * size)
    return connection


def test_a_stalled_upload_is_refused_and_hung_up_on(worker, monkeypatch):
    monkeypatch.setattr(submissions, "UPLOAD_SECONDS", 0.1)
    with serve(worker, "127.0.0.1:0") as url, stalled_upload(url, 10) as connection:
        reply = b"".join(iter(lambda: connection.recv(4096), b""))
    assert reply.startswith(b"HTTP/1.1 408") and b'"reason":"timeout"' in reply


def test_stalled_uploads_share_a_limit_that_leaves_small_requests_alone(worker, monkeypatch):
    monkeypatch.setattr(submissions, "MAX_HELD_BYTES", 300_000)
    with serve(worker, "127.0.0.1:0") as url, httpx.Client(base_url=url, trust_env=False) as client:

        def status(size):
            return client.post("/events", content=b" " * size).status_code

        with stalled_upload(url, 60_000), stalled_upload(url, 60_000):
            eventually(lambda: status(200_000) == 503)
            assert status(60_000) == 400  # It was read, and is empty.
        eventually(lambda: status(299_000) == 400)


def test_a_port_in_use_is_named_and_is_free_again_afterwards(worker):
    with serve(worker, "127.0.0.1:0") as url:
        address = url.removeprefix("http://")
        with pytest.raises(SettingsError, match=f"{address}: Address already in use"), serve(worker, address):
            pass
    socket.create_server(("127.0.0.1", httpx.URL(url).port)).close()


@pytest.mark.parametrize("address", ["9640", ":9640", "localhost", "localhost:http", "localhost:70000"])
def test_an_address_needs_a_host_and_a_port(worker, address):
    with pytest.raises(SettingsError, match="HOST:PORT"), serve(worker, address):
        pass
