"""State that a release stored opens whole in every later one.

Each archive was made by the release that introduced its formats, with
`python -m tests.compatibility.test_stored_state NAME`, and is never made again.
"""

import contextlib
import json
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from stream_cls import Classifier
from stream_cls.errors import StateError
from stream_cls.state.models import read_state
from tests.engine.streams import labelled, messy
from tests.examples_log.desk import Desk
from tests.worker.events import read_lines

FOLDER = Path(__file__).parent
SETTINGS = """
rules = [{ name = "pair", when = '"c1" and "c2"' }]
model.memory_mib = 1
quality.window = 50
abstain.target_precision = 0.7
shadows.bayes.model.kind = "naive_bayes"
"""
TEXTS = ["t1w1 t1w2 c1 c2", "Résumé ПОЧТА 服务差 पैसा 👍🏽"]


def stream_cls(*words):
    return subprocess.check_output([sys.executable, "-m", "stream_cls", *words], text=True)


def carry_on():
    """In the folder of an archive: give the worker the later events, and ask the saved classifier."""
    with Path("events.jsonl").open("a") as events:
        events.write(Path("later.jsonl").read_text())
    lines = stream_cls("run", "--input=events.jsonl", "--state=state", "--config=settings.toml").splitlines()
    classifier = Classifier.load("classifier.bin")
    classifier.retract_one(TEXTS[0])
    answers = [json.loads(line) for line in lines]
    answers += [{"probabilities": each} for each in classifier.predict_proba_many(TEXTS)]
    stream_cls("rollback", "--state=state")
    return [*answers, json.loads(stream_cls("predict", "--state=state", TEXTS[1]))]


@pytest.mark.parametrize("archive", sorted(FOLDER.glob("*.tar.xz")), ids=lambda path: path.name)
def test_a_stored_state_carries_on_as_it_did(archive, tmp_path, monkeypatch):
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    expected = json.loads(Path("expected.json").read_text())
    for got, wanted in zip(carry_on(), expected, strict=True):
        assert got.pop("probabilities") == pytest.approx(wanted.pop("probabilities"), abs=1e-3)
        assert got == pytest.approx(wanted, abs=1e-3)


def test_a_state_of_format_1_has_no_log_but_can_erase_and_be_rebuilt_by_force(tmp_path):
    with tarfile.open(FOLDER / "format-1.tar.xz") as files:
        files.extractall(tmp_path, filter="data")
    desk = Desk(tmp_path)
    desk.changes, events = {}, read_lines(tmp_path / "events.jsonl")
    secret = next(
        each for each in events if "id" in each and "label" in each and len(each.get("text", "")) > 9
    )
    word, before = secret["text"].split()[-1], desk.learner
    assert desk.files_with(word) and read_state(desk.state).all_settings().join.max_age_days is None
    with pytest.raises(StateError, match=f"lacks all {before.serial} labels"):
        desk("rebuild")
    assert "rebuild --force" in desk("erase", secret["id"])
    assert desk.files_with(word) == []
    assert desk.learner.served_by.model.columns.labels.sum() < before.served_by.model.columns.labels.sum()
    desk.run(labelled(30))
    desk("rebuild", "--force")
    assert desk.learner.served_by.model.columns.labels.sum() == len(desk.export()) == 30


def without_owner(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


def make_archive(path):
    events = [*({"text": text, "label": "k1"} for text in TEXTS), *messy(120), {"text": TEXTS[1]}]
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
        tarfile.open(path, "x:xz") as files,
    ):
        Path("settings.toml").write_text(SETTINGS)
        for name, part in (("events.jsonl", events[:120]), ("later.jsonl", events[120:])):
            Path(name).write_text("".join(json.dumps(event) + "\n" for event in part))
        stream_cls("run", "--input=events.jsonl", "--state=state", "--config=settings.toml")
        classifier, lessons = Classifier({"model.memory_mib": 1}), labelled(20)
        classifier.learn_many(
            [*TEXTS, *(e["text"] for e in lessons)], ["a", "b", *(e["label"] for e in lessons)]
        )
        classifier.save("classifier.bin")
        for each in sorted(Path().iterdir()):
            files.add(each, filter=without_owner)
        Path("expected.json").write_text(json.dumps(carry_on()))
        files.add("expected.json", filter=without_owner)


if __name__ == "__main__":
    make_archive(FOLDER.resolve() / f"{sys.argv[1]}.tar.xz")
