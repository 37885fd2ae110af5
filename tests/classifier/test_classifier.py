import copy
import doctest
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from river import base, checks, evaluate, metrics

from stream_cls import Classifier, SettingsError, StateError
from stream_cls.classifier import MultiLabelClassifier, estimator, multi_label
from tests.engine.streams import Harness, labelled

EVENTS = labelled(400, clarity=0.3)
TEXTS, LABELS = [e["text"] for e in EVENTS], [e["label"] for e in EVENTS]


def trained(settings=None):
    model = Classifier(settings)
    model.learn_many(TEXTS, LABELS)
    return model


def test_the_example_in_its_docstring_runs():
    assert doctest.testmod(estimator) == (0, 4)
    assert doctest.testmod(multi_label) == (0, 3)


def test_it_answers_as_the_worker_does():
    model = Classifier()
    for event, expected in zip(EVENTS, Harness(prediction__top=4).send(EVENTS), strict=True):
        assert model.predict_one(event["text"]) == expected["label"]
        assert model.predict_proba_one(event) == pytest.approx(expected["probabilities"], abs=1e-6)
        assert model.learn_one(event["text"], event["label"]) is None


@pytest.mark.parametrize("metric", [metrics.Accuracy(), metrics.MacroF1(), metrics.ROCAUC()], ids=type)
def test_rivers_progressive_validation_with_boolean_labels(metric):
    stream = [({"body": e["text"]}, e["label"] == "k1") for e in labelled(400, classes=2)]
    model = Classifier(on="body")
    assert isinstance(model, base.Classifier)
    assert evaluate.progressive_val_score(stream, model, metric, delay=3).get() > 0.85


def test_labels_that_are_equal_in_python_are_one_class():
    model = Classifier()
    model.learn_many(["yes", "yes please", "no", "no thanks"], [True, 1, 0, False])
    probabilities = model.predict_proba_one("yes")
    assert list(map(repr, probabilities)) == ["True", "0"]
    assert sum(probabilities.values()) == pytest.approx(1)
    several = Classifier({"model.multi_label": True})
    several.learn_many(["yes", "no"] * 5, [[1, True], []] * 5)
    assert several.predict_one("yes") == [1]


def test_a_batch_equals_a_loop():
    looped = Classifier()
    for i, (text, label) in enumerate(zip(TEXTS, LABELS, strict=True)):
        looped.learn_one(text, label, w=1 + i % 2)
    batched = Classifier()
    batched.learn_many(np.array(TEXTS), np.array(LABELS), [1, 2] * 200)
    assert batched.predict_proba_many(TEXTS) == [looped.predict_proba_one(text) for text in TEXTS]
    assert batched.predict_many(TEXTS) == [looped.predict_one(text) for text in TEXTS]
    assert batched.predict_many([]) == []


def test_pandas_in_gives_pandas_out():
    frame = pd.DataFrame({"text": TEXTS, "title": np.nan}, index=range(7, 407))
    model = Classifier()
    model.learn_many(frame, pd.Series([int(label[1]) for label in LABELS]))
    assert model.predict_many(frame["text"]).to_dict() == {
        i: int(label[1]) for i, label in enumerate(trained().predict_many(TEXTS), 7)
    }
    assert sorted(model.predict_proba_many(frame).columns) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "frame", [pl.DataFrame, pa.table, lambda columns: pd.DataFrame(columns).convert_dtypes()], ids=range(3)
)
def test_any_frame_that_river_takes_is_answered_in_kind(frame):
    data = frame({"text": TEXTS, "title": ["", None] * 200, "label": LABELS})
    model, plain = Classifier(), trained()
    model.learn_many(data, data["label"])
    for given in (data, data["text"]):
        answers, probabilities = model.predict_many(given), model.predict_proba_many(given)
        assert (type(answers), type(probabilities)) == (type(data["text"]), type(data))
        assert np.array(answers).tolist() == plain.predict_many(TEXTS)
        assert np.array(probabilities["k1"]).tolist() == [p["k1"] for p in plain.predict_proba_many(TEXTS)]
    assert len(Classifier().predict_many(data)) == 400
    with pytest.raises(ValueError, match="label is empty"):
        model.learn_many(data, frame({"label": ["a", None] * 200})["label"])


def test_rivers_multi_label_form():
    verdicts = [{"k1": label == "k1", "odd": label in ("k1", "k3"), "never": False} for label in LABELS]
    listed, framed = Classifier({"model.multi_label": True}), Classifier({"model.multi_label": True})
    listed.learn_many(TEXTS, [[label for label in each if each[label]] for each in verdicts])
    framed.learn_many(TEXTS, pd.DataFrame(verdicts))
    assert framed.predict_proba_many(TEXTS) == listed.predict_proba_many(TEXTS)
    with pytest.raises(ValueError, match="True or False"):
        framed.learn_one("hi", {"k1": "no"})

    model, stream = MultiLabelClassifier(), list(zip(TEXTS, verdicts, strict=True))
    assert evaluate.progressive_val_score(stream, model, metrics.multioutput.ExactMatch()).get() > 0.6
    model, text = copy.deepcopy(model), "t3w1 t3w2 t3w3"
    assert model.predict_one(text) == {"k1": False, "odd": True, "never": False}
    assert model.predict_many([text]) == [model.predict_one(text)]
    odd = listed.predict_proba_one(text)["odd"]
    assert model.predict_proba_one(text)["odd"] == {True: odd, False: 1 - odd}


def test_a_clone_with_attributes_carries_on_alone():
    model = trained()
    model.predict_one("so that the shortcut is bound")
    clone, before = model.clone({"on": "body"}, include_attributes=True), model.predict_proba_many(TEXTS)
    assert [clone.predict_proba_one({"body": text}) for text in TEXTS] == before
    clone.retract_one(TEXTS[0])
    clone.learn_one("brand new", "k0")
    assert (clone.model_version, model.model_version, model.predict_proba_many(TEXTS)) == (402, 400, before)


# They take away a document's text, which is an error here, or need features that are numbers.
CANNOT_APPLY = {
    "check_emerging_features",
    "check_disappearing_features",
    "check_learn_many_matches_learn_one",
}


def test_rivers_own_checks_on_text(monkeypatch):
    stream = [({"text": text}, label) for text, label in zip(TEXTS[:60], LABELS, strict=False)]
    monkeypatch.setattr(checks, "_yield_datasets", lambda model, scale=1: [stream])
    model = Classifier({"model.memory_mib": 1})
    applied = [check for check in checks.yield_checks(model) if check.__name__ not in CANNOT_APPLY]
    for check in applied:
        check(model.clone())
    assert len(applied) > 25


def test_save_load_and_continue_equals_never_stopping(tmp_path):
    labels = [label == "k1" for label in LABELS]
    whole = Classifier({"features.word_ngrams": 3}, on="body")
    whole.learn_many(TEXTS[:200], labels[:200])
    whole.save(tmp_path / "model")
    models = [whole, Classifier.load(tmp_path / "model"), copy.deepcopy(whole)]
    for model in models:
        model.retract_one({"body": TEXTS[0]})
        model.learn_many(TEXTS[200:], labels[200:])
    first, *others = (model.predict_proba_many(TEXTS) for model in models)
    assert others == [first, first] and set(first[0]) == {True, False}
    assert models[1].clone().predict_proba_one("anything") == {}


def test_a_file_that_is_no_model_is_refused(tmp_path):
    (tmp_path / "model").write_text("hello")
    for path in (tmp_path / "model", tmp_path / "missing", tmp_path):
        with pytest.raises(StateError):
            Classifier.load(path)


def test_correcting_and_retracting_undo_naive_bayes():
    clean, mended = trained({"model.kind": "naive_bayes"}), trained({"model.kind": "naive_bayes"})
    clean.learn_one("one more", "k0", w=2)
    mended.learn_one("one more", "k1", w=2)
    mended.learn_one("a mistake", "k9")
    mended.correct_one("one more", "k0")
    mended.retract_one("a mistake")
    assert mended.predict_proba_one("one mistake t1w1") == pytest.approx(
        clean.predict_proba_one("one mistake t1w1")
    )
    assert mended.model_version == 404
    with pytest.raises(ValueError, match="not among the last 100,000"):
        mended.retract_one("a mistake")


def test_only_the_last_documents_are_remembered():
    model = Classifier(remember=10)
    model.learn_many(TEXTS, LABELS)
    model.retract_one(TEXTS[-10])
    with pytest.raises(ValueError, match="not among the last 10 "):
        model.retract_one(TEXTS[-11])


def test_it_abstains():
    model = trained({"abstain.min_confidence": 0.9})
    assert model.predict_many(["t1w1 t1w2 t1w3 t1w4", "c1 c2", "qzx"]) == ["k1", None, None]


def test_multi_label_and_further_fields():
    model = Classifier({"model.multi_label": True, "features.fields": ["from.name"]})
    for _ in range(20):
        model.learn_one({"text": "hi", "from": {"name": "ann"}}, {1, "work"})
        model.learn_one({"text": "hi", "from": {"name": "bob"}}, [])
    assert set(model.predict_one({"text": "hi", "from": {"name": "ann"}})) == {1, "work"}
    assert model.predict_one({"text": "hi", "from": {"name": "bob"}}) == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.learn_one({"body": "hi"}, "a"), "neither 'text' nor 'title'"),
        (lambda m: m.learn_one(7, "a"), "string or a dictionary"),
        (lambda m: m.learn_one("hi", None), "label is empty"),
        (lambda m: m.learn_one("hi", ["a", "b"]), "model.multi_label"),
        (lambda m: m.learn_one("hi", object()), "not object"),
        (lambda m: m.learn_one("hi", "a", w=float("nan")), "a weight is from"),
        (lambda m: m.learn_one("\ud800", "a"), "surrogates not allowed"),
        (lambda m: m.learn_many(["a", "b"], ["x"]), "2 documents, 1 labels"),
        (lambda m: m.learn_many("ab", "xy"), "but got one"),
        (lambda m: m.learn_many(["a", "b", "c"], ["x", "y", "z"]), "model.max_classes"),
    ],
)
def test_bad_input_is_refused_before_anything_changes(call, message):
    model = Classifier({"model.max_classes": 2})
    with pytest.raises((TypeError, ValueError), match=message):
        call(model)
    assert model.model_version == 0


def test_an_unknown_setting_is_named():
    with pytest.raises(SettingsError, match=r"did you mean model\.kind"):
        Classifier({"model.kinds": "blend"})


def test_a_full_table_makes_room_even_while_the_program_ends():
    program = """
import atexit
from stream_cls import Classifier
model = Classifier({"model.memory_mib": 1})
model.learn_one("first", "a")
model.predict_one("first")
texts = [" ".join(f"w{i}x{j}" for j in range(50)) for i in range(1000)]
atexit.register(lambda: print(model.learn_many(texts, ["a", "b"] * 500) or model.model_version))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "1001\n"
