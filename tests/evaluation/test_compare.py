import sys

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from stream_cls.errors import StreamClsError
from stream_cls.evaluation import batch_models
from stream_cls.evaluation.reading import read_examples
from stream_cls.evaluation.splits import hold_out
from stream_cls.settings import Settings
from tests.encoder.examples import MODEL, TAUGHT, UNSEEN
from tests.evaluation.history import evaluated, flags_for, invoke, made_up, noise, without_copies, write


@pytest.fixture(autouse=True)
def few_trees(monkeypatch):
    monkeypatch.setattr(batch_models, "TREES", 20)


def compared(path, *flags):
    return {each["model"]: each for each in evaluated(path, "--compare", *flags)["comparison"]}


def test_each_model_scores_as_it_does_alone_on_the_same_split(tmp_path):
    events = without_copies(made_up(600))
    path = write(tmp_path / "a.jsonl", events)
    models = compared(path, "--holdout", 0.5, "--set", "abstain.min_confidence=0.9")
    assert len(models) == 6 and all(
        each["seconds"] > 0 and each["accuracy"] > 0.5 for each in models.values()
    )
    for name, kind in (("blend", "blend"), ("Naive Bayes", "naive_bayes"), ("log-linear", "logistic")):
        alone = evaluated(path, "--holdout", 0.5, "--set", f"model.kind={kind}")["figures"]["macro_f1"]
        assert models[f"stream-cls {name}"]["macro_f1"]["value"] == alone

    learned, tested = hold_out(read_examples(path, Settings())[0], 0.5, shuffle=True, seed=0)
    texts, labels = (np.array([event[key] for event in events]) for key in ("text", "label"))
    pipeline = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LinearSVC())
    true, said = labels[tested], pipeline.fit(texts[learned], labels[learned]).predict(texts[tested])
    svm = models["scikit-learn linear SVM"]
    f1 = svm["macro_f1"]
    assert f1["value"] == pytest.approx(f1_score(true, said, average="macro"))
    assert svm["lead"]["value"] == pytest.approx(
        f1["value"] - models["stream-cls blend"]["macro_f1"]["value"]
    )
    draws = np.random.default_rng(5).integers(300, size=(100, 300))
    spread = np.std([f1_score(true[each], said[each], average="macro") for each in draws])
    assert f1["high"] - f1["value"] == pytest.approx(1.96 * spread, rel=0.25)


def test_copies_help_no_model(tmp_path):
    summary = evaluated(write(tmp_path / "a.jsonl", noise(100) * 3), "--compare")
    assert summary["method"]["folds"] == 5
    assert all(each["accuracy"] < 0.5 for each in summary["comparison"])


def test_all_learn_several_labels_and_chinese_within_html(tmp_path):
    rng, signs = np.random.default_rng(0), {"a": "好", "b": "差", "c": "慢"}
    events = []
    for _ in range(200):
        labels = [label for label in signs if rng.random() < 0.5]
        text = rng.permutation([*map(signs.get, labels), *rng.choice(list("一二三四五六七八"), 3)])
        events.append({"text": f"<p>{''.join(text)}</p>", "labels": labels})
    models = compared(write(tmp_path / "a.jsonl", events), "--folds", 2, "--set", "model.multi_label=true")
    assert all(each["macro_f1"]["value"] > 0.8 for each in models.values())


def test_the_encoder_stands_beside_the_words_alone(tmp_path):
    flags = flags_for([f"features.encoder={MODEL}", "encoder.descriptions.Food=cooking and eating"])
    models = compared(write(tmp_path / "a.jsonl", TAUGHT + UNSEEN), "--holdout", 0.25, "--no-shuffle", *flags)
    assert list(models)[:2] == ["stream-cls blend with encoder", "stream-cls blend"]
    assert models["stream-cls blend"]["lead"]["value"] < 0


@pytest.mark.parametrize(
    ("events", "flags"),
    [
        (made_up(2), []),
        ([{"text": text, "label": "a"} for text in "wxyz"], []),
        ([{"text": text, "labels": []} for text in "wxyz"], ["--set", "model.multi_label=true"]),
        ([{"text": text, "labels": ["a"]} for text in "wxyz"], ["--set", "model.multi_label=true"]),
    ],
)
def test_the_smallest_files_give_a_table_and_a_verdict(tmp_path, events, flags):
    path, report = write(tmp_path / "a.jsonl", events), tmp_path / "r.html"
    terminal = invoke("evaluate", path, "--compare", "--folds", 2, "--report", report, *flags).stdout
    for shown in (terminal, report.read_text(encoding="utf-8")):
        assert "scikit-learn random forest" in shown and "ahead of yours" in shown


def test_without_scikit_learn_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(StreamClsError, match=r"\.\[compare\]"):
        invoke("evaluate", tmp_path / "a.jsonl", "--compare")
