import json
import shutil
import uuid

import pytest

from stream_cls.web import labelling, reviews
from tests.engine.feedback import mail, with_ids
from tests.engine.streams import unlabelled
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


def label(site, review, labels, before=None, who="ana", request=None):
    seen = {"id": review["id"], "revision": review["revision"], "holder": who, "labeller": who}
    body = seen | {"labels": labels, "before": before, "request": request or uuid.uuid4().hex}
    return eventually(
        lambda: (reply := site.client.post("/reviews/label", json=body)).status_code != 202 and reply
    )


def ids(items):
    return [each["id"] for each in items]


def put_ahead(monkeypatch, event):
    """Have an event reach the input just before each label, as with a worker that lags."""
    lines = labelling.Submission.lines
    monkeypatch.setattr(
        labelling.Submission, "lines", lambda self: [json.dumps(event).encode(), *lines(self)]
    )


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
    for _ in range(2):
        reply = label(site, review, ["spam"], request="one")
        assert reply.json() == {"status": "learned", "waiting": 29, "detail": ""}
    assert site.worker.runtime.learner.version == version + 1 and len(site.predictions()) == 50
    [sent] = map(json.loads, site.input.read_text().splitlines()[50:])
    assert sent["labeller"] == "ana" and "text" not in sent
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
    review = claim(site, "ana")[0]
    put_ahead(monkeypatch, event)
    version = site.worker.runtime.learner.version
    assert label(site, review, ["spam"]).json()["reason"] == reason
    eventually(lambda: site.worker.status.events == 52)
    assert site.worker.runtime.learner.version == version + (reason == "labelled")
    assert (waiting(site)["reviews"][0]["text"] == event.get("text")) == (reason == "edited")


def test_a_document_that_the_join_lacks_is_learned_from_the_queue(tmp_path):
    with live(tmp_path, SETTINGS | {"join.max_mib": 0.002}) as site:
        site.append([*LESSONS, {"text": "no id here"}, {"text": "nor here"}, *documents(60)])
        nameless, _, forgotten = waiting(site, limit=3)["reviews"]
        for review in (nameless, forgotten):
            assert label(site, review, ["ham"]).json()["status"] == "learned"
            assert label(site, review, None, ["ham"]).json()["waiting"] == 62
        site.append([{"text": "nor here", "label": "ham"}, {"id": "d1", "label": "ham"}])
        assert waiting(site)["waiting"] == 60
        assert (site.worker.status.learned, len(site.predictions())) == (23, 83)
        assert label(site, forgotten, ["ham"]).status_code == 200
        site.append(documents(200, 100))
        assert label(site, forgotten, None, ["ham"]).json()["reason"] == "gone"


def test_a_label_that_would_not_be_learned_says_so(tmp_path):
    with live(tmp_path, SETTINGS | {"model.max_classes": 3}) as site:
        site.append([*({**each, "id": None} for each in LESSONS * 20), *documents(3)])
        first, second, _ = waiting(site)["reviews"]
        for labels in ([], ["a", "b"], ["NULL"], [" "], ["x" * 300]):
            assert label(site, first, labels).json()["reason"] == "invalid_label"
        assert label(site, first, ["ham"], who="teacher").json()["field"] == "labeller"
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


@pytest.mark.parametrize("labels", [["spam"], None])
@pytest.mark.parametrize(
    ("event", "reason"),
    [
        ({"id": "d0", "text": "something quite unrelated"}, "edited"),
        ({"id": "d0", "label": "eggs"}, "labelled"),
    ],
)
def test_a_correction_or_an_undo_that_is_overtaken_changes_nothing(site, monkeypatch, event, reason, labels):
    review = claim(site, "ana")[0]
    label(site, review, ["ham"])
    put_ahead(monkeypatch, event)
    version = site.worker.runtime.learner.version
    assert label(site, review, labels, ["ham"]).json()["reason"] == reason
    assert site.worker.runtime.learner.version == version + (reason == "labelled")


def test_an_undo_holds_while_a_restarted_worker_reads_its_file_again(tmp_path):
    with live(tmp_path, SETTINGS, state=tmp_path / "state") as site:
        site.append([*LESSONS, *documents(2)])
    shutil.copytree(tmp_path / "state", tmp_path / "earlier")
    with live(tmp_path, SETTINGS, state=tmp_path / "state") as site:
        site.append(documents(3000, 2))
        first, later = waiting(site, limit=1)["reviews"][0], waiting(site, after=2990)["reviews"][0]
        label(site, first, ["ham"])
    with live(tmp_path, SETTINGS, state=tmp_path / "earlier") as site:
        assert label(site, first, None, ["ham"]).json()["status"] == "learned"
        assert label(site, later, ["ham"]).json() == {"status": "learned", "waiting": 2999, "detail": ""}


def test_a_label_that_screening_holds_back_is_not_called_learned(tmp_path):
    with live(tmp_path, SETTINGS) as site:
        history = mail(1500, shares=(1, 1))
        site.append([*history[:1400], *with_ids(unlabelled(history[1400:]))])
        sure = [each for each in waiting(site, limit=100)["reviews"] if each["served"] == ["ham"]]
        replies = [label(site, each, ["spam"]).json() for each in sure[:20]]
        held = [each for each in replies if each["status"] == "kept"]
        assert len(held) == site.worker.runtime.learner.notices.counts["disputed"] > 5
        assert "holds this one back" in held[0]["detail"]


def test_html_is_shown_as_the_model_reads_it_and_a_field_is_part_of_what_was_seen(tmp_path):
    with live(tmp_path, SETTINGS | {"features.fields": ["plan"]}) as site:
        document = {
            "id": "a",
            "text": "<html><style>p {}</style><p>a&nbsp;<b>prize</b></p></html>",
            "plan": "free",
        }
        site.append([*LESSONS, document])
        [review] = waiting(site)["reviews"]
        assert review["text"] == document["text"] and review["visible"]["text"].split() == ["a", "prize"]
        explained = site.client.post(
            "/reviews/explain", json={k: review[k] for k in ("id", "revision")}
        ).json()
        [place] = next(c for c in explained["classes"][0]["contributions"] if c["form"] == "prize")["places"]
        assert review["visible"]["text"][place["start"] : place["end"]] == "prize"
        site.append([document | {"plan": "gold"}])
        assert label(site, review, ["ham"]).json()["reason"] == "edited"
        assert label(site, waiting(site)["reviews"][0], ["ham"]).json()["status"] == "learned"


def test_reading_the_lists_leaves_the_batches_whole_and_labelling_shortens_them(tmp_path):
    with live(tmp_path, SETTINGS) as site:
        sizes = []
        site.worker.observers.append(lambda events, _: sizes.append(len(events.kinds)))
        assert site.client.get("/reviews").is_success and site.client.get("/reviews/mistakes").is_success
        site.append(documents(40))
        claim(site, "ana")
        site.append(documents(80, 40))
    assert sizes == [40, 32, 8]
