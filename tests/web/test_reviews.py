import json

import pytest

from stream_cls.web import labelling, reviews
from tests.programs import eventually
from tests.web.live import LESSONS, live

SETTINGS = {"review.share": 1}


def documents(count, start=0):
    return [
        {"id": f"d{n}", "text": f"{('free prize', 'lunch')[n % 2]} number {n}"} for n in range(start, count)
    ]


def waiting(site, **query):
    return site.client.get("/reviews", params=query).json()


def claim(site, holder, limit=5, **more):
    return site.client.post("/reviews/claim", json={"holder": holder, "limit": limit, **more}).json()[
        "reviews"
    ]


def label(site, review, labels, before=None, who="ana"):
    seen = {"id": review["id"], "revision": review["revision"], "holder": who, "labeller": who}
    return site.client.post("/reviews/label", json=seen | {"labels": labels, "before": before})


def ids(items):
    return [each["id"] for each in items]


@pytest.fixture
def site(tmp_path):
    with live(tmp_path, SETTINGS, state=tmp_path / "state") as site:
        site.append([*LESSONS, *documents(30)])
        yield site


def test_the_queue_is_read_in_pages_and_by_class_and_outlives_a_restart(tmp_path):
    with live(tmp_path, SETTINGS, state=tmp_path / "state") as site:
        site.append([*LESSONS, *documents(134), {"id": "d0", "label": "ham", "labeller": "crm"}])
    with live(tmp_path, SETTINGS, state=tmp_path / "state") as site:
        first = waiting(site, limit=100)
        second = waiting(site, limit=100, after=first["next"])
        assert ids(first["reviews"] + second["reviews"]) == ids(documents(134, 1))
        assert (first["waiting"], second["next"]) == (133, None)
        spam = waiting(site, **{"class": "SPAM"})
        assert spam["matching"] == 66 and {each["served"][0] for each in spam["reviews"]} == {"spam"}
        mistake = site.client.get("/reviews/mistakes").json()["mistakes"][0]
        assert [mistake[key] for key in ("id", "served", "labels", "labeller")] == [
            "d0",
            ["spam"],
            ["ham"],
            "crm",
        ]


def test_a_label_is_learned_once_is_not_predicted_and_can_be_taken_back(site):
    review, version = claim(site, "ana")[0], site.worker.runtime.learner.version
    assert label(site, review, ["spam"]).json() == {"status": "learned", "waiting": 29, "detail": ""}
    assert label(site, review, ["Spam"]).json()["status"] == "learned"
    assert site.worker.runtime.learner.version == version + 1 and len(site.predictions()) == 50
    assert json.loads(site.input.read_text().splitlines()[-1])["labeller"] == "ana"
    assert label(site, review, None, ["spam"]).json()["waiting"] == 30
    assert claim(site, "ana")[0]["id"] == review["id"]
    assert label(site, review, ["ham"]).json()["status"] == "learned"
    [mistake, *_] = site.client.get("/reviews/mistakes").json()["mistakes"]
    assert label(site, mistake, ["spam"], ["ham"]).json()["status"] == "learned"
    assert review["id"] not in ids(site.client.get("/reviews/mistakes").json()["mistakes"])


def test_two_holders_get_different_documents_until_a_claim_runs_out(site, monkeypatch):
    ana, ben = claim(site, "ana"), claim(site, "ben")
    assert len({*ids(ana), *ids(ben)}) == 10 and claim(site, "ana") == ana
    assert label(site, ana[0], ["ham"], who="ben").json()["reason"] == "claimed"
    assert ids(claim(site, "ana", skip=ids(ana[:1]))[:4]) == ids(ana[1:])
    assert label(site, ana[0], ["ham"], who="ben").status_code == 200
    assert label(site, ana[0], ["spam"]).json() == {
        "reason": "labelled",
        "detail": "ben has labelled this document ham.",
    }
    later = reviews.now_ms() + reviews.CLAIM_MILLISECONDS + 1
    monkeypatch.setattr(reviews, "now_ms", lambda: later)
    assert ids(claim(site, "cy", 3)) == ids(ana[1:4])
    assert not {*ids(claim(site, "ana"))} & {*ids(ana[1:4])}


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        ({"id": "d0", "text": "no free prize number 0"}, "edited"),
        ({"id": "d0", "label": "ham"}, "labelled"),
        ({"id": "d0", "erase": True}, "gone"),
    ],
)
def test_a_label_that_is_overtaken_in_the_input_is_not_learned(site, monkeypatch, event, reason):
    review, append = claim(site, "ana")[0], labelling.Submission.lines
    monkeypatch.setattr(
        labelling.Submission, "lines", lambda self: [json.dumps(event).encode(), *append(self)]
    )
    learned = site.worker.status.learned
    assert label(site, review, ["spam"]).json()["reason"] == reason
    eventually(lambda: site.worker.status.events == 52)
    assert site.worker.status.learned - learned == (reason == "labelled")
    assert (waiting(site)["reviews"][0]["text"] == event.get("text")) == (reason == "edited")


def test_a_document_that_the_join_lacks_is_learned_from_the_queue(tmp_path):
    with live(tmp_path, SETTINGS | {"join.max_mib": 0.002}) as site:
        site.append([*LESSONS, {"text": "no id here"}, {"text": "nor here"}, *documents(60)])
        nameless, _, forgotten = waiting(site, limit=3)["reviews"]
        for review in (nameless, forgotten):
            assert label(site, review, ["ham"]).json()["status"] == "learned"
            assert label(site, review, None, ["ham"]).json()["waiting"] == 62
        site.append([{"text": "nor here", "label": "ham"}])
        assert waiting(site)["waiting"] == 61
        assert (site.worker.status.learned, len(site.predictions())) == (23, 83)
        assert site.client.get("/model").json()["quality"]["window_labels"] > 0


def test_a_label_that_would_not_be_learned_says_so(tmp_path):
    with live(tmp_path, SETTINGS | {"model.max_classes": 3}) as site:
        site.append([*({**each, "id": None} for each in LESSONS * 20), *documents(3)])
        first, second, _ = waiting(site)["reviews"]
        for labels in ([], ["a", "b"], ["NULL"], [" "], ["x" * 300]):
            assert label(site, first, labels).json()["reason"] == "invalid_label"
        reply = label(site, first, ["eggs"]).json()
        assert reply["status"] == "kept" and "'eggs' is new" in reply["detail"]
        site.append([{"text": f"fried {n}", "label": "eggs"} for n in range(2)])
        assert label(site, second, ["toast"]).json()["reason"] == "too_many_classes"


def test_multi_label_mode_takes_any_set(tmp_path):
    with live(tmp_path, SETTINGS | {"model.multi_label": True}) as site:
        site.append([*LESSONS, *documents(2)])
        first, second = waiting(site)["reviews"]
        assert label(site, first, []).json()["status"] == "learned"
        assert label(site, second, ["ham", "spam"]).json()["waiting"] == 0
        assert site.worker.runtime.learner.classes.names == ["spam", "ham"]
        explained = site.client.post("/reviews/explain", json={k: second[k] for k in ("id", "revision")})
        assert explained.json()["classes"][0]["label"] == "ham"
