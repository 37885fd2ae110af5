"""A worker's state of format 1 with more than 128 classes, whose rows are full, answers as it did.

The release of that format made the fixture, by running this file.
"""

import contextlib
import json
import tarfile
import tempfile
from pathlib import Path

import pytest

from stream_cls import Classifier
from stream_cls.settings import changed
from stream_cls.state.models import learner_in, read_state
from stream_cls.worker import Job, Worker

FIXTURE, CLASSES = Path(__file__).resolve().with_name("format-1-many-classes.tar.xz"), 140
SETTINGS = {"model.memory_mib": 2, "model.max_classes": 200, "features.word_ngrams": 1}
TEXTS = ["a0 b0", "a3 b9 c1", "a11 b7 c2 c0", "a5", "unknown words"]


def run(events):
    with Path("events.jsonl").open("a") as file:
        file.writelines(json.dumps(event) + "\n" for event in events)
    job = Job(["events.jsonl"], "predictions.jsonl", state=Path("state"))
    Worker(job, lambda stored: changed(stored, SETTINGS)).run()


def lesson(i):
    k = i % CLASSES
    return {"id": f"d{i}", "text": f"a{k // 12} b{k % 12} c{i % 3}", "label": f"k{k}"}


def test_it_answers_as_it_did_and_its_labels_can_be_corrected(tmp_path, monkeypatch):
    with tarfile.open(FIXTURE) as files:
        files.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    expected = [pytest.approx(each, abs=1e-6) for each in json.loads(Path("expected.json").read_text())]
    assert Classifier.load("state").predict_proba_many(TEXTS) == expected
    run([{"text": TEXTS[0]}])  # Which stores it in the present format.
    assert Classifier.load("state").predict_proba_many(TEXTS) == expected

    run([{"id": "d0", "label": "k139"}, {"id": "d1", "retract": True}])
    labels = learner_in(read_state(Path("state"))).served_by.model.columns.labels[:CLASSES]
    assert labels.tolist() == pytest.approx([1, 1, *[2] * (CLASSES - 3), 3])


def without_owner(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with (
        tarfile.open(FIXTURE, "x:xz") as files,
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
    ):
        run(map(lesson, range(2 * CLASSES)))
        Path("expected.json").write_text(json.dumps(Classifier.load("state").predict_proba_many(TEXTS)))
        for each in sorted(Path().iterdir()):
            files.add(each, filter=without_owner)
