"""The default model survives slips, bursts, junk and complaints, and still follows real change."""

import functools
import logging
import random

import numpy as np
import pytest

from stream_cls import Classifier
from stream_cls.engine.commands import Drop, Merge, Rename, execute
from stream_cls.engine.reporting import report_of
from stream_cls.errors import StateError
from stream_cls.models.table import DOCUMENTS, TOTAL
from tests.engine.feedback import complain, macro_f1, mail, relabelled, troubled, with_ids
from tests.engine.streams import Harness, accuracy, frozen, labelled, settings_with, unlabelled

FOUR = (4, 3, 2, 2)
HISTORY, MORE, TEST = (mail(count, seed, FOUR) for seed, count in enumerate((3000, 3000, 1500)))
SWAP = {"ham": "spam", "spam": "ham"}
ROTATION = {"ham": "spam", "spam": "news", "news": "bills", "bills": "ham"}


def only(events, label):
    return [event for event in events if event["label"] == label]


def by_class(events):
    return sorted(events, key=lambda event: event["label"])


MISHAPS = {
    "misclicks": HISTORY + relabelled(only(MORE, "ham")[:80], SWAP),
    "a bad hour": HISTORY + relabelled(MORE[:200], ROTATION) + MORE[200:400],
    "sorted by class": by_class(HISTORY),
    "folders": [event for start in range(0, 3000, 1000) for event in by_class(HISTORY[start : start + 1000])],
    "one class only": HISTORY + only(MORE, "spam"),
    "junk": HISTORY + [event | {"label": f"T-{i}"} for i, event in enumerate(MORE[:100])],
    "a campaign": HISTORY
    + [{"text": f"{MORE[0]['text']} {i}", "label": MORE[0]["label"]} for i in range(3000)],
    "a heavy label": [*HISTORY, only(MORE, "ham")[0] | {"label": "spam", "weight": 1e6}],
    "amounts as weights": HISTORY + [event | {"weight": 5000} for event in MORE[:50]],
}


def worker(events):
    harness = Harness()
    harness.send(events)
    return harness.send(unlabelled(TEST))


def multi_label(events):
    harness = Harness(model__multi_label=True)
    harness.send([unlabelled([event])[0] | {"labels": [event["label"]]} for event in events])
    return [{"label": next(iter(each["probabilities"]))} for each in harness.send(unlabelled(TEST))]


def classifier(events):
    model = Classifier({"model.memory_mib": 8})
    for event in events:
        model.learn_one(event["text"], event["label"], event.get("weight", 1))
    return [{"label": label} for label in model.predict_many([event["text"] for event in TEST])]


@functools.cache
def clean(way):
    return macro_f1(TEST, way(HISTORY))


@pytest.mark.parametrize("way", [worker, multi_label, classifier])
@pytest.mark.parametrize("mishap", MISHAPS)
def test_a_mishap_costs_little(mishap, way):
    assert macro_f1(TEST, way(MISHAPS[mishap])) > clean(way) - 3 > 80


@pytest.fixture
def mature():
    harness = Harness()
    harness.send(with_ids(HISTORY))
    return harness


@pytest.mark.parametrize(
    "reported", [["ham", "spam", "news", "bills"], ["spam", "news", "bills"], ["spam"]], ids=str
)
def test_complaints_keep_accuracy_and_calibration_and_are_warned_of_once(mature, reported):
    complain(mature.send, mail(10_000, 7, FOUR), reported)
    said = mature.send(unlabelled(TEST))
    assert macro_f1(TEST, said) > clean(worker) - 2
    assert np.mean([each["confidence"] for each in said]) == pytest.approx(accuracy(TEST, said), abs=0.05)
    assert sum("look like complaints" in notice for notice in mature.notices) == 1
    assert not mature.drifts


def test_endless_reports_of_missed_spam_do_not_tilt_a_small_filter():
    harness, test = Harness(), mail(1500, 5)
    harness.send(mail(1000, 3))
    before = macro_f1(test, harness.send(unlabelled(test)))
    assert len(complain(harness.send, mail(18_000, 4), ["spam"], every=100)) > 80
    assert macro_f1(test, harness.send(unlabelled(test))) > before - 3


def test_complaints_are_still_learned(mature):
    campaign = [
        {"text": f"{event['text']} casino bonus", "label": "spam"} for event in only(MORE, "ham")[:60]
    ]
    for event in with_ids(campaign[:40], "campaign"):
        mature.send([*unlabelled([*MORE[:40], event]), {"id": event["id"], "label": "spam"}])
    assert mature.test(campaign[40:]) > 0.5 and mature.test(TEST) > 0.8


def test_complaints_do_not_drive_the_bar_for_abstaining_up():
    harness = Harness(abstain__target_precision=0.95)
    harness.send(HISTORY)
    before = np.mean([each["label"] is not None for each in harness.send(unlabelled(TEST))])
    complain(harness.send, MORE, ["ham", "spam", "news", "bills"])
    answered = [(e, p) for e, p in zip(TEST, harness.send(unlabelled(TEST)), strict=True) if p["label"]]
    assert len(answered) / len(TEST) > before - 0.1
    assert accuracy(*zip(*answered, strict=True)) > 0.93


def test_a_swap_is_followed_and_undone_without_losing_anything(mature):
    swapped = relabelled(MORE, SWAP)
    mature.send(swapped[:200])
    assert 100 * mature.test(relabelled(TEST, SWAP)) > clean(worker) - 2
    mature.send(MORE[200:300])
    assert 100 * mature.test(TEST) > clean(worker) - 2
    assert len(mature.drifts) == report_of(mature.learner).drifts["per_class"] == 2


@pytest.mark.parametrize("shares", [FOUR, (1, 1)], ids=str)
def test_a_swap_is_followed_when_only_a_tenth_is_labelled(shares):
    harness, test = Harness(), relabelled(mail(500, 2, shares), SWAP)
    harness.send(mail(3000, 0, shares))
    harness.send(
        [
            e if i % 10 == 0 else unlabelled([e])[0]
            for i, e in enumerate(relabelled(mail(4000, 1, shares), SWAP))
        ]
    )
    assert harness.test(test) > 0.85


@pytest.mark.parametrize("heir", ["spam", "a new name"])
def test_a_class_whose_labels_go_to_another_rests_until_they_return(mature, heir):
    mature.send(relabelled(MORE[:400], {"ham": heir}))
    assert mature.test(relabelled(TEST, {"ham": heir})) > 0.85
    assert "not answered until" in mature.drifts[-1]
    mature.send(MORE[400:1400])
    assert mature.test(TEST) > 0.8


def test_a_real_change_of_shares_is_learned(mature):
    shares = (1, 1, 1, 20)
    before = mature.test(test := mail(1000, 5, shares))
    mature.send(mail(6000, 6, shares))
    assert mature.test(test) > before + 0.03


def test_held_labels_are_learned_in_the_end(mature):
    mature.send(relabelled(only(MORE, "ham")[:30], SWAP))
    assert report_of(mature.learner).held_back > 20
    mature.send(MORE[-1000:])
    assert report_of(mature.learner).held_back == 0
    assert mature.model.columns.labels.sum() == mature.learner.version == 4030


def test_a_new_class_is_on_probation_until_its_third_label(mature, tmp_path):
    labels = ["Parcels", "parcels", "PARCELS"]
    events = [{"text": f"parcel number{i} lost", "label": label} for i, label in enumerate(labels)]
    mature.send(events[:2])
    assert "Parcels" not in mature.ask("parcel lost")["probabilities"]
    assert mature.notices[-1].startswith("'Parcels' is no class yet")
    mature.restart(tmp_path)
    mature.send(events[2:])
    report = report_of(mature.learner)
    assert (report.classes[-1].label, report.classes[-1].labels_learned) == ("Parcels", 3)
    assert (report.model_version, report.set_aside["new_class"], report.on_probation) == (3003, 2, 0)


def test_labels_that_were_taken_back_do_not_end_a_probation(mature):
    mature.send([{"id": name, "text": "parcel lost", "label": "parcels"} for name in "ab"])
    mature.send(
        [{"id": "a", "retract": True}, {"id": "b", "label": "ham"}, {"text": "parcel", "label": "parcels"}]
    )
    assert len(mature.learner.classes) == 4 and report_of(mature.learner).on_probation == 1


def test_a_young_model_and_a_class_named_in_the_settings_need_no_probation():
    young, expecting = Harness(), Harness(model__allowed_labels=[*ROTATION, "parcels"])
    for harness, history in ((young, HISTORY[:50]), (expecting, HISTORY)):
        harness.send([*history, {"text": "parcel lost", "label": "parcels"}])
        assert "parcels" in harness.learner.classes.names


@pytest.mark.parametrize(
    ("command", "sizes"),
    [(Merge("spma", "spam"), [1, 0]), (Rename("spma", "junk"), [0, 1]), (Drop("spma"), [0, 0])],
)
def test_an_operator_can_name_a_label_on_probation(mature, command, sizes):
    mature.send([{"text": "casino", "label": "spma"}])
    execute(mature.learner, command)
    report = report_of(mature.learner)
    learned = {each.label: each.labels_learned for each in report.classes}
    assert [learned["spam"] - len(only(HISTORY, "spam")), learned.get("junk", 0), report.on_probation] == [
        *sizes,
        0,
    ]


def test_junk_labels_take_no_place_from_a_later_class():
    harness = Harness(model__max_classes=10)
    junk = [event | {"label": f"T-{i}"} for i, event in enumerate(MORE[:50])]
    said = harness.send(HISTORY + junk + [{"text": "parcel lost", "label": "parcels"}] * 3)
    assert len(said) == 3053 and not harness.dead_letters and "parcels" in harness.learner.classes.names


@pytest.mark.parametrize("scale", [1 / 1024, 1024])
def test_only_relative_weights_matter(scale):
    said = worker([event | {"weight": scale} for event in HISTORY])
    assert macro_f1(TEST, said) == pytest.approx(clean(worker), abs=1)
    assert np.mean([each["confidence"] for each in said]) == pytest.approx(accuracy(TEST, said), abs=0.05)


def test_one_class_alone_is_warned_of_once():
    harness = Harness()
    for start in (0, 20):
        harness.send(only(MORE, "spam")[start : start + 20])
    assert sum("only one class, 'spam', has ever been taught" in notice for notice in harness.notices) == 1


def test_the_classifier_logs_its_warnings(caplog):
    classifier(MISHAPS["misclicks"])
    assert any(each.levelno == logging.WARNING and "held back" in each.message for each in caplog.records)


@pytest.mark.parametrize("kind", ["naive_bayes", "logistic"])
def test_the_textbook_models_take_every_label_as_it_comes(kind):
    harness, events = Harness(model__kind=kind), [e for e in troubled() if "text" in e]
    harness.send(events)
    assert not any(harness.learner.notices.counts.values())
    assert harness.model.columns.labels.sum() == sum(event.get("weight", 1) for event in events)


TROUBLED = {
    "default": {},
    "multi-label": {"model__multi_label": True},
    "forgetting": {"model__half_life_labels": 400},
    "mini-batches": {"logistic__optimiser": "adam", "logistic__batch_size": 5},
    "shadowed": {"shadows": {"nb": {"model.kind": "naive_bayes"}}, "abstain__target_precision": 0.9},
}


@pytest.mark.parametrize("changes", TROUBLED.values(), ids=TROUBLED)
def test_batch_boundaries_and_restarts_change_nothing_in_trouble(changes, tmp_path):
    events, rng = troubled(multi_label="model__multi_label" in changes), random.Random(1)
    whole, broken = (Harness(**changes, model__memory_mib=1) for _ in range(2))
    expected, got, start = whole.raw(events), b"", 0
    while start < len(events):
        size = rng.choice([1, 2, 7, 60])
        got += broken.raw(events[start : start + size])
        start += size
        if rng.random() < 0.3:
            broken.restart(tmp_path)
    assert got == expected and sorted(broken.notices) == sorted(whole.notices)
    assert frozen(broken.learner.snapshot()) == frozen(whole.learner.snapshot())
    report = report_of(whole.learner)
    assert all(report.set_aside.values()) and report.atypical["lopsided"] and report.drifts["per_class"]


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("end", [330, 600, 640, None])
def test_retracting_every_label_leaves_nothing_wherever_it_was_put(end, multi_label):
    events, harness = troubled(multi_label=multi_label)[:end], Harness(model__multi_label=multi_label)
    harness.send(events + [{"id": event["id"], "retract": True} for event in events if "text" in event])
    model = harness.model
    assert not model.table.plane("counts").any() and not model.table.rows[:, [DOCUMENTS, TOTAL]].any()
    assert not model.columns.labels.any() and not model.columns.mass.any()
    for store in (model.screening.replay.sample, model.screening.disputes.held, model.probation):
        assert not store.keys.any()


def test_labels_are_taken_back_from_the_right_class_after_a_swap_and_a_drop():
    harness, events = (
        Harness(),
        with_ids(labelled(600, 5) + relabelled(labelled(300, 5, 1), {"k1": "k3", "k3": "k1"})),
    )
    harness.send(events)
    assert len(harness.drifts) == 1
    execute(harness.learner, Drop("k0"))
    harness.send([{"id": event["id"], "retract": True} for event in events])
    assert not harness.model.table.plane("counts").any()


@pytest.mark.parametrize("shares", [(1, 1), FOUR], ids=str)
def test_complaints_about_answers_from_elsewhere_are_no_swap(shares):
    """The worker sees only the mistakes, each with its text, so it seems that every answer gets a label."""
    harness, elsewhere, test = Harness(), Harness(), mail(1500, 2, shares)
    for each in (harness, elsewhere):
        each.send(mail(300, 0, shares))
    later = mail(6000, 1, shares)
    said = elsewhere.send(unlabelled(later))
    mistakes = [event for event, p in zip(later, said, strict=True) if p["label"] != event["label"]]
    harness.send(mistakes)
    assert len(mistakes) > 200 and harness.test(test) > elsewhere.test(test) - 0.02
    assert sum("look like complaints" in notice for notice in harness.notices) == 1


def test_retracting_the_labels_of_a_swap_takes_it_back(mature):
    slips = with_ids(relabelled(MORE[:250], SWAP), "slip")
    mature.send(slips)
    assert mature.test(TEST) < 0.5
    mature.send([{"id": event["id"], "retract": True} for event in slips])
    assert macro_f1(TEST, mature.send(unlabelled(TEST))) > clean(worker) - 1
    assert mature.model.columns.labels[:4].tolist() == [
        len(only(HISTORY, name)) for name in mature.learner.classes.names
    ]


def test_a_swap_that_later_labels_confirm_outlasts_its_first(mature):
    swapped = with_ids(relabelled(MORE[:1000], SWAP), "new")
    mature.send([*swapped, *({"id": event["id"], "retract": True} for event in swapped[:250])])
    assert mature.test(relabelled(TEST, SWAP)) > 0.9


def test_labels_can_be_taken_back_once_swapped_classes_are_merged_away():
    harness = Harness()
    events = with_ids(
        labelled(300, 2, clarity=0.7) + relabelled(labelled(200, 2, 1, 0.7), {"k0": "k1", "k1": "k0"})
    )
    harness.send([*events, *({"text": f"other {i}", "label": "all"} for i in range(3))])
    assert harness.drifts
    for label in ("k0", "k1"):
        execute(harness.learner, Merge(label, "all"))
    harness.send([{"id": event["id"], "retract": True} for event in events])
    assert harness.model.columns.labels[0] == 3


def test_a_label_whose_document_made_way_on_probation_can_be_sent_again(mature):
    rng = random.Random(0)

    def long(label):
        return {"text": " ".join(f"{rng.getrandbits(30):x}" for _ in range(300)), "label": label}

    new = with_ids([long("new") for _ in range(3)], "new")
    mature.send([*new[:2], *(long(f"T-{i}") for i in range(400)), *new[2:], *new])
    assert mature.model.columns.labels[mature.learner.classes.require("new")] == 3


def test_naming_a_label_in_the_settings_ends_its_probation(mature, tmp_path):
    mature.send([{"text": "parcel", "label": "new"}])
    with pytest.raises(StateError, match="already names a class"):
        execute(mature.learner, Rename("new", "ham"))
    assert "new" not in mature.learner.classes.names
    mature.restart(tmp_path, settings_with(model__class_weights={"new": 2}))
    assert mature.model.columns.labels[mature.learner.classes.require("new")] == 1
