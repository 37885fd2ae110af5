"""Thresholds, weights, rules, abstention, the review queue, and the JSON that carries the answer."""

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from stream_cls.batch import Documents
from stream_cls.engine.reporting import report_of
from stream_cls.errors import SettingsError
from tests.engine.streams import Harness, accuracy, labelled, unlabelled

TRAIN, TEST = labelled(600, clarity=0.2), labelled(400, seed=1, clarity=0.2)


def answers(train=TRAIN, **changes):
    harness = Harness(prediction__top=4, **changes)
    harness.send(train)
    return harness.send(unlabelled(TEST))


def test_a_threshold_raises_or_lowers_the_bar_of_its_class():
    for said in answers(prediction__thresholds={"K0": 0.9, "k1": 0.2}):
        p = said["probabilities"]
        free = max(("k2", "k3"), key=p.get)
        assert said["label"] == ("k0" if p["k0"] >= 0.9 else "k1" if p["k1"] >= 0.2 else free)
        assert said["confidence"] == p[said["label"]]


def test_a_deep_ranking_begins_like_a_shallow_one():
    events = labelled(600, classes=150)
    shallow, deep = (Harness(prediction__top=top).send(events) for top in (100, 500))
    for few, many in zip(shallow, deep, strict=True):
        assert list(many["probabilities"].items())[:100] == list(few["probabilities"].items())
    assert sum(deep[-1]["probabilities"].values()) == pytest.approx(1, abs=1e-3)


def test_a_class_weight_multiplies_its_odds():
    plain, weighted = (
        answers(drift__forget=False),
        answers(drift__forget=False, model__class_weights={"k0": 3}),
    )
    for before, after in zip(plain, weighted, strict=True):
        p = before["probabilities"]["k0"]
        assert after["probabilities"]["k0"] == pytest.approx(3 * p / (3 * p + 1 - p), abs=1e-4)


@pytest.mark.parametrize("kind", ["blend", "naive_bayes", "logistic"])
def test_balancing_helps_rare_classes(kind):
    skewed = labelled(2000, clarity=0.2, shares=[50, 5, 1, 1])
    plain, balanced = (answers(skewed, model__kind=kind, model__balance=b) for b in (0, 1))
    rare = [i for i, event in enumerate(TEST) if event["label"] in ("k2", "k3")]
    before, after = (
        np.mean([said[i]["label"] == TEST[i]["label"] for i in rare]) for said in (plain, balanced)
    )
    assert after > before + 0.04


def test_a_forced_prediction_names_its_rule_and_never_abstains():
    rules = [{"name": 'the "big" one', "when": '"dollars"', "label": "Spam"}]
    harness = Harness(rules=rules, abstain__min_confidence=0.99)
    said = harness.send([{"text": "ten dollars", "label": "spam"}, {"text": "ten"}])
    assert (said[0]["label"], said[0]["confidence"], said[0]["rule"]) == ("Spam", 1, 'the "big" one')
    assert "rule" not in said[1] and list(said[1]["probabilities"]) == ["Spam"]
    assert report_of(harness.learner).accuracy["served"] == 1


def test_a_rule_without_a_label_is_a_feature_with_a_learned_weight():
    texts = {"a b": "same", "c d": "same", "a d": "mixed", "c b": "mixed"}
    events = [{"text": text, "label": label} for text, label in texts.items()]
    rules = [{"name": "pair", "when": '("a" and "b") or ("c" and "d")'}]
    scores = []
    for harness in (Harness(features__word_ngrams=1, drift__forget=False, rules=own) for own in ([], rules)):
        harness.send(events * 50)
        scores.append(harness.test(events))
    assert scores[0] < scores[1] == 1


def test_multi_label_answers_at_least_one_label_until_an_empty_list_is_taught():
    rules = [{"name": "r", "when": '"urgent"', "label": "rain"}]
    harness = Harness(model__multi_label=True, rules=rules)
    lessons = {
        "wet": ["rain"],
        "gusty": ["wind"],
        "wet gusty": ["rain", "wind"],
        "hot": ["sun"],
        "dry": ["sun"],
    }
    harness.send([{"text": text, "labels": labels} for text, labels in lessons.items()] * 20)
    assert sorted(harness.ask("gusty wet")["labels"]) == ["rain", "wind"]
    assert len(harness.ask("calm")["labels"]) == 1
    harness.send([{"text": "calm", "labels": []}] * 5)
    assert harness.ask("calm")["labels"] == []
    assert harness.ask("urgent wet gusty")["labels"] == ["rain", "wind"]
    with pytest.raises(SettingsError, match="abstain cannot be set"):
        Harness(model__multi_label=True, abstain__min_confidence=0.5)


def test_a_fixed_confidence_abstains_below_it():
    for plain, careful in zip(answers(), answers(abstain__min_confidence=0.8), strict=True):
        assert careful == plain | {"label": plain["label"] if plain["confidence"] >= 0.8 else None}


@pytest.mark.parametrize("target", [0.9, 0.97])
@pytest.mark.parametrize("delay", [0, 300])
def test_a_target_precision_is_held(target, delay):
    events, stream = labelled(6000, clarity=0.2), []
    for i, event in enumerate(events):
        stream.append({"id": i, "text": event["text"]})
        stream += [{"id": i - delay, "label": events[i - delay]["label"]}] * (i >= delay)
    harness = Harness(abstain__target_precision=target)
    said = harness.send(stream)
    coverage = np.mean([each["label"] is not None for each in said])
    assert accuracy(events, said) / coverage == pytest.approx(target, abs=0.01)
    report = report_of(harness.learner)
    assert 0.3 < coverage < 1 and report.coverage * report.answered_accuracy == pytest.approx(
        report.accuracy["served"]
    )


@pytest.mark.parametrize("kind", ["blend", "naive_bayes", "logistic"])
def test_unknown_words_get_no_confident_answer_even_when_one_class_dominates(kind):
    harness = Harness(model__kind=kind)
    harness.send([e | {"text": e["text"] + "."} for e in labelled(2000, classes=2, shares=[30, 1])])
    assert all(harness.ask(text)["confidence"] < 0.6 for text in ("qzx", "vbn mlk poi.", "完全 未知", ""))


def test_the_review_queue_keeps_to_its_budget_and_picks_doubtful_documents():
    harness, events = (
        Harness(review={"share": 0.1, "random_share": 0.3}),
        labelled(5000, seed=2, clarity=0.25),
    )
    harness.send(TRAIN)
    said = harness.send([{"id": i, "text": event["text"]} for i, event in enumerate(events)])
    picked = {
        reason: [int(each["id"]) for each in harness.reviews if each["review"]["reason"] == reason]
        for reason in ("random", "uncertain")
    }
    assert 450 < len(harness.reviews) <= 500 and 110 < len(picked["random"]) < 190
    right = np.array([e["label"] == p["label"] for e, p in zip(events, said, strict=True)])
    assert right[picked["uncertain"]].mean() < right.mean() - 0.25

    harness.send([{"id": each["id"], "label": events[int(each["id"])]["label"]} for each in harness.reviews])
    report = report_of(harness.learner)
    assert report.audit_labels == len(picked["random"])
    assert report.audit_accuracy == right[picked["random"]].mean() == pytest.approx(right.mean(), abs=0.07)


awkward = st.text(st.characters(codec="utf-8"), min_size=1, max_size=70).filter(lambda s: s == s.strip())


@settings(deadline=None, derandomize=True, max_examples=60)
@given(id_=awkward, label=awkward.filter(str.isprintable) | awkward.map("a{}".format), top=st.integers(0, 4))
@example(id_="0", label="NAN", top=0)
@example(id_="0", label="[1]", top=2)
def test_the_encoder_agrees_with_the_decisions_for_any_id_and_label(id_, label, top):
    allowed = [label, "the other class"]  # So that one such as NaN or [1] is taken as it is.
    harness = Harness(prediction__top=top, model__memory_mib=1, model__allowed_labels=allowed)
    harness.send([{"text": "mine", "label": label}, {"text": "theirs", "label": "the other class"}] * 6)
    decisions = harness.learner.predict(Documents.of([None], ["mine"]))
    [said] = harness.send([{"id": id_, "text": "mine"}])
    assert said == {
        "id": id_,
        "label": label,
        "confidence": pytest.approx(decisions.answers.confidences[0], abs=6e-7),
        "probabilities": pytest.approx(dict(list(decisions.probabilities(0).items())[:top]), abs=6e-7),
        "model_version": 12,
    }
