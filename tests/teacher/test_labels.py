"""What a label of the teacher's does in the engine, alone and in a group."""

import json
import random

import numpy as np
import pytest

from stream_cls.batch import LABEL_ACTIONS, TAUGHT, UNLEARN, Records
from stream_cls.decode import Decoder
from stream_cls.engine.engine import answer
from stream_cls.engine.replies import GivenReply, with_labels
from stream_cls.engine.weighing import weighed
from stream_cls.join import Join, MemoryStore
from stream_cls.join.taught import of_people
from tests.engine.streams import Harness, condition, frozen, labelled, messy, unlabelled
from tests.examples_log.desk import by
from tests.group.in_process import GroupHarness


def taught(events):
    return by("teacher", events)


def sizes(harness):
    counts = zip(harness.learner.classes.names, harness.model.columns.labels.tolist(), strict=False)
    return {name: round(size, 3) for name, size in counts if size > 1e-4}


@pytest.fixture(params=["alone", "group"])
def harness(request, tmp_path):
    return Harness() if request.param == "alone" else GroupHarness(tmp_path)


DOCUMENT = {"id": "a", "text": "the lamp on my desk is broken"}
EDITED = {"id": "a", "text": "the lamp on my desk is broken again"}
ASKED = DOCUMENT | {"label": "x", "labeller": "teacher"}
X, Y = ({"id": "a", "label": label} for label in "xy")
RETRACT = {"id": "a", "retract": True}


@pytest.mark.parametrize(
    ("events", "learned", "scored"),
    [
        ([ASKED], {"x": 0.7}, 0),
        ([ASKED | {"weight": 50}, ASKED, DOCUMENT], {"x": 0.7}, 0),
        ([ASKED, X], {"x": 1}, 1),
        ([ASKED, Y, ASKED, *taught([X])], {"y": 1}, 1),
        ([ASKED, DOCUMENT | Y | {"if_unchanged": condition(DOCUMENT["text"])}], {"y": 1}, 1),
        ([ASKED, EDITED | Y], {"y": 1}, 1),
        ([ASKED, *taught([Y])], {"y": 0.7}, 0),
        ([ASKED, EDITED], {}, 0),
        ([Y, ASKED], {"y": 1}, 1),
        ([*taught([X]), DOCUMENT | Y], {"y": 1}, 1),
        ([*taught([X]), DOCUMENT], {"x": 0.7}, 0),
        ([DOCUMENT | Y, RETRACT, ASKED], {}, 0),
        ([ASKED, RETRACT, Y], {"y": 1}, 1),
        ([ASKED, *taught([RETRACT])], {}, 0),
        ([ASKED, *taught([RETRACT]), Y], {"y": 1}, 1),
        ([ASKED, Y, *taught([RETRACT])], {"y": 1}, 1),
        ([Y, *taught([RETRACT]), DOCUMENT], {"y": 1}, 1),
        ([*taught([X, RETRACT]), DOCUMENT], {}, 0),
    ],
)
def test_a_persons_label_outranks_the_teachers_and_alone_is_scored(harness, events, learned, scored):
    said = [each for event in events for each in harness.send([event])]
    assert len(said) == sum("text" in each and "if_unchanged" not in each for each in events)
    assert sizes(harness) == learned
    assert harness.learner.scorecard.recent.totals[0] == scored and not harness.dead_letters


@pytest.mark.parametrize("seed", range(5))
def test_the_join_treats_peoples_labels_as_if_there_were_no_teacher(seed):
    rng, plain, mixed = random.Random(seed), [], []
    for _ in range(400):
        event, label = {"id": str(rng.randrange(60)), "time": 1e9 + len(plain)}, {"label": rng.choice("xy")}
        document = event | {"text": rng.choice([DOCUMENT["text"], EDITED["text"], "another"]), "title": ""}
        plain.append(rng.choice([document, document, document, document | label, event | label]))
        mixed += taught([document | label]) if plain[-1] is document and rng.random() < 0.7 else plain[-1:]

    def joined(events):
        settings = Harness().settings
        join, records = Join(settings, MemoryStore()), [json.dumps(each).encode() for each in events]
        plan = join.plan(Decoder(settings).decode(Records("test", records, np.arange(len(events))))[0])
        own, report, actions = plan.operations, join.report(), of_people(plan.operations.actions)
        gone = own.previous_serials[own.actions == UNLEARN | TAUGHT].tolist()
        assert len({*gone}) == len(gone) and {*gone} <= {*own.serials[own.actions & TAUGHT > 0].tolist()}
        labels = np.flatnonzero(actions & LABEL_ACTIONS).tolist()
        return (
            [(plan.events[i], actions[i], own.documents.part(i, 1), own.labels.text(i)) for i in labels],
            plan.events[own.served[labels]].tolist(),
            plan.events[plan.unlabelled].tolist(),
            (report.documents_seen, report.documents_labelled, report.corrections, report.delay_counts),
        )

    assert joined(mixed) == joined(plain)


def test_the_teachers_labels_are_in_no_figure_and_leave_documents_in_the_queue():
    harness = Harness(review__share=1, abstain__target_precision=0.9, quality__confirm_after_seconds=5)
    before = frozen(harness.learner.decider.abstention.snapshot())
    events = [each | {"id": str(i), "time": 1e9 + i} for i, each in enumerate(labelled(300, clarity=0.1))]
    harness.send(taught(events))
    learner, report = harness.learner, harness.engine.join.report()
    assert learner.version == 300 and len(harness.engine.reviews.waiting.entries) == 300
    assert (
        learner.scorecard.recent.totals == (0, 0) and frozen(learner.decider.abstention.snapshot()) == before
    )
    due = learner.scorecard.due.entries()
    assert len(due.serials) > 250 and (due.truths[:, 0] == due.served[:, 0]).all()
    assert (report.documents_seen, report.documents_labelled, sum(report.delay_counts)) == (300, 0, 0)
    harness.send([{"id": "7", "label": "k0", "time": 1e9 + 400}])
    report = harness.engine.join.report()
    assert (report.documents_labelled, report.corrections, sum(report.delay_counts)) == (1, 0, 1)
    assert len(harness.engine.reviews.waiting.entries) == 299


def test_a_teacher_that_contradicts_the_model_is_no_evidence_of_complaints_or_drift():
    harness = Harness()
    harness.send(labelled(400, clarity=0.8))
    before = frozen(harness.model.screening.selection._asdict())
    swapped = [
        each | {"label": f"k{int(each['label'][1]) ^ 1}"} for each in labelled(100, seed=1, clarity=0.8)
    ]
    harness.send(taught(swapped))
    assert frozen(harness.model.screening.selection._asdict()) == before and not harness.notices
    assert sum(sizes(harness).values()) == pytest.approx(470, abs=1)


def with_replies(harness, events, replies, *, serving=False):
    records = Records("test", [json.dumps(each).encode() for each in events], np.arange(len(events)))
    decoded = Decoder(harness.settings).decode(records)[0]
    decoded = with_labels(decoded, replies, multi_label=harness.settings.model.multi_label)
    if serving:
        outcome = answer(harness.learner, harness.engine.output, decoded, replies)
    else:
        outcome = harness.engine.process(decoded, replies=replies)
    return [json.loads(outcome.predictions.raw(i)) for i in range(outcome.predictions.size)]


@pytest.mark.parametrize("multi_label", [False, True])
def test_answers_and_the_model_do_not_depend_on_the_batches(multi_label):
    rng, events, results = random.Random(0), messy(300, multi_label=multi_label), []
    replies = {
        i: GivenReply([f"k{rng.randrange(14)}"], rng.random() < 0.8)
        for i, each in enumerate(events)
        if each.get("text", " ") != " " and not each.keys() & {"label", "labels"}
    }
    for size in (len(events), 7):
        harness, said = Harness(model__multi_label=multi_label, review__share=0.3), []
        for at in range(0, len(events), size):
            own = {i - at: each for i, each in replies.items() if at <= i < at + size}
            said += with_replies(harness, events[at : at + size], own)
        results.append((said, frozen(harness.learner.snapshot())))
    assert results[0] == results[1] and sum("answered_by" in each for each in said) == len(replies)


@pytest.mark.parametrize("changes", [{}, {"model__frozen": True}])
@pytest.mark.parametrize("serving", [False, True])
def test_a_reply_may_name_a_class_that_the_model_has_not_met(changes, serving):
    harness = Harness(model__allowed_labels=["a", "b", "c"], abstain__min_confidence=0.5, **changes)
    replies = {0: GivenReply(["b"], True), 2: GivenReply(["c"], True)}
    said = with_replies(
        harness, [{"text": word} for word in ("one", "two", "three")], replies, serving=serving
    )
    assert [each["label"] for each in said] == ["b", None, "c"]
    assert 0.5 < said[0]["confidence"] == said[0]["probabilities"]["b"] < 0.9


def test_a_reply_decides_unless_an_experienced_model_is_sure():
    harness, clear = Harness(), unlabelled(labelled(1, seed=1, clarity=1))[0]
    harness.send(labelled(400, clarity=0.6))
    own = harness.send([clear])[0]["label"]
    other = GivenReply([f"k{int(own[1]) ^ 1}"], False)
    said = with_replies(harness, [clear, {"text": "c1 c2 c3"}], {0: other, 1: other})
    assert [each["label"] for each in said] == [own, *other.labels] and harness.learner.version == 400
    for multi_label in False, True:
        young = weighed(np.array([0.9999, 0.0001], np.float32), np.ones(2), 2, [1], multi_label)
        assert young[1] > 0.5 > young[0]
