"""Runs in a pool against runs in their rows, and the contract of a model under both."""

import random

import numpy as np
import pytest

from stream_cls.batch import Documents
from stream_cls.engine import explain
from stream_cls.engine.reporting import report_of
from stream_cls.models import attribution, table
from tests.engine.streams import Harness, frozen, labelled, settings_with, text_about, unlabelled
from tests.models.plain import NO_EXTRAS, WORDS_ONLY, DefaultBlend
from tests.models.test_references import assert_same

CLASSES = 140
HINGE = {"model__kind": "logistic", "logistic__loss": "hinge"}
# Under these, every class that a step changes gets an entry, so the pool loses nothing.
LOSSLESS = {
    "blend": {"logistic__min_gradient": 0},
    "multi-label": {"logistic__min_gradient": 0, "model__multi_label": True},
    "multinomial": {"model__kind": "naive_bayes", "naive_bayes__counts": "count"},
    "complement": {"model__kind": "naive_bayes", "naive_bayes__variant": "complement"},
    "interpolated": {"model__kind": "naive_bayes", "naive_bayes__variant": "interpolated"},
    "multi-label bayes": {"model__kind": "naive_bayes", "model__multi_label": True},
    "adagrad": HINGE | {"model__half_life_labels": 200},
    "lazy sgd": HINGE | {"logistic__optimiser": "sgd", "logistic__l1": 1e-4, "logistic__l2": 1e-3},
    "rmsprop": HINGE | {"logistic__optimiser": "rmsprop"},
    "adam batches": HINGE | {"logistic__optimiser": "adam", "logistic__batch_size": 7},
}


def introductions(classes=CLASSES):
    return [{"text": f"intro{c}", "label": f"k{c}"} for c in range(classes)]


def mixed(count, new_words=0, seed=0):
    """Classes keep coming, and labels are weighted, corrected, retracted and now and then lopsided."""
    rng, events = random.Random(seed), []
    for i in range(count):
        topic = 0 if i % 500 > 440 else rng.randrange(2 + min(i, CLASSES + 40))
        words = [text_about(topic, rng), *(f"{rng.getrandbits(24):x}" for _ in range(new_words))]
        events.append(
            {"id": str(i), "text": " ".join(words), "label": f"k{topic}", "weight": rng.uniform(0.5, 2)}
        )
        earlier = {"id": str(rng.randrange(i + 1))}
        events += rng.choice([[]] * 8 + [[earlier | {"label": "k1"}], [earlier | {"retract": True}]])
    return events


def in_rows(monkeypatch, events, **changes):
    """Teach a model that keeps every run in its row, as format 1 did."""
    with monkeypatch.context() as patch:
        patch.setattr(table, "FEW_CLASSES", 10_000)
        harness = Harness(**changes)
        said = harness.send(events)
    assert not harness.model.table.layout.pooled
    return harness, said


def confidences(predictions):
    return [each["confidence"] for each in predictions]


def test_the_default_blend_matches_its_twin(monkeypatch):
    monkeypatch.setattr(table, "FEW_CLASSES", 32)
    events, twin = introductions(34) + labelled(300, 34), DefaultBlend(most_listed=8)
    expected = [twin.predict_then_learn(event["text"], event["label"]) for event in events]
    assert_same(Harness(**NO_EXTRAS).send(events), expected)
    assert {len(each) > 8 for each in twin.entries.values()} == {True, False}


@pytest.mark.parametrize("name", LOSSLESS)
def test_a_pool_answers_as_rows_do(name, monkeypatch):
    changes, events = LOSSLESS[name] | WORDS_ONLY, mixed(700)
    rows, expected = in_rows(monkeypatch, events, **changes)
    pooled = Harness(**changes)
    assert confidences(pooled.send(events)) == pytest.approx(confidences(expected), abs=1e-3)
    assert pooled.model.table.layout.pooled
    assert np.array_equal(pooled.model.table.plane("counts"), rows.model.table.plane("counts"))


@pytest.mark.parametrize(
    "name", ["default", "multi-label", "complement", "lazy sgd", "adam batches", "adagrad"]
)
def test_batches_and_restarts_change_nothing_while_the_budget_bites(name, tmp_path):
    changes, events, rng = (
        LOSSLESS.get(name, {}) | {"model__memory_mib": 1},
        mixed(1200, 10),
        random.Random(1),
    )
    whole, broken, got, start = Harness(**changes), Harness(**changes), b"", 0
    while start < len(events):
        size = rng.choice([1, 2, 7, 150])
        got += broken.raw(events[start : start + size])
        start += size
        assert broken.model.table.bytes_used <= 1.02 * 2**20
        if rng.random() < 0.2:
            broken.restart(tmp_path)
    assert got == whole.raw(events)
    assert frozen(broken.learner.snapshot()) == frozen(whole.learner.snapshot())
    assert whole.model.table.layout.pooled and report_of(whole.learner).table_rows < 20_000


def test_memory_follows_what_was_learned():
    harness, classes = Harness(model__memory_mib=8), 1000
    harness.send(introductions(classes) + labelled(6000, classes, clarity=0.7))
    report = report_of(harness.learner)
    assert report.table_rows * classes * 8 > 30 * 2**23
    assert report.table_rows < report.table_capacity
    assert harness.test(labelled(300, classes, seed=1, clarity=0.7)) > 0.95


def test_multi_label_steps_do_not_enter_every_class():
    harness = Harness(model__multi_label=True, model__memory_mib=64)
    harness.send(introductions(500) + labelled(1500, 500, clarity=0.7))
    assert harness.model.table.bytes_used < 300 * report_of(harness.learner).table_rows


def test_retracting_every_label_leaves_no_count():
    harness, events = Harness(), mixed(600)
    harness.send(events)
    assert harness.model.table.layout.pooled and harness.model.table.plane("counts").any()
    harness.send([{"id": event["id"], "retract": True} for event in events if "text" in event])
    assert not harness.model.table.plane("counts").any()


def test_classes_are_merged_dropped_and_swapped_as_in_a_matrix():
    harness = Harness(**WORDS_ONLY)
    harness.send(introductions() + labelled(900, CLASSES))
    model = harness.model
    counts, weights = (model.table.plane(name)[:, :CLASSES] for name in ("counts", "weights"))
    shares = counts[:, [3, 9]] + 0.01 * model.columns.labels[[3, 9]] / model.columns.labels.sum()
    weights[:, 9] = np.average(weights[:, [3, 9]], axis=1, weights=shares)
    counts[:, 9] += counts[:, 3]
    model.merge_class(3, 9)
    model.drop_class(0)
    model.table.move_classes(np.roll(np.arange(CLASSES - 2), -1))
    for name, before in (("counts", counts), ("weights", weights)):
        expected = np.roll(np.delete(before, [0, 3], axis=1), 1, axis=1)
        np.testing.assert_allclose(model.table.plane(name)[:, : CLASSES - 2], expected, atol=1e-5)


@pytest.mark.parametrize("name", ["default", "multi-label", "adam batches"])
def test_a_table_of_format_1_moves_into_a_pool_with_the_same_answers(name, monkeypatch, tmp_path):
    changes = LOSSLESS.get(name, {}) | WORDS_ONLY | {"model__memory_mib": 2}
    harness, _ = in_rows(monkeypatch, mixed(600, 2), **changes)
    test, rows = unlabelled(labelled(50, CLASSES, seed=1)), report_of(harness.learner).table_rows
    expected = harness.send(test)
    harness.restart(tmp_path)
    assert harness.model.table.layout.pooled and report_of(harness.learner).table_rows == rows
    assert_same(harness.send(test), [each["probabilities"] for each in expected])


def test_a_pool_opens_under_another_budget(tmp_path):
    harness, test = Harness(), labelled(200, CLASSES, seed=1, clarity=0.7)
    harness.send(introductions() + labelled(5000, CLASSES, clarity=0.7))
    expected = harness.raw(unlabelled(test))
    harness.restart(tmp_path, settings_with(model__memory_mib=64))
    assert harness.raw(unlabelled(test)) == expected and harness.model.table.bytes_used > 2**20
    harness.restart(tmp_path, settings_with(model__memory_mib=1))
    assert harness.model.table.bytes_used <= 2**20
    assert harness.test(test) > 0.95


@pytest.mark.parametrize("multi_label", [False, True])
def test_the_most_telling_features_are_found_a_part_at_a_time(multi_label, monkeypatch):
    harness = Harness(model__multi_label=multi_label, **WORDS_ONLY)
    harness.send(introductions() + (events := labelled(400, CLASSES)))
    model, text = harness.model, " ".join(event["text"] for event in events[:100])
    features = harness.learner.served_by.featuriser.transform(Documents.of([None], [text]))
    _, lifts = model.contributions(features, np.arange(CLASSES), doubting=False)
    lifts -= 0 if multi_label else lifts.mean(axis=1, keepdims=True)
    telling = lifts * np.log1p(model.table.rows[model.look_up(features), table.DOCUMENTS])[:, None]
    monkeypatch.setattr(attribution, "_CELLS_AT_ONCE", 50 * CLASSES)
    for own, chosen in zip(telling.T, model.most_telling(features, 3)[1], strict=True):
        assert own[chosen] == pytest.approx(np.sort(own[own > 0])[::-1][:3], abs=1e-4)


def test_the_mistakes_of_a_young_model_are_not_taken_for_complaints():
    """Eight classes share each topic's words, so the first of them is answered too surely."""
    harness, rng = Harness(), random.Random(0)
    harness.send([e | {"label": f"{e['label']}/{rng.randrange(8)}"} for e in labelled(2000, 60, clarity=0.8)])
    assert harness.learner.notices.counts["complaint"] == 0


def test_an_explanation_adds_up():
    harness = Harness(prediction__top=2)
    harness.send(introductions() + labelled(900, CLASSES))
    first, second = explain(harness.learner, Documents.of([None], ["t1w1 t2w3 c1 c2 t1w4"]), 0, top=2).classes
    assert first.score - second.score == pytest.approx(
        np.log(first.probability / second.probability), abs=1e-3
    )
