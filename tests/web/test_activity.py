import pytest

from stream_cls.web.history import latency_quantile
from stream_cls.web.recent import KEPT
from stream_cls.worker.status import Status
from tests.programs import eventually
from tests.web.live import LESSONS, live


def listed(worker, name):
    return {item["id"]: item for item in worker.client.get("/page/activity").json()[name]}


def test_a_late_label_that_differs_is_a_mistake_until_it_is_corrected(tmp_path):
    with live(tmp_path) as worker:
        worker.append([*LESSONS, {"id": "a", "title": "Win", "text": "a free prize " + "é" * 2000}])
        served = worker.predictions()[-1]
        worker.append([{"id": "a", "label": "ham"}])
        mistake = listed(worker, "mistakes")["a"]
        assert (mistake["title"], mistake["served"], mistake["labels"]) == ("Win", ["spam"], ["ham"])
        assert mistake["confidence"] == pytest.approx(served["confidence"], abs=1e-4)
        assert mistake["text"] == "a free prize " + "é" * 993 + "…"
        assert "spam9" not in listed(worker, "mistakes")

        worker.append([{"id": "a", "label": "spam"}])
        assert "a" not in listed(worker, "mistakes")


def test_the_review_queue_is_bounded_and_drops_what_gets_a_label(tmp_path):
    with live(tmp_path, {"review.share": 1}) as worker:
        worker.append([*LESSONS, *({"id": str(n), "text": f"prize lunch {n}"} for n in range(100))])
        reviews = eventually(lambda: listed(worker, "reviews"))
        assert list(reviews) == [str(99 - n) for n in range(KEPT)]
        assert sorted(reviews["99"]["suggestions"]) == ["ham", "spam"]
        worker.append(
            [{"id": "99", "label": "ham"}, {"id": "new", "text": "a"}, {"id": "new", "label": "ham"}]
        )
        assert not {"99", "new"} & set(listed(worker, "reviews"))


def test_history_marks_a_drift_and_is_given_from_a_moment_on(tmp_path):
    def history(since=0):
        return worker.client.get("/page/activity", params={"since": since}).json()["history"]

    lessons = [{"text": each["text"], "label": each["label"]} for each in LESSONS]
    swapped = [each | {"label": "ham" if each["label"] == "spam" else "spam"} for each in lessons]
    with live(tmp_path, {"drift.threshold": 1}) as worker:
        eventually(history)
        worker.append(lessons * 20 + swapped * 5)
        drifted = eventually(lambda: [sample for sample in history() if sample["drifts"]])[0]
        assert "drift" in worker.client.get("/page/activity").json()["notices"][0]["message"]
        assert drifted not in history(drifted["time"])
        assert sum(sample["new_classes"] for sample in history()) == 2


def test_latency_quantiles_interpolate_within_a_bucket():
    status = Status()
    assert latency_quantile(status.latency_counts, 0.5) is None
    status.published(90, 0.0007)
    status.published(10, 0.02)
    assert latency_quantile(status.latency_counts, 0.45) == pytest.approx(0.00075)
    assert latency_quantile(status.latency_counts, 0.99) == pytest.approx(0.0235)
    status.published(1000, 99)
    assert latency_quantile(status.latency_counts, 0.99) == 30
