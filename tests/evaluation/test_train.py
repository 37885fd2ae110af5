import numpy as np
import pytest

from stream_cls.engine.reporting import report_of
from stream_cls.errors import SettingsError, StateError, StreamError
from stream_cls.settings import Settings
from stream_cls.state.directory import StateDirectory
from stream_cls.state.models import learner_in, read_state
from tests.evaluation.history import invoke, made_up, served, unlabelled, write


def train(tmp_path, events, state, *flags):
    result = invoke("train", write(tmp_path / "history.jsonl", events), "--state", tmp_path / state, *flags)
    assert result.exit_code == 0, result.output
    return result.stderr


def checkpoint(state):
    with StateDirectory(state, Settings(), read_only=True) as directory:
        return directory.load()


def accuracy(tmp_path, state, events):
    answers = served(tmp_path, unlabelled(events), state=tmp_path / state)
    return np.mean([e["label"] == a["label"] for e, a in zip(events, answers, strict=True)])


def test_a_worker_carries_on_as_if_it_had_read_the_history_itself(tmp_path):
    history, later = made_up(300), made_up(100, seed=1)
    later[50:50] = [{"id": "0-7", "label": "corrected"}, {"id": "0-8", "retract": True}]
    train(tmp_path, history, "state", "--no-shuffle", "--set", "features.word_ngrams=1")
    unbroken = served(tmp_path, history + later, ["features.word_ngrams=1"])
    assert served(tmp_path, later, state=tmp_path / "state") == unbroken[300:]
    assert unbroken[-1]["model_version"] == 401


def test_what_was_trained_on_was_not_served(tmp_path):
    def learner():
        return learner_in(read_state(tmp_path / "state"))

    printed, report = train(tmp_path, made_up(300), "state"), report_of(learner())
    assert f"accuracy {report.accuracy['blend']:.1%} over the last 300 labels" in printed
    assert (report.window, report.scored, report.accuracy["served"]) == (0, 0, None)
    assert {report.macro_f1, report.coverage, report.log_loss, report.calibration_error} == {None}
    listed = invoke("classes", "list", "--state", tmp_path / "state").stdout.splitlines()[1:]
    assert {tuple(line.split()[-2:]) for line in listed} == {("–", "–")}

    relabelled = [{"id": "0-7", "label": "x"}, {"id": "0-8", "retract": True}, {"id": "0-8", "label": "x"}]
    later = made_up(20, seed=1)
    answers = served(tmp_path, relabelled + later, state=tmp_path / "state")
    right = sum(e["label"] == a["label"] for e, a in zip(later, answers, strict=True))
    report = report_of(learner())
    assert (report.window, report.scored, report.accuracy["served"]) == (20, 20, right / 20)


def test_a_file_sorted_by_label_gives_as_good_a_model(tmp_path):
    history, test = made_up(2000, 8), made_up(2000, 8, seed=1)
    by_label = sorted(history, key=lambda e: e["label"])
    train(tmp_path, history, "mixed")
    assert "sorted by label" not in train(tmp_path, by_label, "sorted")
    assert "sorted by label" in train(tmp_path, by_label, "in order", "--no-shuffle")
    mixed, shuffled, in_order = (accuracy(tmp_path, state, test) for state in ("mixed", "sorted", "in order"))
    assert shuffled == pytest.approx(mixed, abs=0.02)
    assert shuffled - 0.05 < in_order < shuffled


def test_extra_passes_change_the_weights_but_count_each_example_once(tmp_path):
    history, answers = made_up(500), {}
    for kind in ("naive_bayes", "logistic"):
        for passes in (1, 3):
            state = f"{kind}{passes}"
            log = train(tmp_path, history, state, "--passes", passes, "--set", f"model.kind={kind}")
            assert "over the last 500 labels" in log
            answers[state] = served(tmp_path, unlabelled(made_up(20, seed=1)), state=tmp_path / state)
            assert answers[state][0]["model_version"] == 500
    assert answers["naive_bayes1"] == answers["naive_bayes3"]
    assert answers["logistic1"] != answers["logistic3"]


def test_training_again_adds_only_what_is_new_and_keeps_the_workers_position(tmp_path):
    first, state = made_up(100), tmp_path / "state"
    served(tmp_path, first, ["features.word_ngrams=1"], state=state)
    positions = checkpoint(state)["positions"]
    assert "learned 50 of 150" in train(tmp_path, first + made_up(50, seed=1), "state", "--passes", 2)
    assert checkpoint(state)["positions"] == positions
    assert served(tmp_path, made_up(1, seed=2), state=state)[0]["model_version"] == 150


def test_a_label_that_training_refused_is_learned_the_next_time(tmp_path):
    first, second = ([{"id": label, "text": f"about {label}", "label": label}] for label in "bc")
    train(tmp_path, [{"text": "about a", "label": "a"}, *first], "state")
    assert "too_many_classes" in train(tmp_path, second, "state", "--set", "model.max_classes=2")
    assert "learned 1 of 2" in train(tmp_path, first + second, "state")


def test_a_later_label_means_the_last_document_that_had_its_id(tmp_path):
    history = [{"id": "same", "text": f"word{i}", "label": "a"} for i in range(30)]
    train(tmp_path, history, "state")
    later = [{"id": "same", "label": "b"}, {"text": "word29"}]
    assert served(tmp_path, later, state=tmp_path / "state")[0]["label"] == "b"


def test_a_state_that_cannot_be_trained_is_refused_and_left_alone(tmp_path):
    state = tmp_path / "state"
    train(tmp_path, made_up(50), "state")
    with pytest.raises(SettingsError, match=r"features\.word_ngrams"):
        train(tmp_path, made_up(50, seed=1), "state", "--set", "features.word_ngrams=1")
    with pytest.raises(SettingsError, match="frozen"):
        train(tmp_path, made_up(50, seed=1), "state", "--set", "model.frozen=true")
    with pytest.raises(StreamError, match="no labelled document"):
        train(tmp_path, [], "state")
    with StateDirectory(state, Settings()) as directory:
        with pytest.raises(StateError, match="another process"):
            train(tmp_path, made_up(50, seed=1), "state")
        directory.save(directory.load() | {"clean": False}, 50)
    with pytest.raises(StateError, match="did not stop cleanly"):
        train(tmp_path, made_up(50, seed=1), "state")
    assert checkpoint(state)["engine"]["learner"]["version"] == 50
