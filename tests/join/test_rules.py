"""Each case of the contract, in one batch and event by event."""

import json

import numpy as np
import pytest

from stream_cls.batch import Answers
from stream_cls.events import Reason
from stream_cls.join import Join, gather
from tests.join.driver import Driver, Event, pack

DOCUMENT, RETRACT = Event("a", "text"), Event("a")
SPAM, HAM = Event("a", label="spam"), Event("a", label="ham")
BOTH = Event("a", "text", "spam")

# An operation reads: the event, "predict", -label/weight/serial, +label/weight/serial, the answer scored.
# A repeat has ? in place of - and +.
CASES = {
    "no id": ([BOTH._replace(id="")] * 2, ["0 predict +spam/1/1 @0", "1 predict +spam/1/2 @1"]),
    "late label": ([DOCUMENT, SPAM], ["0 predict @0", "1 +spam/1/1 @0"]),
    "label first": ([SPAM, DOCUMENT], ["1 predict +spam/1/1 @1"]),
    "corrected while waiting": ([SPAM, HAM, DOCUMENT], ["2 predict +ham/1/1 @2"]),
    "a waiting label corrects its document": ([HAM, BOTH], ["1 predict +ham/1/1 @1"]),
    "same label twice": (
        [BOTH, Event("a", label="SPAM", weight=2)],
        ["0 predict +spam/1/1 @0", "1 ?spam/1/1 ?spam/1/2 @0"],
    ),
    "correction": (
        [BOTH._replace(weight=2), HAM._replace(weight=3)],
        ["0 predict +spam/2/1 @0", "1 -spam/2/1 +ham/3/2 @0"],
    ),
    "retraction": (
        [BOTH, RETRACT, RETRACT, SPAM],
        ["0 predict +spam/1/1 @0", "1 -spam/1/1 @0", "2 -spam/1/1 @0", "3 -spam/1/1 +spam/1/4 @0"],
    ),
    "retraction while waiting": ([SPAM, RETRACT, RETRACT, DOCUMENT], ["3 predict @3"]),
    "same text": (
        [BOTH, BOTH, HAM],
        ["0 predict +spam/1/1 @0", "1 predict ?spam/1/1 ?spam/1/2 @0", "2 -spam/1/1 +ham/1/3 @0"],
    ),
    "other text": ([BOTH, BOTH._replace(text="new")], ["0 predict +spam/1/1 @0", "1 predict +spam/1/2 @1"]),
    "the document's weight": ([DOCUMENT._replace(weight=4), SPAM], ["0 predict @0", "1 +spam/4/1 @0"]),
}


def describe(operation):
    changes = zip("??" if operation.repeat else "-+", (operation.unlearn, operation.learn), strict=True)
    words = [f"{sign}{change[0]}/{change[1]:g}/{change[2]}" for sign, change in changes if change]
    return " ".join([str(operation.event), *["predict"] * operation.predicts, *words, f"@{operation.served}"])


@pytest.mark.parametrize(("events", "expected"), CASES.values(), ids=CASES)
def test_the_contract(events, expected):
    together, apart = Driver(), Driver()
    assert list(map(describe, together.feed(*events))) == expected
    assert [describe(operation) for event in events for operation in apart.feed(event)] == expected
    assert together.letters == together.join.drain() == []


def test_lists_of_labels_are_compared_as_sets():
    labels = ['["a","b"]', '["B","a","a"]', "[]", "[]"]
    operations = Driver({"model.multi_label": True}).feed(DOCUMENT, *(Event("a", label=x) for x in labels))
    assert [each.learn[0] for each in operations[1:] if not each.repeat] == ['["a","b"]', "[]"]


def test_what_finds_no_document_is_a_dead_letter_in_the_users_field_names():
    driver = Driver({"input.id_field": "ticket.id", "input.label_field": "ticket.team"})
    driver.feed(Event('"b"', label="späm", weight=0.1, source="labels/2"), RETRACT)
    letters = driver.letters + driver.join.drain()
    assert [(letter.reason, letter.source, json.loads(letter.payload)) for letter in letters] == [
        (Reason.UNMATCHED_LABEL, "in:1", {"ticket": {"id": "a"}, "retract": True}),
        (Reason.UNMATCHED_LABEL, "labels/2:0", {"ticket": {"id": '"b"', "team": "späm"}, "weight": 0.1}),
    ]


@pytest.mark.parametrize(
    ("names", "payload"),
    [
        ({"label_field": "labels"}, {"id": "a", "labels": ["x"], "weight": 2}),
        ({"text_field": "id"}, {"_id": "a", "labels": ["x"], "weight": 2}),
    ],
)
def test_a_dead_letter_keeps_a_value_whose_name_went_to_another_field(names, payload):
    driver = Driver({"input": names, "model.multi_label": True})
    driver.feed(Event("a", label='["x"]', weight=2))
    assert [json.loads(letter.payload) for letter in driver.join.drain()] == [payload]


def test_ids_with_the_same_hash_are_not_confused(monkeypatch):
    look_up = gather.look_up

    def colliding(slots, data, starts, ends, keys, locators):
        return look_up(slots, np.zeros_like(data), starts, ends, keys, locators)

    monkeypatch.setattr(gather, "look_up", colliding)
    driver = Driver()
    operations = driver.feed(DOCUMENT) + driver.feed(Event("b", label="spam"), Event("c", "text"))
    assert list(map(describe, operations)) == ["0 predict @0", "2 predict @2"]
    assert [letter.source for letter in driver.letters] == ["in:1"]
    assert (driver.join.report().documents_remembered, driver.join.report().labels_waiting) == (1, 0)


def test_documents_survive_a_change_of_fields():
    before = Driver({"features.fields": ["from", "to"]})
    before.feed(DOCUMENT._replace(fields=("me", "you")))
    after = Driver({"features.fields": ["cc", "to"]}, before.join.store)
    after.join.restore(before.join.snapshot())
    after.feed(Event("b", "more", fields=("them", "us")))
    late = after.feed(SPAM._replace(fields=("", "")), Event("b", label="ham", fields=("", "")))
    assert [operation.parts for operation in late] == [("", "text", "", "you"), ("", "more", "them", "us")]


def test_a_plan_must_be_remembered_with_its_answers():
    driver = Driver()
    join = Join(driver.settings, driver.join.store)
    plan = join.plan(pack([DOCUMENT]))
    with pytest.raises(RuntimeError, match="not remembered"):
        join.snapshot()
    with pytest.raises(ValueError, match="expected 1 answers"):
        join.remember(plan, Answers.blank(0, 1))
