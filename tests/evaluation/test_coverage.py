"""The precision and coverage at a confidence are what a worker gives under that setting."""

import pytest
from scipy import stats

from tests.evaluation.history import evaluated, made_up, served, write


def labels_of(event):
    return set(event.get("labels", [event.get("label")])) - {None}


def test_each_cutoff_counts_the_answers_that_reach_it(tmp_path):
    events = made_up(600)
    answers = list(zip(events, served(tmp_path, events), strict=True))
    for cutoff in evaluated(write(tmp_path / "a.jsonl", events))["cutoffs"]:
        reaching = [(e, a) for e, a in answers if a["label"] and a["confidence"] >= cutoff["confidence"]]
        right = sum(e["label"] == a["label"] for e, a in reaching)
        assert (cutoff["answers"], cutoff["coverage"]) == (len(reaching), len(reaching) / 600)
        assert cutoff["precision"] == pytest.approx(right / len(reaching))
        interval = stats.binomtest(right, len(reaching)).proportion_ci(method="wilson")
        assert cutoff["least_precision"] == pytest.approx(interval.low, abs=1e-4)


@pytest.mark.parametrize("mode", ["single", "multi", "multi, never empty"])
def test_the_setting_for_a_target_gives_it(tmp_path, mode):
    events = [e for e in made_up(1500, multi_label=mode != "single") if mode == "multi" or labels_of(e)]
    for event in events[::4] + events[1::4] + events[2::4]:  # These are easy.
        event["text"] += "".join(f" sure{label}" for label in sorted(labels_of(event))) + " easy"
    if mode == "multi":  # A worker gives no empty list until it has learned one.
        events.insert(0, {"text": "nothing", "labels": []})
    settings = [f"model.multi_label={mode != 'single'}"]
    targets = evaluated(write(tmp_path / "a.jsonl", events), "--set", settings[0])["targets"]
    target = next(each for each in reversed(targets) if each["cutoff"])
    answers = served(tmp_path, events, [*settings, target["setting"]])
    given = sum(len(labels_of(answer)) for answer in answers)
    right = sum(len(labels_of(e) & labels_of(a)) for e, a in zip(events, answers, strict=True))
    assert given == pytest.approx(target["cutoff"]["answers"], abs=1)
    assert right / given == pytest.approx(target["cutoff"]["precision"], abs=0.005)
    assert target["precision"] <= target["cutoff"]["precision"] < target["precision"] + 0.02


def test_a_few_right_answers_prove_no_high_precision(tmp_path):
    events = [{"text": f"word {n}", "label": "a"} for n in range(30)]
    targets = evaluated(write(tmp_path / "a.jsonl", events))["targets"]
    assert [each["setting"] for each in targets] == ["abstain.min_confidence=0"] * 2 + [None]
