"""A label that is remembered under one spelling and comes again under another, also across an upgrade."""

import sys

import pytest

from stream_cls.engine import Engine
from stream_cls.engine.reporting import report_of
from stream_cls.labels import class_id, spelling_id
from tests.engine.streams import Harness, labelled


def counts(harness):
    learned = harness.model.columns.labels.round().tolist()
    return dict(zip(harness.learner.classes.names, learned, strict=False))


def upgraded(events):
    """Learn as format 1 did, which knew a label by its spelling, and open the result."""
    with pytest.MonkeyPatch.context() as patch:
        for name, module in list(sys.modules.items()):
            if name.startswith("stream_cls.") and getattr(module, "class_id", None) is class_id:
                patch.setattr(module, "class_id", spelling_id)
        harness = Harness()
        harness.send(events)
    snapshot = harness.engine.snapshot()
    del snapshot["learner"]["classes"]["since"]
    harness.engine = Engine(harness.settings, harness.store, snapshot)
    return harness


def document(id_, label):
    return {"id": id_, "text": f"words about {id_}", "label": label}


@pytest.mark.parametrize("multi_label", [False, True])
def test_another_spelling_is_no_correction(multi_label):
    harness = Harness(model__multi_label=multi_label)
    harness.send([document("a", "1"), document("b", "2"), {"id": "a", "label": "1.0"}, document("a", "1.00")])
    assert harness.learner.version == 2
    harness.send([{"id": "a", "label": "2.0"}])
    assert (harness.learner.version, counts(harness)) == (3, {"1": 0, "2": 2})


def test_classes_that_were_apart_stay_apart():
    harness = upgraded([document("a", "1"), document("b", "1.0"), document("c", "1.0")])
    harness.send([document("d", "1.0"), document("e", "1.00"), {"id": "b", "retract": True}])
    assert counts(harness) == {"1": 2, "1.0": 2}
    harness.send([{"id": "a", "label": "1.0"}])
    assert counts(harness) == {"1": 1, "1.0": 3}


def test_a_stored_class_takes_its_other_spellings():
    harness = upgraded([document("a", "İade"), document("b", "2.0")])
    harness.send([document("c", "iade"), document("d", 2)])
    assert counts(harness) == {"İade": 2, "2.0": 2}


def test_a_redelivery_undoes_no_correction_from_before():
    harness = upgraded([document("a", "kapalı"), document("b", "açık"), {"id": "a", "label": "açık"}])
    harness.send([document("a", "kapalı"), document("b", "açık")])
    assert (harness.learner.version, counts(harness)) == (3, {"kapalı": 0, "açık": 2})


def test_a_remembered_answer_is_scored_as_its_class():
    harness = upgraded([document("a", "1.0"), {"id": "q", "text": "words about a"}])
    before = report_of(harness.learner).accuracy["served"]
    harness.send([{"id": "q", "label": "1"}])
    assert (before, report_of(harness.learner).accuracy["served"]) == (0, 0.5)


def test_a_label_that_waited_as_a_new_class_joins_the_one_that_it_spells():
    harness = upgraded([*labelled(200), document("a", "k1\u200b")])
    assert not harness.learner.probation.held
    before = counts(harness)["k1"]
    harness.send([{"id": "a", "retract": True}])
    assert counts(harness)["k1"] == before - 1 == sum(event["label"] == "k1" for event in labelled(200))
