import json
import random
import sys

import pytest

from stream_cls.errors import StreamClsError
from stream_cls.evaluation.output import settings_toml
from stream_cls.evaluation.reading import read_examples
from stream_cls.evaluation.space import search_space
from stream_cls.evaluation.splits import hold_out
from stream_cls.settings import Settings, changed, load_settings
from tests.evaluation.history import evaluated, invoke, made_up, noise, without_copies, write


def tuned(path, *flags):
    result = invoke("tune", path, "--output", path.with_suffix(".toml"), "--json", "--seconds", 1e6, *flags)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def told_by_endings(size):
    """No word comes twice, so only character n-grams can tell the label."""
    rng = random.Random(0)
    labels = rng.choices(["ation", "ingly"], k=size)
    return [{"text": "".join(rng.choices("bcdfhjkm", k=8)) + label, "label": label} for label in labels]


def test_it_finds_what_the_defaults_miss_and_evaluate_confirms_its_report(tmp_path):
    path = write(tmp_path / "a.jsonl", told_by_endings(400))
    result = tuned(path, "--trials", 40)
    before, after = result["test"]["macro_f1"]
    assert before < 0.7 and after > 0.95
    assert "features.character_ngrams" in result["changes"] and len(result["changes"]) < 4
    assert evaluated(path, "--holdout", 0.2)["figures"]["macro_f1"] == before
    assert evaluated(path, "--holdout", 0.2, "--config", tmp_path / "a.toml")["figures"]["macro_f1"] == after


def test_the_test_split_has_no_bearing_on_the_choice(tmp_path):
    events = without_copies(made_up(400))
    first = tuned(path := write(tmp_path / "a.jsonl", events), "--trials", 12)
    for row in hold_out(read_examples(path, Settings())[0], 0.2, shuffle=True, seed=0).tested:
        events[row]["text"] = f"w0x0 {row}"
    second = tuned(write(path, events), "--trials", 12)
    assert (first["changes"], first["development"]) == (second["changes"], second["development"])
    assert first["test"] != second["test"]


def test_copies_do_not_reward_memory_in_the_search(tmp_path):
    result = tuned(write(tmp_path / "a.jsonl", noise(600) * 3), "--trials", 1)
    assert max(*result["development"], *result["test"]["macro_f1"]) < 0.5


def test_the_first_trial_is_the_start_and_a_spent_budget_ends_the_search(tmp_path):
    result = tuned(write(tmp_path / "a.jsonl", made_up(100)), "--seconds", 1e-9, "--metric", "log_loss")
    assert (result["trials"], result["changes"]) == (1, {})
    assert (tmp_path / "a.toml").read_text() == ""


@pytest.mark.parametrize("multi_label", [False, True])
def test_thresholds_rescue_a_class_that_is_rarely_chosen(tmp_path, multi_label):
    path = write(tmp_path / "a.jsonl", made_up(3000, multi_label=multi_label))
    flags = "--set", f"model.multi_label={multi_label}", "--set", "model.class_weights.c2=0.05"
    before, after = tuned(path, "--trials", 1, *flags)["test"]["macro_f1"]
    settings = load_settings(tmp_path / "a.toml")
    assert after > before + 0.02 and settings.prediction.thresholds["c2"] < 0.3
    assert settings.model.class_weights == {"c2": 0.05}


def test_the_users_own_settings_are_not_searched():
    assert "features.word_ngrams" in search_space(Settings())
    assert "features.word_ngrams" not in search_space(changed(Settings(), {"features.word_ngrams": 1}))


def test_the_file_gives_back_the_same_settings(tmp_path):
    changes = {
        "prediction": {"thresholds": {'a.b "c"\n': 0.2}},
        "rules": [{"name": "r", "when": '"x"'}],
        "shadows": {"s": {"model": {"kind": "logistic"}}},
        "features.character_ngrams": [3, 4],
    }
    settings = changed(Settings(), changes)
    (tmp_path / "a.toml").write_text(settings_toml(settings))
    assert load_settings(tmp_path / "a.toml") == settings


def test_without_optuna_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(StreamClsError, match=r"\.\[tune\]"):
        invoke("tune", tmp_path / "a.jsonl")
