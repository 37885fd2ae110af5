import socket
import time

import httpx
import pytest

from stream_cls.errors import SettingsError
from stream_cls.settings import Settings
from stream_cls.web import serve
from stream_cls.web.monitoring import STALLED_SECONDS
from stream_cls.worker import Job, Worker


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
        worker.status.unready, worker.status.active_at = None, time.monotonic()
        with worker.lock:
            assert probes() == [(200, "ok\n"), (200, "ready\n")]
        worker.status.active_at -= STALLED_SECONDS + 1
        assert probes()[0] == (503, "stalled\n")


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
