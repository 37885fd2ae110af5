import pytest

from stream_cls.web.history import latency_quantile
from stream_cls.worker.status import Status
from tests.programs import eventually
from tests.web.live import LESSONS, live


def test_history_marks_a_drift_and_is_given_from_a_moment_on(tmp_path):
    def history(since=0):
        return worker.client.get("/page/activity", params={"since": since}).json()["history"]

    lessons = [{"text": each["text"], "label": each["label"]} for each in LESSONS]
    swapped = [each | {"label": "ham" if each["label"] == "spam" else "spam"} for each in lessons]
    with live(tmp_path, {"drift.threshold": 1}) as worker:
        eventually(history)
        worker.append(lessons * 20 + swapped * 5)
        drifted = eventually(lambda: [sample for sample in history() if sample.get("drifts")])[0]
        assert "drift" in worker.client.get("/page/activity").json()["last_drift"]["message"]
        assert drifted not in history(drifted["time"])
        assert sum(sample.get("new_classes", 0) for sample in history()) == 2


def test_latency_quantiles_interpolate_within_a_bucket():
    status = Status()
    assert latency_quantile(status.latency_counts, 0.5) is None
    status.published(90, 0.0007)
    status.published(10, 0.02)
    assert latency_quantile(status.latency_counts, 0.45) == pytest.approx(0.00075)
    assert latency_quantile(status.latency_counts, 0.99) == pytest.approx(0.0235)
    status.published(1000, 99)
    assert latency_quantile(status.latency_counts, 0.99) == 30
