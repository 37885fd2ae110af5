import json
import threading

import numpy as np
import pytest

from stream_cls.web.submissions import MAX_BODY_BYTES, MAX_EVENTS
from tests.programs import eventually
from tests.web.live import LESSONS, live


@pytest.fixture(scope="module")
def taught(tmp_path_factory):
    with live(tmp_path_factory.mktemp("taught")) as worker:
        worker.append(LESSONS)
        yield worker


def test_predict_answers_as_the_stream_does(taught):
    events = [{"id": 7, "text": "a free lunch"}, {"title": "PRIZE"}, {"text": ""}]
    answers = taught.client.post("/predict", json=events).json()
    taught.append(events)
    assert answers == taught.predictions()[-3:]
    assert taught.client.post("/predict", json=events[0]).json() == answers[0]
    assert taught.client.post("/predict", json=[]).json() == []


def test_asking_changes_nothing(tmp_path):
    def state():
        with worker.worker._lock:
            return json.dumps(worker.worker.runtime.engine.snapshot(), default=np.ndarray.tolist)

    with live(tmp_path, {"review.share": 0.5, "model.memory_mib": 1}) as worker:
        worker.append(LESSONS)
        before = state()
        for path in ("/predict", "/explain"):
            assert worker.client.post(path, json={"id": "n", "text": "new words", "label": "new"}).is_success
        assert worker.client.get("/model").is_success
        assert state() == before


def test_predict_waits_for_a_batch_to_be_finished(taught):
    replies = []
    asking = threading.Thread(
        target=lambda: replies.append(taught.client.post("/predict", json={"text": "a"}))
    )
    with taught.worker._lock:
        asking.start()
        asking.join(0.3)
        assert not replies
    asking.join()
    assert replies[0].status_code == 200


def test_contributions_and_bias_add_up_to_the_score_and_point_into_the_text(taught):
    text = "🎉 Frée PRIZE at lunch"
    explanation = taught.client.post("/explain", json={"text": text}).json()
    prediction = taught.client.post("/predict", json={"text": text}).json()
    classes = explanation["classes"]
    for each in classes:
        total = each["bias"] + sum(contribution["value"] for contribution in each["contributions"])
        assert total == pytest.approx(each["score"], abs=1e-4)
    odds = np.exp([each["score"] for each in classes])
    from_scores = dict(zip((each["label"] for each in classes), odds / odds.sum(), strict=True))
    assert from_scores == pytest.approx(prediction["probabilities"], abs=1e-3)

    spam = next(each for each in classes if each["label"] == "spam")
    pushes = {text[p["start"] : p["end"]]: c["value"] for c in spam["contributions"] for p in c["places"]}
    assert pushes["Frée"] > 0 > pushes["lunch"]
    assert len(taught.client.post("/explain?top=1", json=[{"text": text}]).json()[0]["classes"]) == 1


@pytest.mark.parametrize(
    ("path", "body", "status", "named", "index"),
    [
        ("/predict", b"", 400, "empty", None),
        ("/predict", b'{"text": ', 400, "truncated", None),
        ("/predict", b'[{"text": "a"}', 400, "truncated", None),
        ("/events", b'{"text": "a"}\n{"text": "b"}', 400, "trailing", None),
        ("/events", b'{"text": "\xff"}', 400, "UTF-8", None),
        ("/predict", b'{"id": "a", "label": "b"}', 422, "'text'", None),
        ("/explain", b'[{"text": "a"}, {"id": "a", "retract": true}]', 422, "'text'", 1),
        ("/explain?top=0", b'{"text": "a"}', 422, "top", None),
        ("/events", b'[{"text": "a"}, {"text": "b", "weight": -1}]', 422, "weight", 1),
        ("/events", b'[{"text": ["a"]}]', 422, "text", 0),
        ("/events", b'{"label": "a"}', 422, "'id'", None),
        ("/events", b"[null]", 422, "object", 0),
        ("/events", b"[" * 100_000, 413, "nested", None),
        ("/events", json.dumps({"text": "a" * 2**20}), 413, "1 MiB", None),
        ("/events", json.dumps([{"text": "a"}] * (MAX_EVENTS + 1)), 413, "1,000", None),
        ("/events", b" " * (MAX_BODY_BYTES + 1), 413, "4 MiB", None),
        ("/model", b"{}", 405, "Method", None),
        ("/nothing", b"{}", 404, "Not Found", None),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_request_is_refused_whole_and_by_name(taught, path, body, status, named, index):
    size = taught.input.stat().st_size
    reply = taught.client.post(path, content=body)
    assert (reply.status_code, reply.json().get("index")) == (status, index)
    assert named in reply.json()["detail"]
    assert taught.input.stat().st_size == size


@pytest.mark.parametrize(
    ("path", "event", "field"),
    [
        ("/events", {"id": [], "text": "a"}, "id"),
        ("/events", {"id": "a" * 2000, "text": "a"}, "id"),
        ("/events", {"label": "a"}, "id"),
        ("/events", {"retract": True}, "id"),
        ("/events", {"title": {}}, "title"),
        ("/events", {"text": []}, "text"),
        ("/events", {"id": "a"}, "text"),
        ("/events", {"text": "a", "label": ["a", "b"]}, "label"),
        ("/events", {"text": "a", "label": "a" * 300}, "label"),
        ("/events", {"text": "a", "weight": 0}, "weight"),
        ("/events", {"id": "a", "retract": "perhaps"}, "retract"),
        ("/events", {"id": "a", "text": "a", "retract": True}, "retract"),
        ("/events", 3, None),
        ("/predict", {"id": "a", "label": "a"}, "text"),
        ("/explain?top=0", {"text": "a"}, "top"),
    ],
)
def test_a_refusal_gives_the_field_at_fault(taught, path, event, field):
    reply = taught.client.post(path, json=event)
    assert (reply.is_client_error, reply.json().get("field")) == (True, field)


def test_a_refusal_names_a_field_as_the_input_does(tmp_path):
    settings = {"input.text_field": "mail.body", "model.multi_label": True, "model.allowed_labels": ["a"]}
    events = [{"mail": {"body": []}}, *({"id": 1, "labels": each} for each in (["b"], [[]], ["a"] * 300))]
    with live(tmp_path, settings) as worker:
        fields = [worker.client.post("/events", json=event).json()["field"] for event in events]
    assert fields == ["mail.body", "labels", "labels", "labels"]


def test_posted_events_are_in_the_file_and_reach_the_model_through_it(tmp_path):
    events = [{"id": "a", "text": "two\nlines", "other": 1}, {"id": "a", "label": "x"}]
    with live(tmp_path) as worker:
        with worker.worker._lock:
            reply = worker.client.post("/events", content="\ufeff" + json.dumps(events, indent=2))
            assert (reply.status_code, reply.json()) == (202, {"accepted": 2})
            assert list(map(json.loads, worker.input.read_text().splitlines())) == events
            assert worker.worker.runtime.learner.version == 0
        eventually(lambda: worker.client.get("/model").json()["model_version"] == 1)


def test_events_are_never_glued_to_an_unfinished_line(tmp_path):
    with live(tmp_path) as worker, worker.input.open("ab", buffering=0) as file:
        file.write(b'{"id": "a", "text": "half')
        assert worker.client.post("/events", json={"id": "b", "text": "b"}).status_code == 409
        file.write(b' and half"}')
        assert worker.client.post("/events", json={"id": "c", "text": "c"}).status_code == 202
        worker.wait_for(2)
        assert [each["id"] for each in worker.predictions()] == ["a", "c"]


def test_a_followed_table_cannot_be_appended_to(tmp_path):
    (tmp_path / "in.csv").write_text("text\n")
    with live(tmp_path, inputs=[str(tmp_path / "in.csv")]) as worker:
        reply = worker.client.post("/events", json={"text": "a"})
    assert (reply.status_code, reply.json()["reason"]) == (409, "not_appendable")
    assert (tmp_path / "in.csv").read_text() == "text\n"


@pytest.mark.kafka
def test_posted_events_land_in_the_partition_of_their_id(tmp_path, broker):
    topic = broker.topic(partitions=4)
    ids = [f"id-{n}" for n in range(12)]
    broker.publish(topic, [{"id": id_, "text": "hello"} for id_ in ids])
    with live(tmp_path, inputs=[broker.url(topic)], state=tmp_path / "state") as worker:
        assert (
            worker.client.post("/events", json=[{"id": id_, "label": "x"} for id_ in ids]).status_code == 202
        )
        records = broker.records(topic)
        eventually(lambda: worker.metrics()["learned_total",] == 12)
        eventually(lambda: worker.metrics().get(("consumer_lag_records", "0", topic)) == 0)
    assert len(records) == 24
    assert sorted(key.decode() for key, _ in {(each.key, each.partition) for each in records}) == sorted(ids)


def test_the_model_is_described_as_the_output_shows_it(tmp_path):
    events = [*LESSONS, {"text": "win a free prize now", "label": "ham"}]
    with live(tmp_path, {"kafka.username": "private"}) as worker:
        worker.append(events)
        reply, predictions = worker.client.get("/model"), worker.predictions()
    model, pairs = reply.json(), [(e["label"], p["label"]) for e, p in zip(events, predictions, strict=True)]
    confusion = {(each["true"], each["predicted"]): each["count"] for each in model["quality"]["confusion"]}
    assert confusion == {pair: pairs.count(pair) for pair in pairs}
    assert [(each["label"], each["labels_learned"]) for each in model["classes"]] == [
        ("spam", 10),
        ("ham", 11),
    ]
    bins = model["quality"]["calibration"]
    assert sum(each["answers"] * each["accuracy"] for each in bins) == pytest.approx(
        sum(a == b for a, b in pairs)
    )
    assert (model["model_version"], model["counts"]["documents"]) == (21, 21)
    assert model["settings"]["model"]["kind"] == "blend"
    assert "private" not in reply.text


def test_the_api_follows_the_settings_for_fields_and_several_labels(tmp_path):
    with live(tmp_path, {"input.text_field": "mail.body", "model.multi_label": True}) as worker:
        worker.append([{"mail": {"body": "corn and wheat"}, "labels": ["corn", "wheat"]}] * 20)
        answer = worker.client.post("/predict", json={"mail": {"body": "wheat and corn"}}).json()
        event = worker.client.get("/openapi.json").json()["components"]["schemas"]["Event"]
        confusion = worker.client.get("/model").json()["quality"]["confusion"]
    assert sorted(answer["labels"]) == ["corn", "wheat"]
    assert "body" in event["properties"]["mail"]["properties"]
    assert sum(each["count"] for each in confusion if each["true"] == "corn") == 20
