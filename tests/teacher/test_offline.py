"""The teacher's labels in a file, for commands that have no teacher."""

import pytest
from typer.testing import CliRunner

from stream_cls.cli import app
from stream_cls.evaluation.reading import read_examples
from stream_cls.models.fold import REHEARSING
from stream_cls.models.model import WordModel
from stream_cls.settings import Settings
from tests.examples_log.desk import Desk, by, knowledge
from tests.teacher.world import documents
from tests.worker.events import labelled

EVENTS = by("teacher", labelled(0, 30)) + labelled(20, 40) + documents(40, 45)


def test_they_are_no_truth_to_score_against(tmp_path):
    (desk := Desk(tmp_path)).append(EVENTS)
    examples, reading = read_examples(desk.source, Settings())
    assert (examples.size, reading.taught, reading.unlabelled, reading.corrections) == (20, 20, 5, 0)
    report = CliRunner().invoke(app, ["evaluate", str(desk.source)]).output
    assert "labels of the teacher left out: 20" in report


def test_they_train_the_same_model_with_a_teacher_and_without(tmp_path):
    plain, with_teacher = Desk(tmp_path / "plain"), Desk(tmp_path / "with")
    plain.append(EVENTS)
    plain("train", plain.source)
    with_teacher(
        "train", plain.source, "--set", "teacher.url=http://127.0.0.1/v1", "--set", "teacher.model=m"
    )
    assert knowledge(plain.learner) == knowledge(with_teacher.learner)
    assert sum(each.get("labeller") == "teacher" for each in plain.export()) == 20
    assert len(plain.learner.scorecard.recent.entries().serials) == 20


@pytest.mark.parametrize(("kind", "usual"), [("blend", 1), ("logistic", 8)])
def test_further_passes_weigh_them_as_the_first_did(tmp_path, monkeypatch, kind, usual):
    """Each label has the weight 8, which a blend comes to take as the usual one."""
    (desk := Desk(tmp_path)).append(each | {"weight": 8} for each in EVENTS)
    fold, rehearsed = WordModel.fold, []

    def noting(model, documents, features, steps, serials, mode):
        rehearsed.extend(steps.weights.tolist() * (mode == REHEARSING))
        return fold(model, documents, features, steps, serials, mode)

    monkeypatch.setattr(WordModel, "fold", noting)
    for command in (
        ["train", desk.source, "--passes", 2, "--set", f"model.kind={kind}"],
        ["rebuild"],
    ):
        rehearsed.clear()
        desk(*command)
        assert sorted(rehearsed) == pytest.approx([0.7] * 20 + [usual] * 20)


def test_one_that_waits_on_probation_keeps_its_weight(tmp_path):
    desk = Desk(tmp_path)
    novel = by("teacher", [{"id": f"n{i}", "text": f"novel{i} thing", "label": "novel"} for i in range(3)])
    desk.run([each | {"weight": 8} for each in labelled(0, 200)] + novel)
    learner = desk.learner
    assert learner.served_by.model.columns.labels[learner.classes.column("novel")] == pytest.approx(3 * 0.7)
