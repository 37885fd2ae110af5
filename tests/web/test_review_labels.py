"""The queue follows what stands in the model, even where the join remembers something else.

Each test runs alone and in a group, with the page's own code but no server and no broker.
"""

import asyncio
import contextlib
import copy
import itertools
import json
import random
import threading
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from stream_cls.batch import Records
from stream_cls.decode import Decoder
from stream_cls.engine.commands import Drop, Merge, Rename, rolled_back
from stream_cls.engine.review_queue import ReviewQueue, key_of
from stream_cls.events import MAX_EVENT_BYTES
from stream_cls.group.entries import ModelCommand, Rollback, Upload, first_place
from stream_cls.group.replica import Replica
from stream_cls.group.reviews import SharedReviews
from stream_cls.state.models import read_state
from stream_cls.web import reviews
from stream_cls.web.labelling import Labelling, LabelRequest
from stream_cls.web.replies import Refusal
from stream_cls.worker import Job
from tests.engine.streams import Harness, labelled
from tests.examples_log.desk import Desk, by
from tests.group.in_process import GroupHarness
from tests.web.live import LESSONS

TEXT = "win a free prize now for this customer"
DOCUMENTS = [{"id": name, "text": f"{TEXT} {name}"} for name in "abc"]


class Alone(Harness):
    def __init__(self, _, **changes):
        super().__init__(**changes)

    @property
    def queue(self):
        return self.engine.reviews

    def restore_queue(self):
        self.engine.reviews = ReviewQueue(self.queue.snapshot())

    def execute(self, command):
        self.engine.execute(command)

    def roll_back(self, earlier):
        self.engine.install(rolled_back(self.learner, earlier))


class InGroup(GroupHarness):
    def __init__(self, folder, **changes):
        self._kept, self.topic = None, []
        super().__init__(folder, **changes)
        shared, teach = SharedReviews(None, None, self._replica), self.tasks.teach

        def teach_and_review(joined, send):
            teach(joined, send)
            shared.send(
                joined, SimpleNamespace(append=lambda rows: [self._append_raw(row[2]) for row in rows])
            )

        self.tasks.teach = teach_and_review

    @property
    def queue(self):
        return self._replica.reviews

    def restore_queue(self):
        self._replica.reviews = ReviewQueue(self.queue.snapshot())

    def execute(self, command):
        self._append(ModelCommand(command))

    def roll_back(self, earlier):
        self._kept = earlier
        self._append(Rollback(Upload("", 0, 0)))

    def _download(self, upload):
        return self._kept or (yield from super()._download(upload))

    def _append(self, entry):
        return first_place(self._append_raw(msgspec.json.encode(entry)))

    def _append_raw(self, value):
        self._offset += 2
        self.topic.append((self._offset, value))
        self._replica._apply(Records("log", [value], np.array([self._offset]), [None]))
        return self._offset


class Page:
    """It stands for the worker and its input, towards the routes."""

    def __init__(self, stream):
        self.stream, self.settings, self.job, self.runtime = stream, stream.settings, Job(["in.jsonl"]), self
        self.sent, self.ahead, self._requests = [], [], itertools.count()
        self._labelling = Labelling(self, self)
        self.send(LESSONS)
        self.send(DOCUMENTS)

    reviews = property(lambda self: self.stream.queue)
    learner = property(lambda self: self.stream.learner)

    @contextlib.contextmanager
    def reviewing(self, **_):
        yield self.reviews, self.learner

    def claim(self, claim):
        self.reviews.claim(claim)

    def append(self, lines, _):
        self.sent += lines
        ahead, self.ahead = self.ahead, []
        self.send([*ahead, *map(json.loads, lines)])

    def send(self, events):
        self.stream.send(events)
        self.stream.restore_queue()

    def waiting(self):
        return {each.id: each for each in reviews.page_of(self, 100, 0, None).reviews}

    def mistakes(self):
        return {each.id: each for each in reviews.mistakes_of(self).mistakes if each.id in tuple("abc")}

    def label(self, review, labels, before=None):
        seen = review if isinstance(review, dict) else {"id": review.id, "revision": review.revision}
        own = {"holder": "ana", "labeller": "ana", "request": str(next(self._requests))}
        request = msgspec.convert(seen | own | {"labels": labels, "before": before}, LabelRequest)
        try:
            return asyncio.run(self._labelling.label(request)).status
        except Refusal as refusal:
            return refusal.problem.reason

    def counts(self):
        """The labels of each class, beyond those of the lessons."""
        names, counts = self.learner.classes.names, self.learner.served_by.model.columns.labels.tolist()
        beyond = {name: round(count) % 10 for name, count in zip(names, counts, strict=False)}
        return {name: count for name, count in beyond.items() if count}

    def knows(self, word):
        return reviews.explain(self.learner, reviews.Documents.of([""], [word]), 0, 1).known_words > 0


@pytest.fixture(params=[Alone, InGroup])
def start(request, tmp_path):
    return lambda **changes: Page(request.param(tmp_path, review__share=1, **changes))


@pytest.mark.parametrize("label", [{"id": "a", "label": "eggs"}, DOCUMENTS[0] | {"label": "eggs"}])
def test_a_refused_label_leaves_its_document_in_its_place_and_fit_to_label(start, label):
    page = start(model__max_classes=2)
    page.send([label, label])
    assert list(page.waiting()) == ["a", "b", "c"] and not page.mistakes()
    assert page.label(page.waiting()["a"], ["ham"]) == "learned"
    assert (list(page.waiting()), page.counts()) == (["b", "c"], {"ham": 1})


def test_a_refused_correction_leaves_the_label_before_it(start):
    page = start(model__max_classes=2)
    page.send([{"id": "a", "label": "ham"}, {"id": "a", "label": "eggs", "labeller": "crm"}])
    mistake = page.mistakes()["a"]
    assert (mistake.labels, mistake.labeller, list(page.waiting())) == (["ham"], None, ["b", "c"])
    assert page.label(mistake, None, ["ham"]) == "learned"
    assert (list(page.waiting()), page.counts()) == (["b", "c", "a"], {})


@pytest.mark.parametrize(("id_", "reason"), [("b", "too_many_classes"), ("a", "labelled")])
def test_a_document_stays_if_a_label_just_ahead_has_the_pages_refused(start, id_, reason):
    page = start(model__max_classes=3)
    page.ahead = [{"id": "c", "label": "eggs"}, {"id": id_, "label": "jam"}]
    assert page.label(page.waiting()["a"], ["toast"]) == reason
    assert list(page.waiting()) == ["a", "b"]
    assert page.label(page.waiting()["a"], ["ham"]) == "learned"


@pytest.mark.parametrize("own_label", [{}, {"label": "ham"}])
def test_an_undo_after_an_edit_returns_the_latest_text_and_that_is_learned(start, own_label):
    page = start()
    seen = page.waiting()["a"]
    page.label(seen, ["ham"])
    page.send([{"id": "a", "text": f"{TEXT} a zarbeck"} | own_label])
    assert page.mistakes()["a"].text == seen.text
    assert page.label(seen, None, ["ham"]) == "learned"
    assert page.waiting()["a"].text == f"{TEXT} a zarbeck" and not page.knows("zarbeck")
    assert page.label(seen, ["spam"]) == "edited"
    seen = page.waiting()["a"]
    assert page.label(seen, ["spam"]) == "learned"
    assert page.knows("zarbeck") and page.counts() == {"spam": 1}
    assert page.label(seen, None, ["spam"]) == "learned"
    assert page.counts() == {} and page.waiting()["a"].text == seen.text


def test_an_edit_after_a_refused_label_is_learned_unless_another_overtakes_it(start):
    page = start(model__max_classes=2)
    page.send([{"id": "a", "label": "eggs"}, {"id": "a", "text": f"{TEXT} a zarbeck"}])
    seen = page.waiting()["a"]
    assert page.label(seen, ["ham"]) == "learned" and page.knows("zarbeck")
    page.label(seen, None, ["ham"])
    page.ahead = [{"id": "a", "text": f"{TEXT} a quillon"}]
    assert page.label(seen, ["ham"]) == "edited"
    assert page.counts() == {} and page.waiting()["a"].text.endswith("quillon")


def test_a_bare_title_is_no_edit(start):
    page = start()
    page.send([{"id": "d", "title": "A free prize", "text": TEXT}, {"id": "d", "label": "ham"}])
    page.send([{"id": "d", "title": "A free prize"}, {"id": "d", "retract": True}])
    assert page.waiting()["d"].text == TEXT


@pytest.mark.parametrize("command", [Rename("ham", "good"), Merge("ham", "good")], ids=["rename", "merge"])
def test_a_mistake_has_the_present_name_of_its_class_and_can_be_corrected_by_it(start, command):
    page = start()
    page.send(
        [{"id": "a", "label": "ham"}] + [{"text": "good", "label": "good"}] * isinstance(command, Merge)
    )
    page.stream.execute(command)
    mistake = page.mistakes()["a"]
    assert (mistake.labels, list(page.waiting())) == (["good"], ["b", "c"])
    assert page.label(mistake, ["spam"], ["good"]) == "learned" and not page.mistakes()


@pytest.mark.parametrize("filler", ["word ", '"a" '])
def test_a_forgotten_document_of_the_largest_size_is_labelled_and_taken_back(start, filler):
    page = start(join__max_mib=1.5)
    text = "zarbeck " + filler * ((MAX_EVENT_BYTES - 40) // (len(json.dumps(filler)) - 2))
    page.send([{"id": "long", "text": text}, {"id": "next", "text": "x" * (MAX_EVENT_BYTES - 40)}])
    seen = page.waiting()["long"]
    for _ in range(2):
        assert page.label(seen, ["ham"]) == "learned"
        assert page.knows("zarbeck") and "long" not in page.waiting()
        assert page.label(seen, None, ["ham"]) == "learned"
    assert page.reviews.find(key_of("long"))[0].review.content.text == text and page.counts() == {}
    assert 900_000 < max(map(len, page.sent)) < 1_000_000


def test_a_dropped_class_returns_its_documents_and_a_rollback_takes_them_back(start):
    page = start()
    page.send([{"id": "a", "label": "eggs"}, {"id": "b", "label": "ham"}])
    before = copy.deepcopy(page.learner.snapshot())
    page.stream.execute(Drop("eggs"))
    assert (list(page.waiting()), list(page.mistakes())) == (["c", "a"], ["b"])
    page.stream.roll_back(before)
    assert (list(page.waiting()), list(page.mistakes())) == (["c"], ["b", "a"])


def test_a_rollback_returns_the_documents_that_were_first_labelled_since(start):
    page = start()
    page.send([{"id": "a", "label": "ham"}])
    before = copy.deepcopy(page.learner.snapshot())
    page.send([{"id": "a", "label": "spam"}, {"id": "b", "label": "ham"}])
    page.stream.roll_back(before)
    assert list(page.waiting()) == ["c", "b"]
    assert {name: each.labels for name, each in page.mistakes().items()} == {"a": ["ham"]}
    assert page.label(page.waiting()["b"], ["ham"]) == "learned"
    assert (list(page.waiting()), page.counts()) == (["c"], {"ham": 2})


def test_a_document_leaves_again_when_its_retraction_is_rolled_back(start):
    page = start()
    page.send([{"id": "a", "label": "ham"}, {"id": "a", "text": f"{TEXT} a zarbeck"}])
    before = copy.deepcopy(page.learner.snapshot())
    page.send([{"id": "a", "retract": True}])
    assert list(page.waiting()) == ["b", "c", "a"]
    page.stream.roll_back(before)
    assert (list(page.waiting()), page.counts()) == (["b", "c"], {"ham": 1})


def follow(page, steps):
    """Check after each step that `a` has the one label that it should, and waits if it has none."""
    label, kept = None, []
    for n, step in enumerate(steps):
        if step == "keep":
            kept.append((label, copy.deepcopy(page.learner.snapshot())))
        elif isinstance(step, int):
            label, earlier = kept[step % len(kept)]
            page.stream.roll_back(copy.deepcopy(earlier))
        elif step in ("resend", "edit"):
            page.send([{"id": "a", "text": f"{TEXT} a" + " zarbeck" * (step == "edit")}])
        else:
            label = None if step == "retract" else step
            page.send([{"id": "a", "label": label} if label else {"id": "a", "retract": True}])
        expected = ({label: 1} if label else {}, not label)
        assert (page.counts(), "a" in page.waiting()) == expected, steps[: n + 1]


@pytest.mark.parametrize(
    "steps",
    [
        ["retract", "spam", 0, "spam", "retract"],
        ["retract", "spam", "ham", "retract", "spam", 0, "retract"],
        ["retract", "resend", 0],
        ["retract", "edit", 0, "spam"],
        ["retract", 0, "edit", "retract"],
        ["retract", 0, "ham", 0, "spam"],
        ["spam", "keep", "retract", 0, 1, "ham"],
    ],
    ids=str,
)
def test_a_rollback_restores_a_label_that_later_events_can_replace(start, steps):
    follow(start(), ["ham", "keep", *steps])


@pytest.mark.parametrize("seed", range(6))
def test_a_document_has_one_label_through_any_retractions_and_rollbacks(start, seed):
    choices = ["ham", "spam", "retract", "retract", "resend", "edit", "keep", -1, -2]
    follow(start(), ["keep", *random.Random(seed).choices(choices, k=25)])


def test_another_document_under_the_same_id_waits_whatever_becomes_of_the_first(start):
    page = start()
    page.send([{"id": "a", "label": "ham"}])
    before = copy.deepcopy(page.learner.snapshot())
    page.send([{"id": "a", "retract": True}, {"id": "a", "text": "nothing like it at all"}])
    page.stream.roll_back(before)
    assert page.waiting()["a"].text == "nothing like it at all"


def test_a_document_that_has_come_back_expires_in_its_own_time():
    stream = Alone(None, review__share=1)
    for now, events in (
        (1, LESSONS),
        (10_000, [DOCUMENTS[0], {"id": "a", "label": "eggs"}]),
        (90_000, DOCUMENTS[1:]),
    ):
        records = Records("in", [json.dumps(each).encode() for each in events], np.arange(len(events)))
        stream.engine.process(Decoder(stream.settings).decode(records)[0], now=now)
    stream.execute(Drop("eggs"))
    assert stream.queue.expire(50_000)
    assert [each.review.id for each in stream.queue.waiting.entries.values()] == ["b", "c"]


def test_a_replica_that_catches_up_has_the_queue_of_one_that_was_live(tmp_path):
    live = InGroup(tmp_path, review__share=1)
    for events in (
        labelled(200, classes=2),
        DOCUMENTS,
        [{"id": "a", "label": "typo"}],
        [{"id": "a", "retract": True}],
    ):
        live.send(events)
    late = Replica(SimpleNamespace(reader=lambda: None, download=live._download), threading.Lock())
    places, values = zip(*live.topic, strict=True)
    late._apply(Records("log", list(values), np.array(places), [None] * len(values)))
    own, theirs = (
        [(each.review.id, each.number) for each in queue.waiting.entries.values()]
        for queue in (late.reviews, live.queue)
    )
    assert own == theirs and own[-1][0] == "a"


def test_a_label_for_a_frozen_model_takes_its_document_for_good(start):
    page = start(model__frozen=True)
    assert page.label(page.waiting()["a"], ["ham"]) == "kept"
    page.stream.roll_back(page.learner.snapshot())
    assert list(page.waiting()) == ["b", "c"]


def test_a_text_from_outside_the_queue_is_labelled_and_corrected(start):
    page, own = start(model__max_classes=2), {"id": "own", "text": "zarbeck"}
    assert page.label(own, ["eggs"]) == "too_many_classes"
    assert page.label(own, ["ham"]) == page.label(own, ["spam"], ["ham"]) == "learned"
    assert page.label(own, ["ham"]) == "labelled"
    assert page.counts() == {"spam": 1} and page.knows("zarbeck")
    for wrong in ({"id": "own"}, own | {"revision": "0" * 16}, own | {"text": " "}):
        with pytest.raises(msgspec.ValidationError, match="text"):
            page.label(wrong, ["ham"])


def test_an_operators_undo_returns_documents_and_its_labels_take_none_when_they_come_again(tmp_path):
    desk, slip = Desk(tmp_path, review__share=1), by("intern", [{"id": "a", "label": "ham"}])
    desk.run([*LESSONS, *DOCUMENTS, *slip, {"id": "b", "label": "spam"}])
    desk("undo", "--labeller", "intern")
    for events in ([], slip, [{"id": "a", "retract": True}, *slip]):
        desk.run(events)
        queue = ReviewQueue(read_state(desk.state).reviews)
        assert [each.review.id for each in queue.waiting.entries.values()] == ["c", "a"]
