"""Changing classes, promoting a shadow and rolling back, and the settings that a state insists on."""

import copy

import pytest

from stream_cls.engine import warm_up
from stream_cls.engine.commands import Drop, Merge, Promote, Rename, compare, execute, rolled_back
from stream_cls.engine.reporting import report_of
from stream_cls.errors import SettingsError, StateError
from stream_cls.settings import Settings
from stream_cls.settings.decide import QualitySettings
from stream_cls.settings.stored import stored_settings
from tests.engine.streams import Harness, accuracy, frozen, labelled, settings_with, unlabelled

TEST = labelled(300, seed=1, clarity=0.6)


@pytest.fixture
def harness():
    harness = Harness()
    harness.send([{"id": i, **event} for i, event in enumerate(labelled(600))])
    return harness


def test_renaming_keeps_the_answers_and_both_names_teach_the_class(harness):
    before = harness.ask("t1w1 t1w2")
    execute(harness.learner, Rename("K1", "Billing"))
    after = harness.ask("t1w1 t1w2")
    assert (after["label"], after["confidence"], after["model_version"]) == (
        "Billing",
        before["confidence"],
        601,
    )
    harness.send([{"text": "a", "label": "k1"}, {"text": "b", "label": "billing"}])
    assert sorted(harness.learner.classes.names) == ["Billing", "k0", "k2", "k3"]


def test_merging_gives_one_class_for_both_kinds_of_text_and_for_late_labels(harness):
    harness.send([{"id": "late", "text": "t1w1 t1w2 t1w3"}])
    execute(harness.learner, Merge("k1", "k3"))
    assert harness.test([e | {"label": e["label"].replace("k1", "k3")} for e in TEST]) > 0.97
    right = report_of(harness.learner).scored_right
    harness.send([{"id": "late", "label": "k1"}])
    assert report_of(harness.learner).scored_right == right + 1
    harness.send([{"id": i, "retract": True} for i in ("late", *range(600))])
    assert not harness.model.table.plane("counts").any()


def test_a_dropped_class_is_never_answered_and_starts_afresh_if_taught_again(harness):
    execute(harness.learner, Drop("k0"))
    assert harness.test([e for e in TEST if e["label"] != "k0"]) > 0.97
    assert "k0" not in harness.ask("t0w1 t0w2")["probabilities"]
    harness.send([{"text": "afresh", "label": "k0"}] * 3 + [{"id": i, "retract": True} for i in range(600)])
    assert {c.label: c.labels_learned for c in report_of(harness.learner).classes if c.labels_learned} == {
        "k0": 3
    }


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (Drop("nope"), "no class 'nope'"),
        (Rename("k0", "K1"), "merge the two"),
        (Rename("k0", " "), "empty name"),
        (Merge("k0", "K0"), "already one class"),
        (Promote("nope"), "the models are blend"),
    ],
)
def test_a_refused_command_changes_nothing(harness, command, message):
    before = frozen(harness.learner.snapshot())
    with pytest.raises(StateError, match=message):
        execute(harness.learner, command)
    assert frozen(harness.learner.snapshot()) == before


def test_a_promoted_shadow_serves_what_it_scored(tmp_path):
    changes = {"model": {"kind": "naive_bayes"}, "features": {"word_ngrams": 1}}
    shadowed, alone, events = Harness(shadows={"nb": changes}), Harness(**changes), labelled(500)
    assert shadowed.send(events) == Harness().send(events)
    assert report_of(shadowed.learner).accuracy["nb"] == accuracy(events, alone.send(events))
    execute(shadowed.learner, Promote("nb"))
    shadowed.restart(tmp_path, stored_settings(shadowed.learner.snapshot()))
    assert shadowed.send(TEST) == [p | {"model_version": p["model_version"] + 1} for p in alone.send(TEST)]
    with pytest.raises(SettingsError, match="cannot be removed while it serves"):
        shadowed.restart(tmp_path, settings_with())


@pytest.mark.parametrize(
    ("changes", "events", "objection"),
    [
        ({}, labelled(20, seed=2), "new has learned too little"),
        ({}, labelled(300, seed=2, shares=[1, 0, 0, 0]), "new has learned too little"),
        ({"model.class_weights": {"k0": 1e6}}, labelled(1500, seed=2), "new scores clearly worse"),
        ({}, labelled(1500, seed=2), None),
    ],
    ids=["few labels", "one class", "worse", "as good"],
)
def test_a_shadow_is_fit_to_serve_once_it_has_caught_up(harness, tmp_path, changes, events, objection):
    harness.restart(tmp_path, settings_with(shadows={"new": changes}))
    harness.send(events)
    comparison = compare(harness.learner, "new")
    assert comparison.objection == objection
    assert f"new {report_of(harness.learner).accuracy['new']:.1%}, blend " in comparison.scores


def test_a_shadow_as_young_as_the_main_model_may_serve():
    harness = Harness(shadows={"twin": {}})
    assert compare(harness.learner, "twin").objection is None
    harness.send(labelled(5))
    assert compare(harness.learner, "twin").objection is None


def test_a_shadow_added_later_is_scored_from_its_start_and_unlearns_nothing_earlier(harness, tmp_path):
    harness.restart(tmp_path, settings_with(shadows={"young": {}}))
    harness.send([*TEST, *({"id": i, "retract": True} for i in range(100))])
    assert harness.learner.candidates["young"].model.columns.labels.sum() == len(TEST)
    assert report_of(harness.learner).accuracy["young"] == pytest.approx(
        accuracy(TEST, Harness().send(TEST)), abs=0.01
    )


@pytest.mark.parametrize(
    ("shadows", "message"),
    [
        ({"served": {}}, "none of served"),
        ({"a": {"model": {"multi_label": True}}}, "shadows.a.model.multi_label: all models share"),
        ({"a": {"kafka": {}}}, "shadows.a.kafka"),
        ({"a": {"model": {"kind": "tree"}}}, "shadows.a: bad value for model.kind"),
    ],
)
def test_a_bad_shadow_is_named(shadows, message):
    with pytest.raises(SettingsError, match=message):
        Harness(shadows=shadows)


def test_rollback_restores_the_answers_and_forgets_that_the_bad_labels_were_learned(harness):
    earlier, answers = copy.deepcopy(harness.learner.snapshot()), harness.send(unlabelled(TEST))
    harness.send(
        [{"id": f"bad{i}", "text": e["text"], "label": "junk"} for i, e in enumerate(labelled(1000))]
    )
    assert all("junk" in each["probabilities"] for each in harness.send(unlabelled(TEST)))
    harness.engine.learner = rolled_back(harness.learner, earlier)
    assert harness.send(unlabelled(TEST)) == [each | {"model_version": 1601} for each in answers]
    harness.send(
        [{"text": "real", "label": "junk"}] * 3 + [{"id": f"bad{i}", "retract": True} for i in range(1000)]
    )
    assert harness.model.columns.labels.sum() == 603


def test_rollback_keeps_the_present_settings(harness, tmp_path):
    earlier = copy.deepcopy(harness.learner.snapshot())
    present = settings_with(logistic__rate=1, shadows={"bayes": {"model": {"kind": "naive_bayes"}}})
    harness.restart(tmp_path, present)
    restored = rolled_back(harness.learner, earlier)
    assert (restored.settings, list(restored.candidates)) == (present, ["blend", "bayes"])


def test_settings_that_another_release_stored_ask_for_an_upgrade(harness):
    stored = harness.learner.snapshot()
    stored["settings"]["drift"]["novelty"] = 1
    with pytest.raises(StateError, match=r"another release.*drift\.novelty"):
        stored_settings(stored)


@pytest.mark.parametrize("start", [Harness, warm_up])
def test_a_bad_value_in_settings_made_in_python_is_not_blamed_on_another_release(start):
    with pytest.raises(SettingsError, match=r"bad value for quality\.window"):
        start(Settings(quality=QualitySettings(window=0)))


def test_conflicting_settings_are_refused_by_name_and_others_may_change(harness, tmp_path):
    rules = [{"name": "r", "when": '"x"'}]
    conflicting = settings_with(features__word_ngrams=3, weighting__term="count", rules=rules)
    with pytest.raises(SettingsError, match=r"word_ngrams is 3 but was 2; weighting.term is .*; rules is"):
        harness.restart(tmp_path, conflicting)
    with pytest.raises(SettingsError, match=r"logistic.batch_size is 5 but was 1"):
        harness.restart(tmp_path, settings_with(logistic__batch_size=5))
    forcing = [rules[0] | {"label": "k0"}]
    harness.restart(tmp_path, settings_with(logistic__rate=1, quality__window=10, rules=forcing))
    assert report_of(harness.learner).window == 10
    assert harness.test(TEST) > 0.97
