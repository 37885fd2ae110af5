import json
import math
import re
import subprocess
from collections import Counter
from pathlib import Path

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from stream_cls.events import Reason
from stream_cls.teacher.counts import Failure, TeacherCounts
from tests.programs import eventually, free_address, need
from tests.web.live import LESSONS, live

AWKWARD_LABEL = 'say "hi"\\\n} 1 <b>é'


def test_counts_start_at_zero_and_figures_with_nothing_to_go_on_are_missing(tmp_path):
    with live(tmp_path) as worker:
        metrics, quality = worker.metrics(), worker.client.get("/model").json()["quality"]
    known = [("predictions_total",), ("learned_total",), ("latency_seconds_bucket", "0.0001")]
    known += [("rejected_total", reason.value) for reason in Reason]
    known += [("class_predictions_total", ""), ("window_labels",), ("window_confirmed",)]
    known += [("drifts_total", "per_class"), ("corrections_total",), ("label_delay_seconds_count",)]
    assert {name: metrics[name] for name in known} == dict.fromkeys(known, 0)
    models = ("served", "blend", "logistic", "naive_bayes")
    figures = {"macro_f1", "micro_f1", "log_loss", "calibration_error", "coverage"}
    figures |= {"answered_accuracy", "audit_accuracy"}
    assert {name for name, value in metrics.items() if math.isnan(value)} == {
        *((name,) for name in (*figures, "estimated_accuracy", "labelled_ratio")),
        *(("accuracy", model) for model in models),
    }
    assert {name for name, value in quality.items() if value is None} == figures
    assert quality["accuracy"] == dict.fromkeys(models)


@pytest.mark.parametrize("changes", [{"abstain.min_confidence": 0.6}, {"model.multi_label": True}])
def test_the_figures_that_need_no_labels_agree_with_the_output(tmp_path, changes):
    rules = [{"name": "law", "when": '"lawyer"', "label": "legal"}]
    texts = ["win a free prize", "lunch", "my lawyer says win a free prize", "unheard of", "free lunch"]
    with live(tmp_path, {"rules": rules, "quality.window": 12} | changes) as worker:
        worker.append(LESSONS)
        worker.append([*({"text": text} for text in texts), {"id": "ham0", "label": "spam"}])
        assert worker.client.post("/predict", json={"text": "lunch"}).is_success
        metrics, predictions = worker.metrics(), worker.predictions()
    said = Counter(label for p in predictions for label in p.get("labels") or [p.get("label") or ""])
    assert {key[1]: value for key, value in metrics.items() if key[0] == "class_predictions_total"} == said
    assert set(said) == {"", "spam", "ham", "legal"}
    mean = sum(p["confidence"] for p in predictions[-12:]) / 12
    assert metrics["estimated_accuracy",] == pytest.approx(mean, abs=1e-3)


def test_metrics_agree_with_the_output(tmp_path):
    with live(tmp_path) as worker:
        worker.append([*LESSONS, "not json", {"text": "lunch"}])
        metrics, predictions = worker.metrics(), worker.predictions()
    right = [p["label"] == e["label"] for p, e in zip(predictions, LESSONS, strict=False)]
    assert metrics["predictions_total",] == metrics["latency_seconds_count",] == len(predictions) == 21
    assert metrics["learned_total",] == metrics["model_version",] == 20
    assert metrics["rejected_total", "invalid_json"] == 1
    assert metrics["accuracy", "served"] == sum(right) / 20
    assert metrics["class_recall", "spam"] == sum(right[::2]) / 10
    assert metrics["coverage",] == 19 / 20


def test_late_labels_corrections_and_retractions_are_counted(tmp_path):
    start = 1_700_000_000
    with live(tmp_path) as worker:
        worker.append({"id": id_, "text": f"about {id_}", "time": start} for id_ in "abcd")
        worker.append(
            [
                {"id": "a", "label": "x", "time": start + 30},
                {"id": "b", "label": "x", "time": start + 100},
                {"id": "a", "label": "y"},
                {"id": "b", "retract": True},
                {"id": "early", "label": "x"},
            ]
        )
        metrics = worker.metrics()
    assert metrics["labelled_ratio",] == 0.5
    assert metrics["corrections_total",] == metrics["retractions_total",] == metrics["waiting_labels",] == 1
    assert [metrics["label_delay_seconds_bucket", bound] for bound in ("10.0", "60.0", "300.0")] == [0, 1, 2]
    assert metrics["label_delay_seconds_sum",] == 130
    assert metrics["remembered_documents",] == 4 < metrics["remembered_bytes",]


def test_counters_start_at_zero_whatever_count_the_state_has_gone_back_to(tmp_path):
    def counts(metrics):
        names = ("documents_total", "corrections_total", "label_delay_seconds_count")
        return [metrics[name,] for name in names]

    def events(id_):
        return [{"id": id_, "text": id_, "time": 1}, *({"id": id_, "label": x, "time": 9} for x in "xy")]

    with live(tmp_path, state=tmp_path / "state") as worker:
        worker.append([*events("a"), *events("b")])
        assert counts(worker.metrics()) == [2, 2, 2]
    with live(tmp_path, state=tmp_path / "state") as worker:
        worker.append(events("c"))  # Before the first scrape.
        assert counts(worker.metrics()) == counts(worker.metrics()) == [1, 1, 1]
        assert worker.client.get("/model").json()["counts"]["documents"] == 3


def test_the_review_queue_is_counted(tmp_path):
    with live(tmp_path, {"review.share": 1}) as worker:
        worker.append([*LESSONS, *({"id": id_, "text": id_} for id_ in "abc"), {"id": "a", "label": "ham"}])
        eventually(lambda: worker.metrics()["reviews_waiting",] == 2)


def test_the_teacher_is_counted(tmp_path):
    with live(tmp_path) as worker:
        counts = worker.worker.status.teacher = TeacherCounts(90, 9, 7, 4, 2, 800, 30, paused="it is down")
        counts.failures[Failure.TIMEOUT] = 2
        metrics = worker.metrics()
    assert {" ".join(key): value for key, value in metrics.items() if "teacher" in key[0] and value} == {
        "teacher_documents_total": 90,
        "teacher_calls_total": 9,
        "teacher_replies_total": 7,
        "teacher_agreed_total": 4,
        "teacher_reused_total": 2,
        "teacher_tokens_total prompt": 800,
        "teacher_tokens_total completion": 30,
        "teacher_failures_total timeout": 2,
        "teacher_paused": 1,
    }


def test_only_the_largest_classes_get_series(tmp_path):
    with live(tmp_path, {"metrics.max_classes": 2}) as worker:
        worker.append([{"text": "odd", "label": "rare"}, *LESSONS])
        metrics = worker.metrics()
    assert {key[1] for key in metrics if key[0].startswith("class_")} == {"spam", "ham", ""}
    assert metrics["classes",] == 3


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy")
    with live(folder, state=folder / "state") as worker:
        worker.append([*LESSONS, {"text": "odd", "label": AWKWARD_LABEL}])
        yield worker


def test_promtool_accepts_the_page(busy):
    page = busy.client.get("/metrics").content
    checked = subprocess.run([need("promtool"), "check", "metrics"], input=page, capture_output=True)
    assert (checked.returncode, checked.stderr) == (0, b"")


def test_prometheus_scrapes_the_worker(busy, tmp_path):
    address, config = free_address(), tmp_path / "prometheus.yml"
    job = {"job_name": "worker", "static_configs": [{"targets": [busy.url.removeprefix("http://")]}]}
    config.write_text(json.dumps({"global": {"scrape_interval": "500ms"}, "scrape_configs": [job]}))
    flags = [
        f"--config.file={config}",
        f"--storage.tsdb.path={tmp_path}/db",
        f"--web.listen-address={address}",
    ]

    def query(expression):
        try:
            reply = httpx.get(f"http://{address}/api/v1/query", params={"query": expression}, trust_env=False)
        except httpx.TransportError:
            return None
        return reply.is_success and reply.json()["data"]["result"]

    with subprocess.Popen([need("prometheus"), *flags], stderr=subprocess.DEVNULL) as prometheus:
        try:
            [predictions] = eventually(lambda: query("stream_cls_predictions_total"))
            classes = {each["metric"]["class"] for each in query("stream_cls_class_labels")}
        finally:
            prometheus.terminate()
    assert predictions["value"][1] == "21"
    assert classes == {"spam", "ham", AWKWARD_LABEL}


def test_the_manual_lists_exactly_the_metrics_on_the_page(busy):
    manual = (Path(__file__).parents[2] / "docs/metrics.md").read_text()
    rows = re.findall(r"^\| `(stream_cls_\w+)(?:\{(.*?)\})?` \| (\w+) \|", manual, re.MULTILINE)
    families = {
        family.name + "_total" * (family.type == "counter"): family
        for family in text_string_to_metric_families(busy.client.get("/metrics").text)
        if not family.name.startswith("process_")
    }
    assert {name: kind for name, _, kind in rows} == {name: each.type for name, each in families.items()}
    for name, labels, _ in rows:
        for sample in families[name].samples:
            assert set(sample.labels) - {"le"} == set(re.findall(r"\w+", labels))
