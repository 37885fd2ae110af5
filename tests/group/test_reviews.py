import contextlib
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from stream_cls.web import serve
from tests.examples_log.desk import Desk
from tests.group.team import Team
from tests.group.test_remaking import operate, traces
from tests.worker.events import document, labelled

pytestmark = pytest.mark.kafka


@contextlib.contextmanager
def client_of(running):
    with (
        serve(running.worker, "127.0.0.1:0") as url,
        httpx.Client(base_url=url, timeout=60, trust_env=False) as client,
    ):
        yield client


def post(team, client, route, **body):
    """Ask again for as long as the reply says to."""
    replies = []
    team.until(
        lambda: replies.append(client.post(route, json=body)) or replies[-1].status_code not in (202, 503)
    )
    return replies[-1].json()


def texts(client):
    return {each["id"]: each["text"] for each in client.get("/reviews?limit=100").json()["reviews"]}


def test_every_worker_has_the_whole_queue_with_its_claims_edits_and_erasures(broker, tmp_path):
    seed, documents = Desk(tmp_path / "seed", review__share=1), [document(i)[0] for i in range(100, 140)]
    seed.run([*labelled(0, 40), documents[0]])
    edit = documents[1] | {"text": f"{documents[1]['text']} again"}
    expected = {each["id"]: each["text"] for each in (*documents, edit)}
    with Team(broker, tmp_path, partitions=2, review__share=1) as team, contextlib.ExitStack() as stack:
        team.start("a", "b", group__initial_state=str(seed.state))
        a, b = (stack.enter_context(client_of(each)) for each in team.members.values())
        team.publish([*documents[1:], {"id": "quillon", "text": "zarbeck"}])
        team.until(lambda: len(texts(a)) == 41)
        team.publish([edit])
        operate(team, "a", "erase", "quillon")
        team.until(lambda: texts(a) == texts(b) == expected)
        team.until(lambda: traces(team) == [])

        with ThreadPoolExecutor() as pool:
            claims = pool.map(
                lambda c, who: post(team, c, "/reviews/claim", holder=who, limit=5), (a, b), "ab"
            )
            ana, ben = (each["reviews"] for each in claims)
        assert len({each["id"] for each in ana + ben}) == 10
        seen = {key: ana[0][key] for key in ("id", "revision")} | {"labels": ["repair"], "request": "1"}
        assert post(team, b, "/reviews/label", holder="b", labeller="ben", **seen)["reason"] == "claimed"
        assert post(team, b, "/reviews/label", holder="a", labeller="ana", **seen)["status"] == "learned"
        team.until(lambda: texts(a).keys() == expected.keys() - {seen["id"]})
        operate(team, "a", "undo", "--labeller", "ana")
        team.until(lambda: texts(a) == texts(b) == expected)
        assert len(team.predictions(41)) == 41
