"""Compose's worker on a real broker, scraped by a real Prometheus that holds the shipped rules."""

import contextlib
import json
import math
import os
import re
import subprocess
import sys
import uuid

import httpx
import pytest

from tests.deploy.files import DEPLOY, compose_worker, dashboard, pod, read_yaml, rules
from tests.programs import eventually, free_address, need

pytestmark = pytest.mark.kafka

JOB = read_yaml("prometheus/prometheus.yml")["scrape_configs"][0]["job_name"]
TRACING_KERNELS = """
import os
from stream_cls.cli import main
from stream_cls.compiled.jit import Kernel

def noting(kernel, kinds, original=Kernel.compile):
    os.write(1, f"kernel {kernel.py_func.__module__} {kernel.__name__} {kinds}\\n".encode())
    return original(kernel, kinds)

Kernel.compile = noting
main()
"""
STREAM_CLS = [sys.executable, "-c", TRACING_KERNELS]
QUERIES = {
    f"{panel['title']} {target['refId']}": target["expr"]
    for panel in dashboard()["panels"]
    for target in panel.get("targets", ())
}


@contextlib.contextmanager
def started(command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def get(address, path, **parameters):
    """Return the reply if it is a success."""
    with contextlib.suppress(httpx.TransportError):
        reply = httpx.get(f"http://{address}{path}", params=parameters, trust_env=False)
        assert reply.status_code in (200, 503), reply.text
        return reply if reply.is_success else None


def ask(prometheus, expression):
    reply = get(prometheus, "/api/v1/query", query=expression)
    return [float(each["value"][1]) for each in reply.json()["data"]["result"]] if reply else []


def kernels_in(trace):
    return {line for line in trace.splitlines() if line.startswith("kernel ")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("deploy")


@pytest.fixture(scope="module")
def events_topic(broker):
    return broker.topic(2)


@pytest.fixture(scope="module")
def compiled():
    return kernels_in(subprocess.check_output([*STREAM_CLS, "compile"], text=True))


@pytest.fixture(scope="module")
def worker(compiled, broker, events_topic, folder):
    service, address = compose_worker(), free_address()
    here = {
        "--group": f"group-{uuid.uuid4().hex[:8]}",
        "--input": broker.url(events_topic),
        "--output": broker.url(broker.topic(2)),
        "--state": folder / "state",
        "--http": address,
    }
    flags = (word.partition("=") for word in service["command"])
    command = [*STREAM_CLS, *(f"{flag}{equals}{here.get(flag, value)}" for flag, equals, value in flags)]
    environment = os.environ | service["environment"] | {"API_TOKEN": "word"}
    with (folder / "trace").open("w") as trace, started(command, env=environment, stdout=trace) as process:
        eventually(lambda: process.poll() is not None or get(address, "/readyz"), 240)
        assert process.poll() is None
        yield address


@pytest.fixture(scope="module")
def prometheus(worker, broker, events_topic, folder):
    """Its first scrape is from before the events, so every rate has something to show."""
    address = free_address()
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(DEPLOY / "prometheus/alerts.yml")],
        "scrape_configs": [{"job_name": JOB, "static_configs": [{"targets": [worker]}]}],
    }
    (folder / "prometheus.yml").write_text(json.dumps(config))
    flags = ["--config.file=prometheus.yml", f"--web.listen-address={address}", "--log.level=error"]
    flags.append(
        "--storage.tsdb.path=data"
    )  # Debian's default is shared, and keeps the series of other runs.
    documents = [{"id": str(n), "text": f"about topic{n % 3} number {n}"} for n in range(600)]
    labels = [{"id": str(n), "label": f"class{n % 3}"} for n in range(600)]
    others = [{"id": "0", "label": "class1"}, {"id": "1", "retract": True}, b"not json", {"text": "[" * 999}]
    with started([need("prometheus"), *flags], cwd=folder):
        eventually(lambda: ask(address, "stream_cls_ready"))
        broker.publish(events_topic, [*documents, *labels, *others])
        eventually(lambda: ask(address, "stream_cls_model_version") == [602])
        # So far the model may have answered only null, which leaves some figures with nothing to go on.
        broker.publish(events_topic, [{"id": "last", "text": "about topic0", "label": "class0"}])
        eventually(lambda: ask(address, "stream_cls_model_version") == [603])
        eventually(lambda: ask(address, "stream_cls_latency_seconds_count") == [602])
        eventually(lambda: ask(address, "job:stream_cls_accuracy:served"))
        yield address


@pytest.mark.parametrize("name", QUERIES)
def test_each_query_of_the_dashboard_returns_data(prometheus, name):
    values = ask(prometheus, QUERIES[name].replace("$job", JOB).replace("$__rate_interval", "5m"))
    assert values
    assert all(map(math.isfinite, values))


def test_the_dashboard_offers_the_job(prometheus):
    [query] = [each["query"] for each in dashboard()["templating"]["list"] if each["type"] == "query"]
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", query).groups()
    assert get(prometheus, f"/api/v1/label/{label}/values", **{"match[]": metric}).json()["data"] == [JOB]


@pytest.mark.parametrize("rule", rules(), ids=lambda rule: rule.get("alert") or rule["record"])
def test_each_rule_reads_series_that_exist_with_the_labels_that_it_groups_by(prometheus, rule):
    selectors = re.findall(r"(?:[\w:]*stream_cls_[\w:]+|\bup)(?:\{.*?\})?", rule["expr"])
    groups = " ".join(re.findall(r"\b(?:by|on) \((.*?)\)", rule["expr"]))
    found = {
        each: get(prometheus, "/api/v1/labels", **{"match[]": each}).json()["data"] for each in selectors
    }
    assert found
    assert [selector for selector, labels in found.items() if not labels] == []
    assert set(re.findall(r"\w+", groups)) <= set().union(*found.values())


def test_no_alert_is_even_pending_for_a_healthy_worker(prometheus):
    [group] = get(prometheus, "/api/v1/rules").json()["data"]["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    assert ask(prometheus, "ALERTS") == []


@pytest.mark.parametrize("probe", ["startupProbe", "livenessProbe", "readinessProbe"])
def test_the_probes_need_no_token(worker, probe):
    assert get(worker, pod()["containers"][0][probe]["httpGet"]["path"])


def test_compile_covers_every_kernel_that_the_worker_used(compiled, prometheus, folder):
    used = kernels_in((folder / "trace").read_text())
    assert used
    assert used - compiled == set()
