"""Whatever the bytes, each record has one fate, and its neighbours do not change it."""

import json

import msgspec
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cls.decode import Decoder
from stream_cls.decode.faults import past_limits
from stream_cls.decode.parser import Parser
from stream_cls.events import MAX_NESTING, MAX_WEIGHT
from tests.decode.decoding import decode, plain, records_of, settings_with

SETTINGS = [
    settings_with(),
    settings_with(model={"multi_label": True, "allowed_labels": ["a", "1", "true"]}),
    settings_with(input={"text_field": "user.text"}, features={"fields": ["user.id", "weight"]}),
]
FIELDS = st.sampled_from(["id", "title", "text", "label", "labels", "weight", "retract", "time", "user"])
TELLING = [
    "",
    " a",
    "A",
    "1",
    "yes",
    "2024-01-01",
    "2024-01-01T01:02:03.0005+05:00",
    "0001-01-01T00:00+23:00",
]
TELLING += ["\ud83d", 1, 1.0, 0, 10**30, 10**400, 1709294400123, "1709294400123", 2**63 + 1025]
scalars = st.one_of(
    st.sampled_from(TELLING), st.none(), st.booleans(), st.integers(), st.floats(), st.text(max_size=4)
)
values = (
    scalars | st.lists(scalars, max_size=3) | st.dictionaries(FIELDS, scalars | st.lists(scalars), max_size=2)
)
texts = st.builds(
    lambda base, fields: json.dumps(base | fields).encode(),
    st.sampled_from([{}, {"text": "x"}, {"id": "a"}, {"user": {"text": "x"}}]),
    st.dictionaries(FIELDS, values, max_size=3),
)
only_strings = st.dictionaries(FIELDS, st.sampled_from(["", "a", "1", None]), max_size=3)


@st.composite
def damaged(draw):
    text = draw(texts)
    at = draw(st.integers(0, len(text)))
    return text[:at] + draw(st.binary(max_size=3)) + text[at + draw(st.integers(0, 3)) :]


@settings(deadline=None, derandomize=True, max_examples=300)
@given(st.lists(st.one_of(texts, texts, damaged(), st.none()), max_size=8), st.sampled_from(SETTINGS))
def test_a_batch_equals_its_records_one_by_one(records, chosen):
    events, dead_letters = decode(records, chosen)
    alone = [decode([record], chosen, first=i) for i, record in enumerate(records, 1)]
    assert events == [event for each, _ in alone for event in each]
    assert dead_letters == [letter for _, each in alone for letter in each]
    blanks = sum(not (record or b"").removeprefix(b"\xef\xbb\xbf").strip() for record in records)
    assert sum(bool(own or letters) for own, letters in alone) + blanks == len(records)
    assert all(len(own) <= 1 and len(letters) <= 1 for own, letters in alone)
    assert all(
        own[0]["kind"] == "document" and "label" not in own[0] for own, letters in alone if own and letters
    )
    assert all(0 <= event.get("weight", 0) <= MAX_WEIGHT and event.get("time", 0) >= 0 for event in events)
    assert len(json.loads(msgspec.json.encode(dead_letters))) == len(dead_letters)


@settings(deadline=None, derandomize=True, max_examples=100)
@given(
    st.lists(st.lists(st.one_of(only_strings, only_strings, texts), max_size=3), max_size=5),
    st.sampled_from(SETTINGS),
)
def test_earlier_batches_do_not_change_a_later_one(batches, chosen):
    decoder = Decoder(chosen)
    for batch in batches:
        events, dead_letters = decoder.decode(records_of(batch))
        assert (plain(events), dead_letters) == decode(batch, chosen)


def test_strings_in_new_fields_keep_a_batch_plain_and_other_values_do_not():
    parser = Parser(["id", "text", "user.name"], ["weight"])
    for value, is_plain, absent in (
        (b'{"text": "x"}', True, {"id", "user.name", "weight"}),
        (b'{"user": {"name": "ana"}, "id": null}', True, {"id", "weight"}),
        (b'{"id": 1}', False, set()),
        (b'{"weight": "2"}', False, set()),
        (b'{"text": "x"}', True, {"id", "weight"}),
    ):
        parsed = parser.parse([b"{}", value], {})
        assert (parsed.plain, set(parsed.absent)) == (is_plain, absent)


def test_depth_is_that_of_the_parsed_value():
    def depth(value):
        inner = list(value.values()) if isinstance(value, dict) else value
        return 1 + max(map(depth, inner), default=0) if isinstance(inner, list) else 0

    random, trees = np.random.default_rng(0), []
    for _ in range(40):
        tree = "]"
        for _ in range(random.integers(MAX_NESTING - 2, MAX_NESTING + 3)):
            noise = "".join(random.choice(list('[]{}"\\x'), 3))
            tree = [noise, tree] if random.random() < 0.5 else {noise: tree}
        trees.append(tree)
    too_deep = [i for i, tree in enumerate(trees) if depth(tree) > MAX_NESTING]
    assert sorted(past_limits([json.dumps(tree).encode() for tree in trees])) == too_deep != []
