"""Each label says how many documents were answered since the one before."""

import random

from stream_cls.batch import LEARN, Documents
from stream_cls.engine import Engine, Learner
from tests.engine.streams import Harness, labelled, messy, unlabelled


def counts_given(monkeypatch):
    """Return a list that grows by the count of each label that a learner is given."""
    counts, apply = [], Learner.apply

    def noting(learner, operations, **options):
        if operations.answered is not None:
            counts.extend(operations.answered[operations.actions & LEARN > 0].tolist())
        return apply(learner, operations, **options)

    monkeypatch.setattr(Learner, "apply", noting)
    return counts


def test_a_label_counts_the_documents_since_the_last_and_no_requests(monkeypatch):
    counts, harness = counts_given(monkeypatch), Harness()
    harness.send([{"id": id_, "text": "parcel"} for id_ in "abc"])
    harness.learner.predict(Documents.of([None], ["a request"]))
    harness.send([{"id": "a", "label": "x"}, {"id": "b", "label": "x"}, {"text": "one"}])
    harness.send([{"id": "a", "retract": True}, {"id": "b", "label": "x"}, {"text": "two", "label": "y"}])
    harness.send([{"text": "three"}, {"id": "b", "label": "y"}])
    assert counts == [3, 0, 2, 1]


def test_batch_boundaries_and_restarts_change_no_count(monkeypatch, tmp_path):
    counts, events = counts_given(monkeypatch), messy(300) + labelled(1)
    predictions = Harness().send(events)
    expected, broken, rng = counts.copy(), Harness(), random.Random(0)
    counts.clear()
    while events:
        size = rng.choice([1, 2, 30])
        broken.send(events[:size])
        broken.restart(tmp_path)
        events = events[size:]
    assert counts == expected and sum(counts) == len(predictions)


def test_a_state_without_the_count_starts_at_zero(monkeypatch):
    counts, harness = counts_given(monkeypatch), Harness()
    harness.send(unlabelled(labelled(5)))
    stored = harness.engine.snapshot()
    del stored["join"]["answered"]
    harness.engine = Engine(harness.settings, harness.store, stored)
    harness.send(labelled(1))
    assert counts == [1]
