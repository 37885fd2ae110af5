"""The main job on a real broker."""

import json
import re
import runpy
import socket
import sys
import time
import urllib.request
from pathlib import Path

import pytest

from stream_cls.engine.reporting import report_of
from stream_cls.errors import SettingsError
from stream_cls.settings import Settings
from stream_cls.worker import Job, Worker
from stream_cls.worker.feeder import Feeder
from tests.kafka.broker import LIBRARIES, wait_until
from tests.kafka.pipeline import Pipeline
from tests.worker.events import as_lines, document, labelled
from tests.worker.running import Running, command, process, settings

pytestmark = pytest.mark.kafka


def test_feed_then_run_read_back_by_the_console_consumer(broker, tmp_path, monkeypatch):
    source, sink = broker.topic(3), broker.topic(3)
    (tmp_path / "in.jsonl").write_bytes(as_lines(labelled(0, 500)))
    command("feed", tmp_path / "in.jsonl", broker.url(source), check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        http = f"127.0.0.1:{free.getsockname()[1]}"
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    with process(
        "run", "--input", broker.url(source), "--output", broker.url(sink), "--http", http
    ) as worker:
        served = [json.loads(line) for line in broker.console_consumer(sink, 500)]
        counted = re.compile(rb"^stream_cls_predictions_total 500\.0$", re.MULTILINE)
        wait_until(lambda: counted.search(urllib.request.urlopen(f"http://{http}/metrics").read()))
        worker.terminate()
        assert worker.wait(60) == 0
    assert sorted(prediction["model_version"] for prediction in served) == list(range(500))
    asked, answered = ([(r.partition, r.key) for r in broker.records(topic)] for topic in (source, sink))
    assert answered == asked and len(set(asked)) == 500
    assert sys.platform != "linux" or list(tmp_path.glob("stream-cls/*/checkpoints/*"))


def test_feed_keys_by_id_and_keeps_to_its_rate(broker, tmp_path):
    topic = broker.topic()
    (tmp_path / "in.csv").write_text("id,text\n" + "7,seven\n,none\n" * 10)
    started = time.monotonic()
    assert Feeder(str(tmp_path / "in.csv"), broker.url(topic), Settings()).run(rate=40) == 20
    assert time.monotonic() - started >= 19 / 40
    assert [(r.key, json.loads(r.value)["text"]) for r in broker.records(topic)] == [
        (b"7", "seven"),
        (None, "none"),
    ] * 10


def test_tombstones_null_keys_and_aborted_records(broker, tmp_path, library):
    pipeline, dead = Pipeline(broker, tmp_path, partitions=1, kafka__client=library), broker.topic()
    with broker.producer(transactional_id=pipeline.input, compression_type="zstd") as producer:
        producer.init_transactions()
        for key, value in [
            (b"a", None),
            (b"b", b"\xff"),
            (None, b'{"text": "x"}'),
            (b"c", b'{"text": "y"}'),
            (b"aborted", b'{"text": "z"}'),
        ]:
            producer.begin_transaction()
            producer.send(pipeline.input, value, key).get(30)
            producer.abort_transaction() if key == b"aborted" else producer.commit_transaction()
    with pipeline.running(pipeline.job(dead_letter=broker.url(dead))) as running:
        running.until(lambda: running.status.predictions and running.status.lag == {(pipeline.input, 0): 0})
    assert [record.key for record in broker.records(pipeline.output)] == [None, b"c"]
    assert [letter["source"] for letter in broker.values(dead, at_least=1)] == [f"{pipeline.input}/0:2"]


def test_labels_from_a_second_topic_score_what_was_served(broker, tmp_path):
    documents, labels, output = broker.topic(2), broker.topic(2), broker.topic(2)
    pairs = [document(i) for i in range(1400)]
    job = Job([broker.url(documents), broker.url(labels)], broker.url(output), state=tmp_path)
    with Running(job, settings()) as running:
        broker.publish(documents, [doc for doc, _ in pairs[:500]])
        for start in range(0, 900, 100):
            broker.publish(documents, [doc for doc, _ in pairs[start + 500 : start + 600]])
            broker.publish(labels, [label for _, label in pairs[start : start + 100]])
            running.until_events(700 + 2 * start)
    served = {prediction["id"]: prediction["label"] for prediction in broker.values(output, at_least=1400)}
    right = sum(served[label["id"]] == label["label"] for _, label in pairs[:900])
    report = report_of(running.worker.runtime.learner)
    assert (report.model_version, report.window) == (900, 900)
    assert right > 100 and report.accuracy["served"] == pytest.approx(right / 900)


def test_exactly_once_is_not_promised_across_clusters(broker, tmp_path):
    job = Job([broker.url("in")], broker.url("out").replace("127.0.0.1", "localhost"), state=tmp_path)
    with pytest.raises(SettingsError, match="at_least_once"):
        Worker(job, settings())


@pytest.mark.long
def test_chaos_in_short(broker, capsys, quick_processes):
    options = "--group --documents 5000 --worker-kills 1 --broker-kills 0 --pauses 1 --joins 1"
    chaos = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "chaos"))["main"]
    with pytest.raises(SystemExit) as ended:
        chaos([*options.split(), *(f"--client={each}" for each in LIBRARIES)], broker)
    said = capsys.readouterr().out
    assert ended.value.code == 0, said
    assert "0 lost, 0 repeated" in said and "are identical" in said
