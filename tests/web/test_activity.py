import pytest

from stream_cls.web.recent import KEPT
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
