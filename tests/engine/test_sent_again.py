"""A label that the model discarded can be sent again, and one that it holds is learned once."""

import copy
import random

import pytest

from stream_cls.engine import Learner
from stream_cls.engine import learner as learner_module
from stream_cls.engine.commands import Drop, Rename, execute, rolled_back
from stream_cls.group import numbering
from tests.engine.streams import Harness, frozen, labelled, settings_with
from tests.group.in_process import GroupHarness

EVENTS = [{"id": i, **event} for i, event in enumerate(labelled(40))]
LABELS = [{"id": event["id"], "label": event["label"]} for event in EVENTS]
RETRACTIONS = [{"id": event["id"], "retract": True} for event in EVENTS]


@pytest.fixture(params=["alone", "group"])
def harness(request, tmp_path):
    if request.param == "alone":
        yield Harness()
    else:
        group = GroupHarness(tmp_path)
        yield group
        group.tasks.close()


def counts(harness):
    names, labels = harness.learner.classes.names, harness.model.columns.labels.tolist()
    return {name: count for name, count in zip(names, labels, strict=False) if count}


def reopen(harness, **changes):
    harness.install(Learner(settings_with(**changes), copy.deepcopy(harness.learner.snapshot())))


def roll_back(harness):
    harness.send(EVENTS[:10])
    earlier = copy.deepcopy(harness.learner.snapshot())
    harness.send(EVENTS[10:])
    harness.install(rolled_back(harness.learner, earlier))


def drop(harness):
    harness.send(EVENTS)
    execute(harness.learner, Drop("k1"))


def freeze(harness):
    harness.send(EVENTS[:10])
    reopen(harness, model__frozen=True)
    harness.send(EVENTS + LABELS)
    reopen(harness)


def refuse(harness):
    reopen(harness, model__max_classes=2)
    harness.send(EVENTS + LABELS)
    reopen(harness)


@pytest.mark.parametrize("again", [EVENTS, LABELS], ids=["documents", "labels"])
@pytest.mark.parametrize("discard", [roll_back, drop, freeze, refuse])
def test_discarded_labels_are_learned_once_and_can_be_taken_back(harness, discard, again):
    discard(harness)
    missing, version = len(EVENTS) - sum(counts(harness).values()), harness.learner.version
    harness.send(again * 2)
    reopen(harness)
    harness.send(again)
    assert sum(counts(harness).values()) == len(EVENTS)
    assert harness.learner.version - version == missing > 0
    harness.send(RETRACTIONS)
    assert not harness.model.table.plane("counts").any()


def test_labels_of_a_dropped_class_teach_the_one_that_takes_its_name(harness):
    drop(harness)
    execute(harness.learner, Rename("k2", "k1"))
    harness.send(LABELS)
    assert sum(counts(harness).values()) == len(EVENTS)


def test_a_label_that_was_evicted_from_probation_is_learned_when_sent_again(harness, monkeypatch):
    monkeypatch.setattr(learner_module, "MOST_HELD", 2)
    rare = [{"id": f"r{i}", "text": f"parcel {i}", "label": "rare"} for i in range(3)]
    harness.send([*labelled(120), rare[0], rare[0], rare[0]])
    assert "rare" not in counts(harness)
    harness.send([{"text": "slip", "label": slip} for slip in "xy"] + rare[1:])
    assert "rare" not in counts(harness)
    harness.send(rare * 2)
    assert counts(harness)["rare"] == 3


@pytest.mark.parametrize("obstacle", [{"model__max_classes": 2}, {"model__frozen": True}], ids=str)
@pytest.mark.parametrize(
    ("then", "expected"),
    [
        ({"label": "c"}, {"b": 1, "c": 1}),
        ({"label": "a"}, {"a": 1, "b": 1}),
        ({"label": "b"}, {"b": 2}),
        ({"retract": True}, {"b": 1}),
    ],
    ids=str,
)
def test_a_correction_that_is_not_learned_leaves_the_old_label_standing(harness, obstacle, then, expected):
    harness.send([{"id": 1, "text": "one", "label": "a"}, {"id": 2, "text": "two", "label": "b"}])
    reopen(harness, **obstacle)
    harness.send([{"id": 1, "label": "d"}, {"id": 1, "label": "c"}])
    assert (counts(harness), harness.learner.version) == ({"a": 1, "b": 1}, 2)
    reopen(harness)
    harness.send([{"id": 1, **then}] * 2)
    assert counts(harness) == expected
    harness.send([{"id": 1, "retract": True}])
    assert counts(harness) == {"b": 1}


def test_labels_too_old_for_exact_serials_are_each_learned_again(tmp_path, monkeypatch):
    monkeypatch.setattr(numbering, "EXACT_ENTRIES", 4)
    harness = GroupHarness(tmp_path)
    for event in EVENTS:
        harness.send([event | {"label": "k"}])
    execute(harness.learner, Drop("k"))
    for event in EVENTS * 2:
        harness.send([{"id": event["id"], "label": "k"}])
    harness.tasks.close()
    assert counts(harness) == {"k": len(EVENTS)}


@pytest.mark.parametrize("multi_label", [False, True])
def test_batches_and_restarts_change_nothing(multi_label, tmp_path):
    def event(rng):
        i, labels = rng.randrange(25), [f"k{rng.randrange(5)}" for _ in range(rng.randrange(3))]
        label = {"labels": labels} if multi_label else {"label": f"k{(i + len(labels) // 2) % 5}"}
        return {"id": i} | rng.choices(
            [{"text": f"w{i} x{i}", **label}, label, {"retract": True}], [5, 5, 1]
        )[0]

    def run(size):
        rng, changes = random.Random(0), {"model__multi_label": multi_label, "model__max_classes": 4}
        harness, said = Harness(**changes), b""
        for phase in range(5):
            harness.restart(tmp_path, settings_with(**changes, model__frozen=phase == 3))
            earlier, events = copy.deepcopy(harness.learner.snapshot()), [event(rng) for _ in range(60)]
            said += b"".join(harness.raw(events[at : at + size]) for at in range(0, len(events), size))
            if phase == 1:
                harness.install(rolled_back(harness.learner, earlier))
            elif phase == 2:
                execute(harness.learner, Drop(harness.learner.classes.names[0]))
        return said, frozen(harness.learner.snapshot())

    assert run(1) == run(7) == run(60)


@pytest.mark.parametrize(("label", "version"), [("a", 0), ("b", 1), ("c", 1)])
def test_a_label_that_a_rollback_brought_back_is_the_one_that_the_next_replaces(harness, label, version):
    harness.send([{"id": 1, "text": "one", "label": "a"}])
    earlier = copy.deepcopy(harness.learner.snapshot())
    harness.send([{"id": 1, "label": "b"}])
    between = copy.deepcopy(harness.learner.snapshot())
    harness.send([{"id": 1, "label": "d"}, {"id": 1, "label": "c"}])
    for snapshot in (between, earlier):
        reopen(harness)
        harness.install(rolled_back(harness.learner, snapshot))
    before = harness.learner.version
    harness.send([{"id": 1, "label": label}] * 2)
    assert (counts(harness), harness.learner.version - before) == ({label: 1}, version)


def two_labels(harness):
    harness.send([{"id": "1", "text": "a b c", "label": "x"}, {"id": "2", "text": "d e f", "label": "y"}])


@pytest.mark.parametrize(
    ("again", "expected"),
    [
        ({"retract": True}, {"x": 1}),
        ({"label": "x"}, {"x": 2}),
        ({"label": "y"}, {"x": 1, "y": 1}),
    ],
    ids=str,
)
@pytest.mark.parametrize("obstacle", ["frozen", "rolled back", None])
def test_one_label_stands_after_a_retraction_that_missed_the_model(harness, obstacle, again, expected):
    two_labels(harness)
    earlier = copy.deepcopy(harness.learner.snapshot())
    reopen(harness, model__frozen=obstacle == "frozen")
    harness.send([{"id": "2", "retract": True}])
    reopen(harness)
    if obstacle == "rolled back":
        harness.install(rolled_back(harness.learner, earlier))
    assert ("y" in counts(harness)) == bool(obstacle)
    harness.send([{"id": "2", **again}] * 2)
    assert counts(harness) == expected


def test_undoing_a_rollback_leaves_the_correction_standing(harness):
    two_labels(harness)
    harness.send([{"id": "3", "text": "g h i", "label": "x"}])
    before = copy.deepcopy(harness.learner.snapshot())
    harness.send([{"id": "1", "label": "y"}])
    after = copy.deepcopy(harness.learner.snapshot())
    for model in (before, after):
        harness.install(rolled_back(harness.learner, model))
    harness.send([{"id": "1", "label": "y"}])
    assert counts(harness) == {"x": 1, "y": 2}
