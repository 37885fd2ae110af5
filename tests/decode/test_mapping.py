import json

import numpy as np
import pytest

from stream_cls.batch import Documents, Records
from stream_cls.decode import Decoder
from stream_cls.features import Featuriser
from tests.decode.decoding import decode, plain, records_of, settings_with


def kept(values, *names, **mapping):
    settings = settings_with(prediction={"keep_fields": names}, input=mapping)
    events, letters = Decoder(settings).decode(records_of(values))
    assert letters == []
    return [f"{{{events.kept.text(i)}}}" for i in range(events.kept.size)]


def test_each_source_is_read_by_its_own_mapping_over_the_defaults():
    inputs = {"shop.tickets": {"text_field": "body"}, "old.jsonl": {"text_field": "was"}, "gone": False}
    decoder = Decoder(settings_with(input={"id_field": "n"}, inputs=inputs))
    value = json.dumps({"n": 1, "text": "usual", "body": "topic", "was": "file"}).encode()
    expected = {"shop.tickets/11": "topic", "data/old.jsonl": "file", "shop/0": "usual", "gone/0": "usual"}
    for source, text in expected.items():
        events, _ = decoder.decode(Records(source, [value], np.arange(1)))
        assert plain(events) == [{"kind": "document", "id": "1", "text": text}]


def test_an_envelope_holds_every_field_and_an_event_made_for_it_reads_back():
    settings = settings_with(input={"envelope": "payload.after"}, features={"fields": ["user.team"]})
    event = settings.input.event_of({"id": "1", "text": "x", "label": "a"}, {"user.team": "b"})
    assert event == {"payload": {"after": {"id": "1", "text": "x", "label": "a", "user": {"team": "b"}}}}
    read = {"kind": "document", "id": "1", "text": "x", "label": "a", "further": ["b"]}
    assert decode([event | {"text": "outside"}], settings) == ([read], [])


def test_several_fields_make_up_the_text():
    values = [
        {"a": "x", "b": {"c": ["y", 2]}, "title": "z"},
        {"b": {"c": "y"}},
        {"a": ""},
        {"id": 1, "label": 0},
    ]
    events, letters = decode(values, settings_with(input={"text_field": ["a", "b.c", "title"]}))
    assert [event.get("text") for event in events] == ["x\ny\n2\nz", "y", None, None] and letters == []
    assert [event["kind"] for event in events] == ["document"] * 3 + ["label"] and "title" not in events[0]


def test_a_placeholder_is_no_text():
    settings = settings_with(input={"missing_texts": ["<same>"]})
    values = [{"id": "1", "text": "<same>", "label": "a"}, {"text": "<same> again"}, {"text": "<same>"}, {}]
    events, letters = decode(values, settings)
    assert [letter.source for letter in letters] == ["in:4"]
    assert events == [
        {"kind": "label", "id": "1", "label": "a"},
        {"kind": "document", "text": "<same> again"},
    ]


def test_conditions_skip_retract_and_erase_whatever_else_the_event_holds():
    conditions = {
        "skip_when": 'table = "other" or text has "out of office"',
        "retract_when": 'op = "u" and row = "" and not old.tag = ""',
        "erase_when": 'op = "d" or old.gone = "true"',
    }
    values = [
        {"id": "1", "text": "I am Out of  Office."},
        {"table": "other", "op": "d", "text": [], "weight": "heavy"},
        {"id": "2", "op": "u", "old": {"tag": 0}, "text": "x", "label": {}},
        {"id": "3", "op": "u", "old": {"tag": 0}, "row": {"a": 1}, "text": "x"},
        {"id": "4", "old": {"gone": True}, "text": "x", "title": [], "label": "a"},
        {"op": "d"},
        b'{"table": "other"',
    ]
    events, letters = Decoder(settings_with(input=conditions)).decode(records_of(values))
    document = {"kind": "document", "id": "3", "text": "x"}
    assert plain(events) == [{"kind": "retraction", "id": "2"}, document, {"kind": "retraction", "id": "4"}]
    assert events.erasures.tolist() == [False, False, True]
    assert [(each.source, each.reason) for each in letters] == [
        ("in:6", "invalid_event"),
        ("in:7", "invalid_json"),
    ]


def test_a_record_that_is_no_json_is_not_skipped_for_what_it_lacks():
    _, [letter] = decode([b"{", {"text": "x"}], settings_with(input={"skip_when": 'not op = "c"'}))
    assert letter.reason == "invalid_json"


@pytest.mark.parametrize(
    "condition",
    ['"dollar"', '"re:"', 'text = "jose"', 'text = ""', '"我爱"', '"пас"', '"पास"', 'not "stop" and "a , b"'],
)
def test_a_condition_holds_where_the_same_rule_does(condition):
    texts = ["Dollars", "a DOLLAR!", "RE : x", "more:", " José ", "", " ", "说我爱你", "запас", "Пас"]
    texts += ["पासा", "मेरे पास", "A,b stop_me", "a,b stop", "ｄｏｌ\u00adlar"]
    featuriser = Featuriser(settings_with(rules=[{"name": "r", "when": condition, "label": "a"}]))
    forced = featuriser.transform(Documents.of([""] * len(texts), texts)).forced >= 0
    decoder = Decoder(settings_with(input={"skip_when": condition}))
    events, _ = decoder.decode(records_of([{"text": text} for text in texts]))
    assert forced.any() and events.records.tolist() == np.flatnonzero(~forced).tolist()


@pytest.mark.parametrize("action", ["retract", "erase"])
def test_a_tombstone_acts_on_the_id_in_its_key(action):
    settings = settings_with(input={"tombstones": action, "skip_when": 'not op = "c"'})
    records = records_of([None, b"", {"op": "c", "text": "x"}, None], keys=[b"a", b"b", b"c", None])
    events, [letter] = Decoder(settings).decode(records)
    assert plain(events) == [{"kind": "retraction", "id": "a"}, {"kind": "document", "text": "x"}]
    assert (events.erasures is not None) == (action == "erase")
    assert (letter.source, letter.record.value) == ("in:4", None)


def test_an_id_from_a_field_of_the_key():
    values = [{"text": "x"}, {"text": "x", "id": "own"}, {"text": "x"}, {"text": "x"}, {"text": "x"}, None]
    keys = [b'{"payload": {"n": 7}}', b"junk", None, b"junk", b"[" * 9999, b"junk"]
    events, letters = decode(values, settings_with(input={"key_field": "payload.n"}), keys=keys)
    assert [event.get("id") for event in events] == ["7", "own", None]
    assert [(each.source, each.record.key) for each in letters] == [("in:4", b"junk"), ("in:5", keys[4])]
    assert "input.key_field" in letters[0].detail


def test_kept_fields_have_their_values_to_the_digit_on_one_line():
    value = b'{"text": "x", "a": {\n"b": [1.10, 12345678901234567890123, 1e999],\n "c": "\\n"}, "d.e": NaN}'
    assert kept([value, {"text": "y", "a": 3}], "a.b", "a", "d\\.e") == [
        '{"a.b":[1.10,12345678901234567890123,1e999],"a":{"b":[1.10,12345678901234567890123,1e999],"c":"\\n"},'
        '"d.e":null}',
        '{"a.b":null,"a":3,"d.e":null}',
    ]


def test_a_kept_field_never_takes_the_place_of_a_predictions_own():
    event = {"id": 1, "text": "x", "label": "a", "_label": "b", "rule": 2}
    assert kept([event], "id", "label") == ['{"_label":"a"}']
    assert kept([event], "id") == ["{}"]
    assert kept([{"row": event}], "*", envelope="row") == [
        '{"text":"x","__label":"a","_label":"b","_rule":2}'
    ]
    assert kept([event], "id", id_field="rule") == ['{"_id":1}']


def test_a_kept_field_that_is_not_utf8_costs_only_its_event():
    settings = settings_with(prediction={"keep_fields": ["a"]})
    events, [letter] = decode([b'{"text": "x", "a": "\xff"}', {"text": "y"}], settings)
    assert (events, letter.reason) == ([{"kind": "document", "text": "y"}], "invalid_json")


@pytest.mark.parametrize("field", ["title", "a", "b"])
def test_a_document_with_any_part_left_out_is_a_late_label_or_nothing(field):
    own = {"missing_texts": ["<same>"], "text_field": ["a", "b"], "erase_when": f'{field} = "" or text = ""'}
    event = {"id": "1", "title": "Changed", "a": "x", "b": "y"} | {field: "<same>"}
    read = Decoder(settings_with(input=own)).decode_counting(records_of([event, event | {"label": "k"}]))
    assert (plain(read.events), *read[1:]) == ([{"kind": "label", "id": "1", "label": "k"}], [], 1)


@pytest.mark.parametrize("own", [{}, {"envelope": "payload"}, {"envelope": "payload", "id_from_key": True}])
def test_a_tombstone_erases_the_id_that_its_key_spells(own):
    wrapped = b'{"schema": {"type": "string"}, "payload": %s}'
    ids = {
        wrapped % b'"C-42"': "C-42",
        wrapped % b"7": "7",
        b'"4\\u0032"': "42",
        b"1.10": "1.10",
        b"{A-1}": "{A-1}",
    }
    compound = [b'{"id": 1}', wrapped % b'{"id": 1}', b"[1]", b"[" * 9999]
    keys = [*ids, *compound, (7).to_bytes(8), b"\xff", wrapped % b"null"]
    decoder = Decoder(settings_with(input=own | {"tombstones": "erase"}))
    events, letters = decoder.decode(records_of([None] * len(keys), keys=keys))
    assert [event["id"] for event in plain(events)] == list(ids.values()) and events.erasures.all()
    assert ["input.key_field" in letter.detail for letter in letters] == [True] * 4 + [False] * 3


def test_id_from_key_takes_a_key_as_it_stands_unless_there_is_an_envelope():
    keys, own = [b'"42"', b'{"schema":{},"payload":"a"}'], {"id_from_key": True, "tombstones": "erase"}
    events, [letter] = decode([{"text": "x"}] * 2 + [None] * 2, settings_with(input=own), keys=keys * 2)
    assert [event["id"].encode() for event in events] == [*keys, keys[0]]
    assert "input.key_field" in letter.detail
    enveloped = settings_with(input=own | {"envelope": "payload"})
    events, _ = decode([{"payload": {"text": "x"}}] * 2 + [None] * 2, enveloped, keys=keys * 2)
    assert [event["id"] for event in events] == ["42", "a"] * 2


def test_skipped_records_are_counted_but_not_blank_lines_or_dead_letters():
    values = [{"text": "x", "op": "d"}, None, b" \n", b"junk", {"text": "x", "label": {}}, {"text": "x"}]
    read = Decoder(settings_with(input={"skip_when": 'op = "d"'})).decode_counting(records_of(values))
    assert (len(read.events.kinds), len(read.letters), read.skipped) == (2, 2, 2)
