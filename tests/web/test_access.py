import asyncio
import contextlib

import httpx
import pytest

from stream_cls.errors import SettingsError
from stream_cls.settings import Settings, changed
from stream_cls.web.access import Gate
from stream_cls.web.app import application
from stream_cls.worker import Job, Worker
from stream_cls.worker.status import Phase

OPEN = ("/healthz", "/metrics", "/", "/static/main.js")
GUARDED = (
    *(("POST", path) for path in ("/predict", "/explain", "/events")),
    *(("GET", path) for path in ("/model", "/page/activity", "/openapi.json")),
)
TOKEN = "a-token-for-tests"


@pytest.fixture
def statuses(tmp_path):
    """Ask the app in process, as if it were bound to some address. Give the guarded routes' statuses."""

    def ask(headers=None, *, bound_to="127.0.0.1", token=None):
        (tmp_path / "in.jsonl").touch()
        (tmp_path / "token").write_text(f"{token}\n")
        settings = changed(Settings(), {"http.token_from": "" if token is None else f"file:{tmp_path}/token"})
        worker = Worker(Job([str(tmp_path / "in.jsonl")], follow=True), settings)
        worker.status.phase = Phase.RUNNING
        with contextlib.closing(worker), application(worker, Gate(settings.http, bound_to, bound_to)) as app:
            return asyncio.run(visit(app, headers))

    return ask


async def visit(app, headers):
    options = {"transport": httpx.ASGITransport(app), "base_url": "http://127.0.0.1:9640", "headers": headers}
    async with httpx.AsyncClient(**options) as client:
        always = {(await client.get(path)).status_code for path in OPEN}
        guarded = {(await client.request(*route, json={"text": "a"})).status_code for route in GUARDED}
    assert always == {200}
    return guarded


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Host": "localhost:8000"},
        {"Host": "[::1]:9640"},
        {"Origin": "http://127.0.0.1:9640"},
        {"Origin": "https://proxy.example", "Sec-Fetch-Site": "same-origin"},
    ],
)
def test_loopback_needs_no_token(statuses, headers):
    assert statuses(headers) == {200, 202}


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://other.example"},
        {"Origin": "http://127.0.0.1:8000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
)
@pytest.mark.parametrize("token", [None, TOKEN])
def test_another_origin_is_refused_even_with_the_token(statuses, headers, token):
    assert statuses(headers | {"Authorization": f"Bearer {TOKEN}"}, token=token) == {403}


@pytest.mark.parametrize("host", ["other.example:9640", "127.0.0.1.other.example", "localhost.example", ""])
def test_an_unexpected_host_is_refused_unless_there_is_a_token(statuses, host):
    assert statuses({"Host": host}) == {403}
    assert statuses({"Host": host, "Authorization": f"bearer {TOKEN}"}, token=TOKEN) == {200, 202}


def test_on_another_address_the_api_is_off_without_a_token(statuses):
    assert statuses(bound_to="0.0.0.0") == {403}
    assert statuses({"Authorization": f"Bearer {TOKEN}"}, bound_to="0.0.0.0", token=TOKEN) == {200, 202}


@pytest.mark.parametrize(
    "given", [b"", b"Bearer", b"Bearer wrong", b"Bearer \xe9", f"Basic {TOKEN}".encode()]
)
def test_a_token_once_set_is_needed_on_loopback_too(statuses, given):
    assert statuses({b"Authorization": given}, token=TOKEN) == {401}


@pytest.mark.parametrize("token", ["", "two words", "é"])
def test_an_unusable_token_stops_the_start(statuses, token):
    with pytest.raises(SettingsError, match=r"http\.token_from"):
        statuses(token=token)
