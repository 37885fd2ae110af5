"""`undo`, `rebuild`, `export` and new shadows, against runs that never needed them."""

import json
import random

import pytest

from stream_cls.errors import SettingsError, StateError
from stream_cls.examples_log.replay import remade
from stream_cls.examples_log.work import finished
from stream_cls.settings import changed
from stream_cls.worker.site import LocalSite
from tests.engine.streams import labelled as plain
from tests.engine.streams import messy
from tests.examples_log.desk import Desk, by, knowledge
from tests.worker.events import as_lines, document, labelled


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path / "desk")


@pytest.fixture
def other(tmp_path):
    return Desk(tmp_path / "other")


def label(i, name, labeller="", **more):
    return {"id": f"d{i}", "label": name, "labeller": labeller, **more}


def standing(desk):
    return {event["id"]: event["label"] for event in desk.export()}


def counts(learner):
    return dict(
        zip(learner.classes.names, learner.served_by.model.columns.labels.round().tolist(), strict=False)
    )


@pytest.mark.parametrize("multi_label", [False, True])
def test_the_log_gives_the_same_model_again_through_all_that_can_happen_to_one(tmp_path, multi_label):
    desk, events = Desk(tmp_path, model__multi_label=multi_label), messy(2400, multi_label=multi_label)
    desk.run(events[:600])
    desk("classes", "rename", "k0", "zero")
    desk.run(events[600:900], model__frozen=True)
    desk.run(events[900:1500])
    desk("classes", "merge", "k1", "k2")
    desk.run(events[1500:2000])
    desk("classes", "drop", "k3")
    desk.run(events[2000:])
    before = desk.learner
    assert "now" in desk("rebuild")
    after = desk.learner
    assert knowledge(after) == knowledge(before)
    assert (after.version, after.serial) == (before.version + 1, before.serial)
    assert after.lexicon.snapshot() == before.lexicon.snapshot()


def test_what_was_rolled_back_stays_out_of_a_rebuild(desk):
    desk.run(labelled(0, 300))
    desk.run([event | {"label": "wrong"} for event in labelled(300, 400)] + [label(0, "wrong")])
    desk("rollback")
    desk.run([*labelled(400, 500), {"id": "d0", "retract": True}])
    before = desk.learner
    desk("rebuild")
    assert counts(desk.learner) == counts(before)
    assert len(standing(desk)) == sum(counts(before).values()) == 399


@pytest.mark.parametrize("seed", range(2))
def test_undo_leaves_the_very_model_that_never_had_the_labels(desk, other, seed):
    rng, events = random.Random(seed), []
    for i, event in enumerate(plain(3000, classes=6, seed=seed)):
        is_bad = rng.random() < 0.25
        events.append(
            event | {"id": i, "labeller": "desk"} | ({"labeller": "intern", "label": "k0"} if is_bad else {})
        )
    later = by("desk", plain(300, classes=6, seed=9))
    desk.run(events)
    bad = sum(event["labeller"] == "intern" for event in events)
    assert f"removes {bad} of the 3,000" in desk("undo", "--labeller", "intern")
    other.run([event for event in events if event["labeller"] == "desk"])
    assert knowledge(desk.learner) == knowledge(other.learner)
    for each in (desk, other):
        each.run([*later, {"id": next(e["id"] for e in events if e["labeller"] == "desk"), "retract": True}])
    assert knowledge(desk.learner) == knowledge(other.learner)


def test_what_an_undone_label_had_replaced_stands_again(desk):
    documents = [document(i)[0] for i in range(4)]
    desk.run([*documents, *(label(i, "a", "desk") for i in range(3)), label(3, "b", "intern")])
    desk.run(
        [label(0, "b", "intern"), {"id": "d1", "retract": True, "labeller": "intern"}, label(3, "b", "desk")]
    )
    desk("undo", "--labeller", "intern")
    assert standing(desk) == {"d0": "a", "d1": "a", "d2": "a", "d3": "b"}
    assert {event["labeller"] for event in desk.export()} == {"desk"}
    assert counts(desk.learner) == {"a": 3, "b": 1}
    desk.run([{"id": f"d{i}", "retract": True, "labeller": "desk"} for i in range(4)])
    assert (standing(desk), counts(desk.learner)) == ({}, {"a": 0, "b": 0})


def test_an_undone_label_does_not_come_back_but_a_new_one_is_learned(desk):
    bad = by(
        "intern",
        [*(event | {"label": "junk"} for event in labelled(10, 13)), {"text": "no id", "label": "junk"}],
    )
    desk.run([*by("desk", labelled(0, 10)), *bad])
    desk("undo", "--labeller", "intern")
    version = desk.learner.version
    assert len(desk.run(bad)) == 4
    assert (desk.learner.version, "junk" in desk.learner.classes.names) == (version, False)
    desk.run([label(10, "billing", "desk"), label(11, "junk", "desk"), label(10, "junk", "intern")])
    for _ in range(2):
        assert (standing(desk)["d10"], standing(desk)["d11"], "d12" in standing(desk)) == (
            "billing",
            "junk",
            False,
        )
        assert (counts(desk.learner)["junk"], sum(counts(desk.learner).values())) == (1, 12)
        desk("rebuild")


def test_undo_by_time_and_the_way_back(desk):
    times = ["2026-03-14T09:00Z", "2026-03-14T10:00Z", "2026-03-14T12:59+02:00", "2026-03-14T11:00Z"]
    desk.run([event | {"time": time} for event, time in zip(labelled(0, 4), times, strict=True)])
    window = "--since", "2026-03-14 10:00", "--until", "2026-03-14T11:00Z"
    assert "removes 2 of the 4" in desk("undo", *window, "--dry-run")
    assert len(standing(desk)) == 4
    desk("undo", *window)
    assert set(standing(desk)) == {"d0", "d3"}
    desk("rollback")
    desk.run([{"id": "d1", "retract": True}, document(1)[1]])
    assert len(standing(desk)) == 4
    with pytest.raises(StateError, match="no label matches"):
        desk("undo", "--labeller", "nobody")


def test_a_label_that_waited_keeps_its_labeller_and_its_time(desk):
    desk.run([label(0, "a", "early bird", time="2026-03-14T09:00Z", weight=2.5)])
    desk.run([document(0)[0] | {"time": "2026-03-15T09:00Z", "title": "Été", "labeller": "else"}])
    expected = label(0, "a", "early bird", weight=2.5, time="2026-03-14T09:00:00.000Z", title="Été")
    assert desk.export() == [document(0)[0] | expected]


def test_the_report_puts_the_labeller_to_suspect_first(desk):
    rng, events = random.Random(0), plain(1500, clarity=0.8)
    for event in events[500:]:
        event |= rng.choice(
            [{"labeller": "desk"}, {"labeller": "=intern\x1b", "label": f"k{rng.randrange(4)}"}]
        )
    desk.run(events)
    intern, *others = json.loads(desk("labellers", "--json"))
    assert intern["name"] == "=intern\x1b" and intern["agreement"] < 0.35 < 0.8 < others[0]["agreement"]
    assert intern["labels"] == sum(event.get("labeller") == intern["name"] for event in events)
    assert "=intern\\x1b" in desk("labellers").splitlines()[1]


@pytest.mark.parametrize("multi_label", [False, True])
def test_an_export_trains_a_model_with_the_same_labels(tmp_path, multi_label):
    desk, other = (Desk(tmp_path / name, model__multi_label=multi_label) for name in "ab")
    desk.run(by("desk", messy(700, multi_label=multi_label)), naive_bayes__alpha=0.2)
    desk("classes", "merge", "k0", "k1")
    desk("classes", "drop", "k2")
    (tmp_path / "labels.jsonl").write_text(desk("export"))
    other("train", tmp_path / "labels.jsonl", "--set", f"model.multi_label={str(multi_label).lower()}")
    assert sorted(map(json.dumps, other.export())) == sorted(map(json.dumps, desk.export()))
    assert {"k0", "k2"}.isdisjoint(other.learner.classes.names) and len(desk.export()) > 300


def test_a_rebuild_under_other_settings_is_a_fresh_run_and_can_be_rolled_back(desk, other):
    events, flags = [*labelled(0, 400), document(400)[0]], ("features.word_ngrams=1", "model.kind=logistic")
    desk.run(events)
    before = desk.learner
    shown = desk("rebuild", *(word for flag in flags for word in ("--set", flag)))
    assert "features.word_ngrams: 2 becomes 1" in shown and "over the last 400 labels: now " in shown
    other.run(events, features__word_ngrams=1, model__kind="logistic")
    for each in (desk, other):
        each.run([document(400)[1]])
    assert knowledge(desk.learner) == knowledge(other.learner)
    assert "rollback --to 400" in shown
    desk.run(features__word_ngrams=2)  # As in a settings file that nobody has changed since.
    assert desk.learner.settings.features.word_ngrams == 1
    with pytest.raises(SettingsError, match="other settings"):
        desk.run(features__word_ngrams=3)
    desk("rollback", "--to", 400)
    assert knowledge(desk.learner) == knowledge(before) and desk.learner.settings == before.settings
    with pytest.raises(SettingsError, match="multi_label cannot change"):
        desk("rebuild", "--set", "model.multi_label=true")


def test_a_rollback_past_a_rebuild_restores_what_a_model_remembers_and_no_live_setting(desk):
    desk.run(labelled(0, 50), shadows={"nb": {"model": {"kind": "naive_bayes"}}})
    before = desk.learner.settings
    desk("rebuild", "--set", "logistic.rate=5", "--set", "shadows.nb.features.word_ngrams=3")
    desk.run(model__frozen=True)
    desk("rollback")
    assert desk.learner.settings == changed(before, {"model.frozen": True})


def test_a_rebuild_needs_no_file_that_the_features_were_read_from(tmp_path):
    (words := tmp_path / "stop.txt").write_text("w1\nw2\n")
    desk = Desk(tmp_path, features__stop_file=str(words))
    desk.run(labelled(0, 50))
    before = desk.learner
    words.unlink()
    desk("rebuild")
    assert knowledge(desk.learner) == knowledge(before)


def test_a_rebuild_repeats_the_passes_of_train(desk, tmp_path):
    (history := tmp_path / "history.jsonl").write_bytes(as_lines(labelled(0, 600)))
    desk("train", history, "--passes", 4, "--set", "model.kind=logistic")
    site = LocalSite(desk.state)
    trained, again = site.learner, finished(remade(site.learner, site.log, site.learner.settings))
    site.learner.commands = []
    once = finished(remade(site.learner, site.log, site.learner.settings))
    sizes = [
        float((each.served_by.model.table.plane("weights") ** 2).sum()) for each in (trained, again, once)
    ]
    assert sizes[1] == pytest.approx(sizes[0], rel=0.05) and sizes[2] < 0.8 * sizes[0]


def test_a_spent_budget_is_said_and_needs_force(tmp_path):
    desk = Desk(tmp_path, examples__max_mib=0.05)
    for start in range(0, 1000, 50):
        desk.run(by("desk", labelled(start, start + 50)))
    kept = len(desk.export())
    assert (
        200 < kept < 500 and sum(path.stat().st_size for path in (desk.state / "examples").iterdir()) < 52_429
    )
    for words in (["rebuild"], ["undo", "--labeller", "desk"]):
        with pytest.raises(StateError, match=rf"lacks the first {1000 - kept} labels.*--force"):
            desk(*words)
    desk("rebuild", "--force")
    desk.run([{"id": "d0", "retract": True}], examples__max_mib=1)
    desk.changes["examples.max_mib"] = 1
    assert sum(counts(desk.learner).values()) == kept
    desk("rebuild")
    desk.run(labelled(1, 2))  # What the model lost is learned when it is sent again.
    assert sum(counts(desk.learner).values()) == len(desk.export()) == kept + 1


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_new_shadow_starts_from_the_log(tmp_path, multi_label):
    desk, other = (Desk(tmp_path / name, model__multi_label=multi_label) for name in "ab")
    shadow, events = {"nb": {"model": {"kind": "naive_bayes"}}}, messy(900, multi_label=multi_label)
    for each, shadows in ((desk, shadow), (other, {})):
        each.run(events[:700], shadows={})
        each("classes", "merge", "k0", "k1")
        each("classes", "drop", "k2")
        each.run(events[700:], shadows=shadows)
    learner, events = desk.learner, desk.export()
    weights = [
        sum(each.get("weight", 1) for each in events if name in each.get("labels", [each.get("label")]))
        for name in learner.classes.names
    ]
    assert learner.candidates["nb"].model.columns.labels[: len(weights)] == pytest.approx(weights, abs=1e-3)
    assert sum(weights) > 300 and knowledge(learner) == knowledge(other.learner)
