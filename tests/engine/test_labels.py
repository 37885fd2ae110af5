"""Labels as they really come: late, wrong, new and changing."""

import random

import numpy as np
import pytest

from stream_cls.engine.reporting import report_of
from stream_cls.models.table import DOCUMENTS, TOTAL
from tests.engine.feedback import mail, relabelled, with_ids
from tests.engine.streams import Harness, accuracy, labelled, settings_with, text_about, unlabelled

SWAP = {"k0": "k1", "k1": "k0"}


@pytest.mark.parametrize("counts", ["presence", "count"])
def test_corrections_and_retractions_leave_naive_bayes_as_if_the_labels_had_been_right(counts):
    events, test = with_ids(labelled(300)), unlabelled(labelled(50, seed=1))
    changes = {"model__kind": "naive_bayes", "naive_bayes__counts": counts, "drift__forget": False}
    clean, mended = Harness(**changes), Harness(**changes)
    clean.send(events[:200])
    mended.send(
        events[:100] + relabelled(events[100:200], SWAP) + [e | {"weight": 0.3} for e in events[200:]]
    )
    mended.send([{"id": e["id"], "label": e["label"]} for e in events[100:200]])
    mended.send([{"id": e["id"], "retract": True} for e in events[200:]])
    for expected, got in zip(clean.send(test), mended.send(test), strict=True):
        assert got["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-4)


@pytest.mark.parametrize("half_life_labels", [0, 200])
def test_retracting_every_label_leaves_no_count(half_life_labels):
    harness, rng = Harness(model__half_life_labels=half_life_labels, drift__forget=False), random.Random(0)
    events = [event | {"weight": rng.choice([1, 0.5, 2])} for event in with_ids(labelled(300))]
    harness.send(events + [{"id": event["id"], "retract": True} for event in events])
    assert not harness.model.table.plane("counts").any()
    assert not harness.model.table.rows[:, [DOCUMENTS, TOTAL]].any()
    assert harness.ask("t1w1") == {
        "id": None,
        "label": None,
        "confidence": 0,
        "probabilities": {},
        "model_version": 600,
    }


def test_corrections_mend_the_gradient_model():
    events, test = with_ids(labelled(600)), labelled(1000, seed=1)
    scores = []
    for labels, corrections in ((events, []), (relabelled(events, SWAP), events)):
        harness = Harness(model__kind="logistic", drift__forget=False)
        harness.send([wrong if i % 2 else events[i] for i, wrong in enumerate(labels)])
        harness.send([{"id": e["id"], "label": e["label"]} for e in corrections])
        scores.append(harness.test(test))
    assert scores[1] > scores[0] - 0.03


def test_accuracy_scores_what_was_served_and_counts_a_corrected_document_once():
    harness, events = Harness(), with_ids(labelled(400))
    harness.send(labelled(6, seed=1))
    served = harness.send(unlabelled(events))
    harness.send([{"id": e["id"], "label": e["label"]} for e in relabelled(events, SWAP)])
    harness.send([{"id": e["id"], "label": e["label"]} for e in events])
    harness.send([{"id": e["id"], "retract": True} for e in events[300:]])
    early = Harness().send(labelled(6, seed=1))
    report = report_of(harness.learner)
    assert report.window == report.scored == 306
    assert report.accuracy["served"] == pytest.approx(
        accuracy(labelled(6, seed=1) + events[:300], early + served[:300])
    )
    assert report.accuracy["blend"] > report.accuracy["served"] + 0.1


def test_a_new_class_is_useful_after_ten_labels_and_harms_no_other():
    harness, rng, test = Harness(), random.Random(0), labelled(500, seed=1)
    harness.send(labelled(3000))
    before = harness.test(test)
    new = [{"text": text_about(9, rng, clarity=0.6), "label": "new"} for _ in range(110)]
    harness.send(new[:10])
    assert harness.test(new[10:]) > 0.7
    assert harness.test(test) > before - 0.01
    assert not harness.drifts


def test_a_new_class_does_not_capture_long_documents_by_their_common_words():
    rng = random.Random(0)

    def about(topics):
        return [{"text": text_about(t, rng, clarity=0.04, words=60), "label": f"k{t}"} for t in topics]

    harness, test = Harness(model__memory_mib=64), about([0, 1, 2] * 200)
    harness.send(about([0, 1, 2] * 1000))
    before = harness.test(test)
    harness.send(about([9] * 10))
    assert harness.test(test) > before - 0.02
    harness.model.columns.handicaps[:] = 0
    assert harness.test(test) < before - 0.05


def test_a_frozen_model_scores_labels_and_never_takes_back_what_it_did_not_learn(tmp_path):
    harness = Harness()
    harness.send(labelled(200))
    harness.restart(tmp_path, settings_with(model__frozen=True))
    counts, events = harness.model.table.rows.copy(), with_ids(labelled(100, classes=5, seed=1))
    assert {each["model_version"] for each in harness.send(events)} == {200}
    assert report_of(harness.learner).window == 300
    harness.restart(tmp_path, settings_with())
    harness.send([{"id": event["id"], "retract": True} for event in events])
    assert np.array_equal(harness.model.table.rows, counts)


def stream_of(*phases):
    """Each phase is (labels, the share of them with two meanings swapped at its start, and at its end)."""
    rng, events = random.Random(0), []
    for seed, (count, first, last) in enumerate(phases):
        for i, event in enumerate(labelled(count, seed=seed, clarity=0.5)):
            events += relabelled([event], SWAP if rng.random() < first + (last - first) * i / count else {})
    return events


@pytest.mark.parametrize(
    "phases",
    [
        pytest.param([(3000, 0, 0), (500, 1, 1)], id="sudden"),
        pytest.param([(3000, 0, 0), (1500, 0, 1), (500, 1, 1)], id="gradual"),
        pytest.param([(2000, 0, 0), (1000, 1, 1), (1000, 0, 0), (500, 1, 1)], id="recurring"),
    ],
)
def test_it_notices_drift_and_recovers(phases):
    events, harness = stream_of(*phases), Harness()
    harness.learner.scorecard.watch.start("page_hinkley")
    assert accuracy(events[-300:], harness.send(events)[-300:]) > 0.9
    assert sum(report_of(harness.learner).drifts.values()) == len(harness.drifts) > 0


def test_disputes_are_what_makes_recovery_quick():
    events = mail(3000, 0, (1, 1, 1)) + relabelled(mail(300, 1, (1, 1, 1)), {"ham": "spam", "spam": "ham"})
    on, off = (
        accuracy(events[-100:], Harness(drift__forget=forget).send(events)[-100:]) for forget in (True, False)
    )
    assert on > off + 0.2


@pytest.mark.parametrize("detector", ["page_hinkley", "hddm_a"])
def test_rivers_detector_reports_a_rise_once_even_across_a_restart(detector, tmp_path):
    events = stream_of((3000, 0, 0), (1500, 0.5, 0.5))
    harness = Harness(drift__forget=False)
    for part in (events[:2950], events[2950:]):
        assert not harness.drifts
        harness.restart(tmp_path)
        harness.learner.scorecard.watch.start(detector)
        harness.send(part)
    assert report_of(harness.learner).drifts == {"per_class": 0, "error_rate": 1}


def test_a_shift_in_class_shares_alone_is_no_drift():
    harness = Harness()
    harness.send(labelled(3000, shares=[30, 5, 1, 1], clarity=0.5))
    shifted = labelled(1000, seed=1, shares=[1, 1, 5, 30], clarity=0.5)
    assert accuracy(shifted, harness.send(shifted)) > 0.95
    assert not harness.drifts


def test_a_half_life_halves_what_was_learned():
    harness = Harness(model__half_life_labels=100)
    harness.send([{"text": "once", "label": "old"}, *labelled(199)])
    assert report_of(harness.learner).classes[0].labels_learned == pytest.approx(0.25)
    events = stream_of((3000, 0, 0), (400, 1, 1))
    lasting, fading = (
        Harness(drift__forget=False, model__half_life_labels=life).send(events) for life in (0, 150)
    )
    assert accuracy(events[-200:], fading[-200:]) > accuracy(events[-200:], lasting[-200:])


DESK = [
    {"text": "reset my password", "label": "account"},
    {"text": "refund my invoice", "label": "billing"},
    {"text": "fix my screen", "label": "repair"},
]
KINDS = pytest.mark.parametrize("kind", ["blend", "logistic", "naive_bayes"])


@KINDS
@pytest.mark.parametrize("repeats", [1, 3, 20])
def test_the_first_class_is_learned_when_labels_come_in_blocks(kind, repeats):
    harness, events = Harness(model__kind=kind), [e | {"text": f"please help me {e['text']}"} for e in DESK]
    for known in (1, 2, 3):
        harness.send([events[known - 1]] * repeats)
        assert harness.test(events[:known]) == 1


@KINDS
@pytest.mark.parametrize("rounds", [3, 300])
@pytest.mark.parametrize("weights", [[1], [1, 1, 1], [100], [1e6]], ids=str)
def test_retracting_wrong_labels_brings_the_answer_back(kind, rounds, weights):
    harness = Harness(model__kind=kind)
    harness.send(DESK * rounds)
    before, classes = harness.ask("refund invoice")["probabilities"], report_of(harness.learner).classes
    wrong = [{"id": i, **DESK[1], "label": "repair", "weight": weight} for i, weight in enumerate(weights)]
    harness.send(wrong + [{"id": event["id"], "retract": True} for event in wrong])
    assert harness.ask("refund invoice")["probabilities"] == pytest.approx(before, abs=0.15)
    assert report_of(harness.learner).classes == classes


@KINDS
def test_a_correction_moves_the_answer(kind):
    harness = Harness(model__kind=kind)
    harness.send([*DESK * 3, {"id": 7, "text": "parcel never arrived", "label": "repair"}])
    harness.send([{"id": 7, "label": "billing"}])
    assert harness.ask("parcel never arrived")["label"] == "billing"


def test_light_or_corrected_mistakes_are_no_sign_of_drift():
    harness, wrong = Harness(), DESK[1] | {"label": "repair"}
    harness.send(DESK * 100 + [wrong | {"weight": 1e-6}] * 20)
    for i in range(20):
        harness.send([{"id": i, **wrong}, {"id": i, "label": "billing"}])
    assert not harness.drifts


def test_a_label_past_the_limit_on_classes_changes_nothing_and_can_be_sent_again(tmp_path):
    harness, fourth = Harness(model__max_classes=3), {"id": "new", "text": "parcel", "label": "shipping"}
    harness.send(with_ids(DESK))
    said = harness.send([fourth, fourth, {"id": "0", "label": "shipping"}])
    assert [each["id"] for each in said] == ["new", "new"]
    assert [letter.reason for letter in harness.dead_letters] == ["too_many_classes"] * 3
    assert harness.learner.version == 3 and harness.test(DESK) == 1
    harness.restart(tmp_path, settings_with())
    harness.send([fourth])
    assert harness.ask("parcel")["label"] == "shipping"


def test_labels_without_documents_take_no_place_among_the_classes():
    harness = Harness(model__max_classes=3)
    assert len(harness.send([{"id": i, "label": f"stray{i}"} for i in range(5)] + DESK)) == 3
    assert not harness.dead_letters and harness.test(DESK) == 1
    assert harness.send([{"id": 0, "text": "refund", "label": "billing"}])[0]["label"] == "billing"
    assert [letter.payload for letter in harness.dead_letters] == [
        '{"id":"0","text":"refund","label":"stray0"}'
    ]
