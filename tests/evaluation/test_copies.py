"""Copies of a text are counted, and never lie on both sides of a split."""

import pytest

from stream_cls.errors import SettingsError
from stream_cls.evaluation.reading import read_examples
from stream_cls.evaluation.splits import folds_of, hold_out
from stream_cls.settings import Settings
from tests.evaluation.history import evaluated, invoke, noise, served, write

TEXTS = noise(150)
THRICE = [
    event | {"text": form(event["text"])}
    for form in (str, lambda text: f" {text.upper()}\n", "<p>{}</p>".format)
    for event in TEXTS
]


@pytest.mark.parametrize("shuffle", [False, True])
def test_copies_stay_on_one_side(tmp_path, shuffle):
    examples, _ = read_examples(write(tmp_path / "a.jsonl", THRICE), Settings())
    folds = list(folds_of(examples, 5, shuffle=shuffle, seed=3))
    assert sorted(row for fold in folds for row in fold.tested) == list(range(450))
    for learned, tested in [*folds, hold_out(examples, 0.2, shuffle=shuffle, seed=3)]:
        assert (len(learned), len(tested)) == (360, 90)
        assert not set(learned % 150) & set(tested % 150)


def test_random_labels_in_three_copies_score_as_chance(tmp_path):
    summary = evaluated(write(tmp_path / "a.jsonl", THRICE), "--folds", 5)
    assert 0.2 < summary["figures"]["accuracy"] < 0.45
    assert (summary["copies"]["examples"], summary["copies"]["first_accuracy"]) == (300, None)


def test_their_effect_on_progressive_accuracy_is_reported(tmp_path):
    events = [*THRICE, TEXTS[0] | {"label": "other"}, TEXTS[1] | {"title": "Another title"}]
    right = [e["label"] == a["label"] for e, a in zip(events, served(tmp_path, events), strict=True)]
    first, later = (sum(right[:150]) + right[-1]) / 151, sum(right[150:-1]) / 301
    assert evaluated(path := write(tmp_path / "a.jsonl", events))["copies"] == pytest.approx(
        {"examples": 301, "conflicting_texts": 1, "first_accuracy": first, "later_accuracy": later}
    )
    assert f"by {100 * (sum(right) / 452 - first):+.1f} points" in invoke("evaluate", path).stdout


def test_one_text_cannot_be_split(tmp_path):
    with pytest.raises(SettingsError, match="distinct texts: 1,"):
        invoke("evaluate", write(tmp_path / "a.jsonl", TEXTS[:1] * 9), "--folds", 3)
