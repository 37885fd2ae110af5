"""The kernels against plain twins, scikit-learn and river."""

from collections import Counter

import numpy as np
import pytest
from river import linear_model, optim
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.naive_bayes import ComplementNB, MultinomialNB

from stream_cls.batch import Documents
from stream_cls.engine import explain
from tests.engine.streams import Harness, labelled, unlabelled
from tests.models.plain import NO_EXTRAS, PLAIN_LOGISTIC, DefaultBlend, DenseLinear


def assert_same(said, expected, tolerance=2e-4):
    for prediction, probabilities in zip(said, expected, strict=True):
        assert prediction["probabilities"] == pytest.approx(probabilities, abs=tolerance)


@pytest.mark.parametrize("classes", [2, 5, 11, 27])
def test_the_default_blend_matches_its_twin(classes):
    late = [event | {"label": "late"} for event in labelled(5, seed=1)]
    events, twin = labelled(400, classes) + late + labelled(30, classes, seed=2), DefaultBlend()
    named = {event["label"]: 1 for event in events}  # So that no class is put on probation.
    expected = [twin.predict_then_learn(event["text"], event["label"]) for event in events]
    assert_same(Harness(**NO_EXTRAS, model__class_weights=named).send(events), expected)


@pytest.mark.parametrize(
    ("variant", "reference"), [("multinomial", MultinomialNB), ("complement", ComplementNB)]
)
@pytest.mark.parametrize("counts", ["count", "presence"])
def test_naive_bayes_matches_scikit_learn(variant, reference, counts):
    events = labelled(260, 10, clarity=0.2, shares=range(1, 11))
    train, test = events[:200], unlabelled(events[200:])
    weights = np.random.default_rng(0).choice([0.5, 1, 3], 200)
    bayes = {"variant": variant, "counts": counts, "alpha": 1}
    harness = Harness(**NO_EXTRAS, model__kind="naive_bayes", naive_bayes=bayes)
    harness.send([event | {"weight": weight} for event, weight in zip(train, weights, strict=True)])
    words = CountVectorizer(analyzer=str.split, binary=counts == "presence")
    fitted = reference(alpha=1).fit(
        words.fit_transform(e["text"] for e in train), [e["label"] for e in train], sample_weight=weights
    )
    rows = fitted.predict_proba(words.transform(e["text"] for e in test))
    assert_same(harness.send(test), [dict(zip(fitted.classes_, row, strict=True)) for row in rows])


def test_multi_label_naive_bayes_is_one_scikit_learn_model_a_class():
    events = labelled(240, 3, clarity=0.2)
    tags = [[e["label"]][: i % 5] + ["extra"] * ("c1" in e["text"]) for i, e in enumerate(events[:200])]
    harness = Harness(**NO_EXTRAS, model__kind="naive_bayes", model__multi_label=True)
    harness.send([{"text": e["text"], "labels": own} for e, own in zip(events, tags, strict=False)])
    words = CountVectorizer(analyzer=str.split, binary=True)
    train, test = words.fit_transform(e["text"] for e in events[:200]), unlabelled(events[200:])
    said = harness.send(test)
    for label in ("k0", "k1", "k2", "extra"):
        y = np.array([label in own for own in tags])
        fitted = MultinomialNB(alpha=0.1, class_prior=(np.bincount(y) + 1) / 202).fit(train, y)
        expected = fitted.predict_proba(words.transform(e["text"] for e in test))[:, 1]
        assert [each["probabilities"][label] for each in said] == pytest.approx(expected, abs=2e-4)


def test_plain_sgd_matches_river():
    # River gives a class no gradient in the step that meets it first, so both meet all on a wordless text.
    introductions = [{"text": "intro", "label": f"k{c}"} for c in range(4)]
    harness = Harness(**PLAIN_LOGISTIC, logistic__optimiser="sgd", logistic__rate=0.1)
    harness.send(introductions)
    theirs, expected, events = linear_model.SoftmaxRegression(optim.SGD(0.1)), [], labelled(300)
    for event in introductions:
        theirs.learn_one({}, event["label"])
        theirs.weights[event["label"]]
    for event in events:
        x = Counter(event["text"].split())
        expected.append(theirs.predict_proba_one(x))
        theirs.learn_one(x, event["label"])
    assert_same(harness.send(events), expected)


@pytest.mark.parametrize(
    "recipe",
    [
        {"optimiser": "sgd", "rate": 0.2, "bias_rate": 0.05},
        {"optimiser": "sgd", "rate": 0.2, "l2": 0.02},
        {"optimiser": "sgd", "rate": 0.2, "l1": 0.003},
        {"optimiser": "sgd", "rate": 0.3, "l1": 0.002, "l2": 0.01, "power": 0.5},
        {"optimiser": "sgd", "rate": 0.3, "l1": 0.002, "l2": 0.01, "power": 1, "batch_size": 5},
        {"optimiser": "sgd", "rate": 0.125, "loss": "hinge", "margin": 1},
        {"optimiser": "adagrad", "rate": 0.5, "margin": 1.5, "l2": 0.01},
        {"optimiser": "adagrad", "rate": 0.5, "batch_size": 4},
        {"optimiser": "rmsprop", "rate": 0.01, "l2": 0.01},
        {"optimiser": "adam", "rate": 0.05, "l2": 0.1},
        {"optimiser": "adamw", "rate": 0.05, "l2": 0.1},
    ],
    ids=str,
)
def test_each_loss_optimiser_and_penalty_matches_a_dense_twin(recipe):
    # All classes come first, in whole mini-batches, because a wider table ends a mini-batch early.
    twin, weights = DenseLinear(**recipe), np.random.default_rng(0).choice([0.5, 1, 2], 200).tolist()
    events = [{"text": f"intro{c}", "label": f"k{c}"} for c in range(2)]
    events += labelled(198, classes=2 if "batch_size" in recipe else 4)
    schedule = {0: "constant", 0.5: "inverse_sqrt", 1: "inverse"}[recipe.get("power", 0)]
    logistic = {key: value for key, value in recipe.items() if key != "power"}
    harness = Harness(**PLAIN_LOGISTIC, logistic={**logistic, "schedule": schedule, "schedule_steps": 50})
    events = [event | {"weight": weight} for event, weight in zip(events, weights, strict=True)]
    expected = [twin.predict_then_learn(*event.values()) for event in events]
    assert_same(harness.send(events), expected, 1e-3)


def test_tf_idf_matches_scikit_learn():
    events, weighting = labelled(100), {"idf_power": 1, "specificity": False}
    harness = Harness(**NO_EXTRAS, weighting=weighting)
    harness.send(events)
    words = TfidfVectorizer(analyzer=str.split, sublinear_tf=True).fit(e["text"] for e in events)
    text = "t1w1 c3 c3 c3 t2w5"
    expected = words.transform([text]).toarray()[0][[words.vocabulary_[w] for w in ("t1w1", "c3", "t2w5")]]
    assert values_of(harness, text) == pytest.approx(expected, rel=1e-5)


def values_of(harness, text):
    harness.ask(text)
    return harness.model._vector.values[: len(set(text.split()))].tolist()


@pytest.mark.parametrize(
    ("term", "expected"),
    [("presence", [1, 1]), ("count", [3, 1]), ("frequency", [0.75, 0.25]), ("log", [1 + np.log(3), 1])],
)
def test_each_term_weighting(term, expected):
    weighting = {"term": term, "idf_power": 0, "specificity": False, "normalise": False}
    assert values_of(Harness(**NO_EXTRAS, weighting=weighting), "a a b a") == pytest.approx(expected)


@pytest.mark.parametrize("kind", ["blend", "naive_bayes", "logistic"])
def test_document_frequency_limits_silence_a_feature(kind):
    harness = Harness(**NO_EXTRAS, model__kind=kind, weighting={"min_df": 3, "max_df": 0.7})
    events = [{"text": "the good", "label": "a"}, {"text": "the bad", "label": "b"}] * 9
    harness.send([*events, {"text": "the rare", "label": "a"}, {"text": "the rare", "label": "a"}])
    leading = explain(harness.learner, Documents.of([None], ["the rare good"]), 0).classes[0]
    assert [each.form for each in leading.contributions] == ["good"]


@pytest.mark.parametrize("optimiser", ["adagrad", "rmsprop", "adam", "adamw"])
def test_l1_makes_true_zeros(optimiser):
    def zeros(l1):
        harness = Harness(**PLAIN_LOGISTIC, logistic={"optimiser": optimiser, "l1": l1})
        harness.send(labelled(400))
        assert harness.test(labelled(100, seed=1, clarity=0.8)) > 0.9
        return np.mean(harness.model.table.plane("weights")[1:] == 0)

    assert zeros(0) < 0.05 < 0.25 < zeros(0.05)
