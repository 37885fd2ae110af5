import msgspec
import pytest

from stream_cls.web.curves import SPANS, Curves, Sample
from stream_cls.web.history import latency_quantile
from stream_cls.worker.status import Status
from tests.programs import eventually
from tests.web.live import LESSONS, live


def second(end, rate=0, **more):
    return Sample(end - 1, end, 1, rate, 0, **more)


def test_a_longer_span_averages_rates_over_the_time_at_work_and_keeps_peaks_marks_and_gaps():
    curves = Curves()
    curves.add(second(1201, 10, accuracy={"served": 0.5}, latency_p99=0.2, drifts=1))
    curves.add(Sample(1201, 1204, 3, 30, 0, latency_p99=0.1))
    [first] = curves.since("1h", 0, 1204)
    curves.add(second(1209, 0, accuracy={"served": 0.7}, after_gap=True, drifts=1))
    curves.add(second(1210, 5))
    grown, later = curves.since("1h", first.time, 1210)
    assert grown == Sample(1200, 1209, 5, 20, 0, True, {"served": 0.7}, latency_p99=0.2, drifts=2)
    assert later == second(1210, 5)
    assert len(curves.since("10m", 0, 1210)) == 4


def test_days_of_a_worker_that_keeps_failing_stay_bounded_and_cover_the_last_one(tmp_path):
    curves, end = Curves(tmp_path / "curves"), 1_800_000_000
    figures = {
        "accuracy": dict.fromkeys(["served", "blend", "logistic", "naive_bayes"], 0.1234),
        "lag": 12345,
    }
    for at in (*range(end - 2 * 86_400, end - 4000, 40), *range(end - 4000, end + 1)):
        curves.add(second(at, 1000 / 3, after_gap=True, **figures))
    curves.save()
    for span, (seconds, period) in SPANS.items():
        samples = Curves(tmp_path / "curves").since(span, 0, end)
        assert samples == curves.since(span, 0, end)
        assert end - seconds < samples[0].time <= end - seconds + period
        assert len(samples) <= 721 and len(msgspec.json.encode(samples)) < 200_000
        assert len(curves.since(span, end - 1, end)) == 1
    assert (tmp_path / "curves").stat().st_size < 500_000


def test_a_clock_that_is_set_back_does_not_stop_the_curves():
    curves = Curves()
    for at in (1000, 5000, 1001):
        curves.add(second(at))
    assert [each.time for each in curves.since("10m", 5000, 1001)] == [1000, 1001]


def test_a_file_that_cannot_be_read_or_written_costs_only_the_curves(tmp_path, caplog):
    (tmp_path / "curves").write_text('{"10m": [')
    assert Curves(tmp_path / "curves").since("24h", 0, 1000) == []
    curves = Curves(tmp_path / "gone/curves")
    curves.add(second(1000))
    curves.save()
    assert "start afresh" in caplog.text and "cannot keep" in caplog.text


def test_an_outage_has_no_samples_and_the_first_after_it_says_so(tmp_path):
    with live(tmp_path) as worker:
        eventually(lambda: worker.activity()["latest"])
        worker.worker.status.outage = "no broker answers"
        began = eventually(lambda: (now := worker.activity())["latest"] is None and now["time"])
        worker.append(LESSONS)
        ended, worker.worker.status.outage = worker.activity()["time"], None
        first = eventually(lambda: worker.activity(since=began)["history"])[0]
    assert first["after_gap"] and first["start"] >= ended - 0.001 and first["events_per_second"] == 0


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
