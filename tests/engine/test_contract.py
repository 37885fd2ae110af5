"""What holds for every model."""

import math
import random

import pytest

from stream_cls.batch import Documents
from stream_cls.engine import explain
from stream_cls.engine.reporting import report_of
from tests.engine.streams import Harness, frozen, labelled, messy, unlabelled

MODELS = {
    "blend": {},
    "multinomial": {"model__kind": "naive_bayes", "naive_bayes__counts": "count"},
    "complement": {"model__kind": "naive_bayes", "naive_bayes__variant": "complement"},
    "logistic": {"model__kind": "logistic", "logistic__bias_rate": 0.02},
    "svm": {"model__kind": "logistic", "logistic__loss": "hinge"},
    "lazy sgd": {"logistic__optimiser": "sgd", "logistic__l1": 1e-5, "logistic__schedule": "inverse_sqrt"},
    "rmsprop": {"logistic__optimiser": "rmsprop"},
    "adam batches": {"logistic__optimiser": "adam", "logistic__batch_size": 7},
    "adamw": {"logistic__optimiser": "adamw", "logistic__l2": 0.01},
    "forgetting": {"model__half_life_labels": 90},
    "deciding": {
        "abstain__target_precision": 0.8,
        "review__share": 0.2,
        "prediction__thresholds": {"k1": 0.3},
    },
    "shadowed": {"shadows": {"words": {"features": {"word_ngrams": 1}}, "nb": {"model.kind": "naive_bayes"}}},
    "multi-label": {"model__multi_label": True},
    "multi-label bayes": {"model__multi_label": True, "model__kind": "naive_bayes"},
    "multi-label svm": {"model__multi_label": True, "logistic__loss": "hinge"},
}


@pytest.fixture(params=MODELS)
def changes(request):
    return {"model__memory_mib": 1, **MODELS[request.param]}


def stream_for(changes, count=1500):
    return messy(count, multi_label=changes.get("model__multi_label", False))


def test_an_untrained_model_answers(changes):
    said = Harness(**changes).ask("hello")
    assert not said.get("label") and not said.get("labels")
    assert (said["confidence"], said["probabilities"], said["model_version"]) == (0, {}, 0)


def test_it_learns(changes):
    harness, events = Harness(**changes), labelled(800, clarity=0.6)
    harness.send(events[:600])
    said = harness.send(unlabelled(events[600:]))
    tops = [next(iter(each["probabilities"])) for each in said]
    assert sum(top == event["label"] for top, event in zip(tops, events[600:], strict=True)) > 190


def test_batch_boundaries_and_restarts_change_nothing(changes, tmp_path):
    events, rng = stream_for(changes), random.Random(1)
    whole, broken = Harness(**changes), Harness(**changes)
    expected, got, start = whole.raw(events), b"", 0
    while start < len(events):
        size = rng.choice([1, 1, 2, 7, 150])
        got += broken.raw(events[start : start + size])
        start += size
        if rng.random() < 0.3:
            broken.restart(tmp_path)
    assert got == expected
    assert broken.reviews == whole.reviews
    assert frozen(broken.learner.snapshot()) == frozen(whole.learner.snapshot())


def test_predicting_changes_nothing(changes):
    harness = Harness(**changes)
    harness.send(stream_for(changes, 300))
    before = frozen(harness.learner.snapshot())
    harness.learner.predict(Documents.of([None, "new"], ["t1w1 t1w2 unseen", "words"]))
    assert frozen(harness.learner.snapshot()) == before
    harness.send(unlabelled(labelled(50)))
    assert frozen(harness.learner.snapshot()["models"]) == before["models"]


def test_a_label_does_not_change_its_own_prediction(changes):
    taught, asked = Harness(**changes), Harness(**changes)
    for harness in (taught, asked):
        harness.send(stream_for(changes, 300))
    assert taught.send([{"text": "t1w1 novel", "label": "brand new"}]) == asked.send([{"text": "t1w1 novel"}])


def test_memory_stays_within_its_budget(changes):
    harness = Harness(**changes)
    harness.send(stream_for(changes, 3000))
    assert 2**17 < harness.model.table.bytes_used <= 2**20


def test_extreme_weights_leave_every_number_finite(changes):
    harness, rng = Harness(**changes), random.Random(2)
    events = [event | {"weight": rng.choice([1e-6, 1e6])} for event in labelled(300)]
    said = harness.send([*events, {"text": "t1w1 " * 3000, "label": "k2", "weight": 1e6}, *labelled(5)])
    assert not harness.dead_letters
    assert all(0 <= p <= 1 for each in said for p in each["probabilities"].values())
    assert all(math.isfinite(plane.sum()) for plane in harness.model.table.planes())
    assert math.isfinite(report_of(harness.learner).log_loss)


@pytest.mark.parametrize("text", ["t1w1 c2 t0w3 c9 unseen", "nothing known at all here c1", ""])
def test_contributions_and_bias_add_up_to_the_probabilities(changes, text):
    harness = Harness(**changes, model__class_weights={"k0": 2})
    harness.send(labelled(300))
    classes = explain(harness.learner, Documents.of([None], [text]), 0, top=4).classes
    scores = [each.bias + sum(part.value for part in each.contributions) for each in classes]
    assert scores == pytest.approx([each.score for each in classes])
    odds = [math.exp(score) for score in scores]
    expected = [o / (1 + o if changes.get("model__multi_label") else sum(odds)) for o in odds]
    assert [each.probability for each in classes] == pytest.approx(expected, abs=1e-4)
    assert len(classes) == 4
