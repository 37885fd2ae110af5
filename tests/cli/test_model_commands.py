"""The commands that read or change the model in a state directory."""

import json
import re
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from stream_cls import Classifier, StateError
from stream_cls.cli import app
from stream_cls.settings import Settings
from stream_cls.state.directory import StateDirectory
from stream_cls.worker import Job, Worker, site
from tests.engine.streams import labelled, unlabelled


class Desk:
    """A state directory, and the file that feeds it."""

    def __init__(self, folder):
        self.source, self.sink, self.state = folder / "in.jsonl", folder / "out.jsonl", folder / "state"
        self.source.touch()

    def run(self, events, *flags):
        """Append the events and return their predictions."""
        with self.source.open("a") as file:
            file.writelines(json.dumps(event) + "\n" for event in events)
        self("run", "--input", self.source, "--output", self.sink, *flags)
        documents = sum("text" in event for event in events)
        return [json.loads(line) for line in self.sink.read_text().splitlines()[-documents:]]

    def predict(self, *words):
        command = [sys.executable, "-m", "stream_cls", "predict", *words, "--state", self.state]
        return [json.loads(line) for line in subprocess.check_output(command).splitlines()]

    def __call__(self, *words):
        result = CliRunner().invoke(
            app, [*map(str, words), "--state", str(self.state)], catch_exceptions=False
        )
        assert result.exit_code == 0, result.output
        return result.stdout


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path)
    desk.run(labelled(500), "--set", "shadows.nb.model.kind=naive_bayes", "--set", "prediction.top=2")
    return desk


def test_predict_explain_and_inspect_answer_while_a_worker_owns_the_state(desk, tmp_path, monkeypatch):
    monkeypatch.setattr(site, "PATIENCE_SECONDS", 0.1)
    (tmp_path / "ask.csv").write_text("id,text,label\n7,t1w1 t1w2,k0\n8,,\n9,t2w1,\n")
    with StateDirectory(desk.state, Settings()):
        [one], many = desk.predict("t1w1 t1w2"), desk.predict("--input", tmp_path / "ask.csv")
        leading = json.loads(desk("explain", "t1w1 t1w2", "--json"))["classes"][0]
        inspected = json.loads(desk("inspect", "--json", "--words", 5))
        assert Classifier.load(desk.state).predict_one("t1w1 t1w2") == "k1"
        assert "k1: " in desk("explain", "t1w1 t1w2") and "beside nb" in desk("inspect")
        with pytest.raises(StateError, match="another process"):
            desk("classes", "drop", "k0")
    assert [one] == desk.run([{"text": "t1w1 t1w2"}], "--set", "prediction.top=2")
    assert (many[0], many[-1]["label"], many[-1]["model_version"]) == (one | {"id": "7"}, "k2", 500)
    assert leading["probability"] == pytest.approx(one["confidence"], abs=1e-6)
    assert {"part": "text", "start": 5, "end": 9} in [
        p for c in leading["contributions"] for p in c["places"]
    ]
    for each in inspected["classes"]:
        assert [word[:2] for word in each["words"]] == [f"t{each['label'][1]}"] * 5
    assert sum(each["labels_learned"] for each in inspected["classes"]) == 500


def test_a_long_label_stays_on_one_line_in_a_pipe(desk):
    desk("classes", "rename", "k0", "long" * 30)
    assert "long" * 30 in desk("classes", "list")


@pytest.mark.parametrize("words", [["explain"], ["predict", "--input", "in.jsonl", "--field", "a=b"]])
def test_a_question_that_lacks_a_text_or_would_ignore_a_flag_is_refused(words, tmp_path):
    result = CliRunner().invoke(app, [*words, "--state", str(tmp_path)])
    assert result.exit_code == 2


def test_class_changes_and_promotion_reach_the_next_run(desk):
    desk("classes", "rename", "k0", "[bold]zero\x1b[2J")
    desk("classes", "merge", "k1", "k2")
    desk("classes", "drop", "k3")
    desk("promote", "nb")
    said = desk.run([{"text": "t0w1 t0w2"}, {"text": "t1w1 t1w2"}])
    assert [(each["label"], each["model_version"]) for each in said] == [
        ("[bold]zero\x1b[2J", 504),
        ("k2", 504),
    ]
    assert "served by nb" in desk("inspect")
    assert "[bold]zero\\x1b[2J" in desk("classes", "list")


def test_a_blank_shadow_is_promoted_only_by_force_and_the_way_back_is_open(desk):
    desk.run([], "--set", "shadows.blank=true", "--set", "examples.max_mib=0")
    with pytest.raises(StateError, match=r"blank has learned too little.*--force"):
        desk("promote", "blank")
    assert "Version 500, served by blend" in desk("inspect")
    assert "version is now 501" in desk("promote", "blank", "--force")
    desk("promote", "blend")
    assert re.search(r"last 500 labels: nb 9\d\.\d%, blend 9\d\.\d%", desk("promote", "nb"))


def test_a_rollback_after_a_thousand_bad_labels_restores_the_earlier_answers(desk):
    questions = unlabelled(labelled(200, seed=1))
    before = desk.run(questions)
    desk.run(
        [{"id": i, **e, "label": f"k{(int(e['label'][1]) + 1) % 4}"} for i, e in enumerate(labelled(1000))]
    )
    assert sum(a["label"] == b["label"] for a, b in zip(before, desk.run(questions), strict=True)) < 20
    assert [line.split()[0] for line in desk("rollback", "--list").splitlines()] == ["version", "500", "1500"]
    with pytest.raises(StateError, match="the earlier versions are 500"):
        desk("rollback", "--to", 7)
    assert "version 500" in desk("rollback")
    with pytest.raises(StateError, match="keeps no model from before"):
        desk("rollback")  # Not back to the bad one.
    retractions = [{"id": i, "retract": True} for i in range(1000)]
    assert desk.run(retractions + questions) == [each | {"model_version": 2501} for each in before]


def test_a_folder_with_its_files_and_state_can_be_moved(tmp_path):
    (tmp_path / "here").mkdir()
    Desk(tmp_path / "here").run(labelled(10))
    moved = Desk((tmp_path / "here").rename(tmp_path / "there"))
    assert moved.run([{"text": "one more"}])[0]["model_version"] == 10
    assert len(moved.sink.read_text().splitlines()) == 11


def test_a_state_with_events_to_replay_is_not_changed(desk):
    worker = Worker(Job([str(desk.source)], str(desk.sink), state=desk.state), lambda stored: stored)
    worker.source.read = lambda timeout: 1 / 0
    with pytest.raises(ZeroDivisionError):
        worker.run()
    with pytest.raises(StateError, match="did not stop cleanly"):
        desk("promote", "nb")


@pytest.mark.parametrize("command", [["inspect"], ["predict", "hi"], ["rollback"], ["classes", "drop", "a"]])
def test_a_missing_state_is_named_and_not_created(tmp_path, command):
    with pytest.raises(StateError, match="no state directory"):
        Desk(tmp_path)(*command)
    assert not (tmp_path / "state").exists()
