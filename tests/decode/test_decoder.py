import sys

import numpy as np
import pytest

from stream_cls.decode import Decoder
from stream_cls.errors import SettingsError
from stream_cls.events import MAX_EVENT_BYTES, MAX_NESTING, MAX_PAYLOAD_CHARACTERS
from stream_cls.settings import Settings
from tests.decode.decoding import decode, records_of, settings_with

GOOD = {"text": "fine"}
MULTI = settings_with(model={"multi_label": True})


def only(value, settings=None):
    events, dead_letters = decode([value], settings)
    assert dead_letters == []
    (event,) = events
    return event


def nested(depth):
    return b'{"text": "x", "deep": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


def sized(size):
    return b'{"text":"' + b"x" * (size - 11) + b'"}'


def test_the_four_kinds_of_event():
    assert decode(
        [
            {"id": "a", "title": "T", "text": "x", "unknown": [{}]},
            {"text": "y", "label": "spam", "weight": 2},
            {"id": "a", "label": "ham", "text": None},
            {"id": "a", "retract": True, "label": "ham"},
            {"title": "", "retract": False},
        ]
    ) == (
        [
            {"kind": "document", "id": "a", "title": "T", "text": "x"},
            {"kind": "document", "text": "y", "label": "spam", "weight": 2},
            {"kind": "label", "id": "a", "label": "ham"},
            {"kind": "retraction", "id": "a"},
            {"kind": "document"},
        ],
        [],
    )


@pytest.mark.parametrize(
    ("value", "spelled"),
    [
        (1, "1"),
        (1.0, "1"),
        ("1", "1"),
        (0, "0"),
        (-0.0, "0"),
        (1.5, "1.5"),
        (False, "false"),
        (1e23, str(10**23)),
    ],
)
def test_scalars_become_strings(value, spelled):
    event = only({"id": value, "text": value, "label": value})
    assert event == {"kind": "document", "id": spelled, "text": spelled, "label": spelled}


def test_true_and_one_stay_apart():
    events, _ = decode([{"id": value, "label": value} for value in (1, True, 1.0, 0, False)])
    assert [event["label"] for event in events] == ["1", "true", "1", "0", "false"]
    assert [event["id"] for event in events] == ["1", "true", "1", "0", "false"]


@pytest.mark.parametrize(
    ("label", "read"), [(" Spam\u00a0\n", "Spam"), ("", None), ("  ", None), (None, None)]
)
def test_labels_are_trimmed(label, read):
    assert only({"text": "x", "label": label}).get("label") == read


@pytest.mark.parametrize(
    ("fields", "read"),
    [
        ({"labels": [" a ", 1.0, "A", "", None]}, '["a","1"]'),
        ({"labels": []}, "[]"),
        ({"labels": None}, None),
        ({"labels": "a"}, '["a"]'),
        ({"label": "a"}, '["a"]'),
        ({"label": " "}, None),
        ({"label": "a", "labels": []}, "[]"),
    ],
)
def test_label_lists(fields, read):
    assert only({"text": "x", **fields}, MULTI).get("label") == read


def test_a_list_of_labels_is_not_passed_over_in_single_label_mode():
    events, (letter,) = decode([{"text": "x", "labels": ["a", "b"]}])
    assert events == [{"kind": "document", "text": "x"}] and "model.multi_label" in letter.detail


def test_pythons_nan_counts_as_absent():
    events, letters = decode([b'{"text": "a NaN", "label": NaN, "weight": NaN}'])
    assert (events, letters) == ([{"kind": "document", "text": "a NaN"}], [])


@pytest.mark.parametrize(
    "time",
    [
        "2024-03-01T12:00:00Z",
        "2024-03-01 12:00",
        "2024-03-01T13:30:00.000+01:30",
        "20240301T120000Z",
        1709294400,
        1709294400.0,
        "1709294400",
        1709294400_000,
        1709294400_000_000,
        1709294400_000_000_000,
    ],
)
def test_times(time):
    assert only({"text": "x", "time": time})["time"] == 1709294400_000


def test_a_unix_time_that_could_pass_for_a_date_is_a_unix_time():
    assert only({"text": "x", "time": "1700010112345"})["time"] == 1700010112345


@pytest.mark.parametrize(
    "time", [b'"soon"', b'"01/02/2024"', b"-5", b"1e999", b"9" * 400, b"true", b'{"$date": 1}', b'"nan"']
)
def test_an_unusable_time_does_not_lose_the_document(time, caplog):
    assert only(b'{"text": "x", "time": %s}' % time) == {"kind": "document", "text": "x"}
    assert "ISO 8601" in caplog.text


def test_kafka_gives_times_and_on_request_ids_and_its_tombstones_are_skipped():
    values = [{"text": "a", "time": 99}, None, {"id": "own", "text": "b"}, {"text": "c"}, {"label": "d"}]
    kafka = {"keys": [b"k", b"gone", b"k", None, b"\xff"], "times": np.array([5, 6, 7, -1, 9])}
    assert decode(values, settings_with(input={"id_from_key": True}), **kafka) == (
        [
            {"kind": "document", "id": "k", "text": "a", "time": 5},
            {"kind": "document", "id": "own", "text": "b", "time": 7},
            {"kind": "document", "text": "c"},
            {"kind": "label", "id": "\\xff", "label": "d", "time": 9},
        ],
        [],
    )
    assert "id" not in decode(values, **kafka)[0][0]


@pytest.mark.parametrize(
    ("value", "reason", "cause"),
    [
        (b'{"text":', "invalid_json", "truncated"),
        (b'{"text": "\xff"}', "invalid_json", "input.encoding"),
        ('{"text": "x"}'.encode("utf-16-le"), "invalid_json", "input.encoding"),
        (b'{"text": "x", "label": "\\ud83d"}', "invalid_json", "surrogate"),
        (b'{"id": "a", "label": "b", "weight": Infinity}', "invalid_event", "weight"),
        (b'{"text": "x"},', "invalid_json", "one JSON object"),
        (b'{"text": "x"}\r{"text": "y"}', "invalid_json", "line feed"),
        ([1, 2], "invalid_event", "object"),
        ({"body": "x"}, "invalid_event", "input.text_field"),
        ({"id": "a", "label": " "}, "invalid_event", "no label"),
        ({"label": "a"}, "invalid_event", "'id'"),
        ({"retract": True}, "invalid_event", "'id'"),
        ({"id": "a", "text": "x", "retract": True}, "invalid_event", "retraction"),
        ({"id": "a", "retract": "perhaps"}, "invalid_event", "true or false"),
        ({"text": ["x"]}, "invalid_event", "text"),
        ({"text": "x", "id": {}}, "invalid_event", "id"),
        ({"id": "a", "label": ["a", "b"]}, "invalid_event", "model.multi_label"),
        *[
            ({"id": "a", "label": "b", "weight": weight}, "invalid_event", "weight")
            for weight in (0, -1, 1e-7, 1e7, 10**400, "nan", "inf", "heavy", True, [])
        ],
        ({"text": "x", "id": "é" * 513}, "too_large", "id"),
        ({"id": "a", "label": "a" * 257}, "too_large", "label"),
        (nested(MAX_NESTING + 1), "too_large", "nested"),
        (b"[" * 100_000, "too_large", "nested"),
        (sized(MAX_EVENT_BYTES + 1), "too_large", "1 MiB"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_event_is_a_dead_letter_and_spares_its_neighbours(value, reason, cause):
    events, (letter,) = Decoder(Settings()).decode(records_of([GOOD, value, GOOD]))
    assert (events.records.tolist(), events.places.tolist()) == ([0, 2], [1, 3])
    assert (letter.reason, letter.source) == (reason, "in:2")
    assert cause in letter.detail


@pytest.mark.parametrize(
    "value",
    [
        nested(MAX_NESTING),
        sized(MAX_EVENT_BYTES) + b"\r\n",
        {"text": '\\"' + "[{" * 1000},
        {"text": "x", "wide": [[]] * 1000},
        {"text": "x", "id": "é" * 512, "label": "é" * 256, "weight": 1e6},
        b'\xef\xbb\xbf{"text": "x"}',
    ],
    ids=lambda value: str(value)[:30],
)
def test_events_at_the_limits_are_accepted(value):
    assert only(value)["kind"] == "document"


@pytest.mark.parametrize(
    ("refused", "reason"),
    [
        ({"label": "other", "weight": 2}, "label_not_allowed"),
        ({"label": "a" * 257}, "too_large"),
        ({"label": ["a", "b"]}, "invalid_event"),
        ({"label": {}}, "invalid_event"),
        ({"label": "a", "weight": 0}, "invalid_event"),
    ],
)
def test_a_refused_label_leaves_its_document(refused, reason):
    values = [{"id": "1", "text": "x", **refused}, {"text": "y", "label": "a"}]
    events, (letter,) = decode(values, settings_with(model={"allowed_labels": ["a"]}))
    assert events == [{"kind": "document", "id": "1", "text": "x"}, {"kind": "document", **values[1]}]
    assert (letter.reason, letter.source) == (reason, "in:1")


def test_too_many_labels():
    _, (letter,) = decode([{"text": "x", "labels": list(range(257))}], MULTI)
    assert letter.reason == "too_large"


def test_a_payload_is_the_record_and_is_cut_only_when_oversized():
    _, (small, large) = decode([b'{"\xff\n', sized(2 * MAX_EVENT_BYTES)])
    assert small.payload == '{"\\xff'
    assert large.payload == sized(2 * MAX_EVENT_BYTES)[:MAX_PAYLOAD_CHARACTERS].decode()
    assert "cut" in large.detail and "cut" not in small.detail


@pytest.mark.parametrize("multi_label", [False, True])
def test_allowed_labels_match_in_any_spelling(multi_label):
    settings = settings_with(model={"allowed_labels": ["Café"], "multi_label": multi_label})
    events, (letter,) = decode(
        [{"text": "x", "label": label} for label in ("CAFE\u0301", "cafe", None)], settings
    )
    assert ["label" in event for event in events] == [True, False, False]
    assert (letter.reason, letter.source) == ("label_not_allowed", "in:2")


def test_mapped_nested_and_further_fields():
    settings = settings_with(
        input={"text_field": "ticket.body.plain", "id_field": "ticket.id", "label_field": "a\\.b"},
        features={"fields": ["tags", "ticket.id", "user.plan"]},
    )
    ticket = {"id": 7, "body": {"plain": "x"}}
    events, dead_letters = decode(
        [
            {"ticket": ticket, "text": "ignored", "a.b": "L", "tags": ["p", 2], "user": {"plan": True}},
            {"ticket": {"body": {"plain": "y"}}, "user": "someone"},
            {"ticket": None},
        ],
        settings,
    )
    assert events == [
        {"kind": "document", "id": "7", "text": "x", "label": "L", "further": ["p\n2", "7", "true"]},
        {"kind": "document", "text": "y", "further": ["", "", ""]},
    ]
    assert ["'ticket.body.plain'" in letter.detail for letter in dead_letters] == [True]


@pytest.mark.parametrize(
    ("name", "event"), [("title", {"title": "x"}), ("label.text", {"label": {"text": "x"}})]
)
def test_a_name_given_to_one_field_is_no_longer_anothers_default(name, event):
    assert only(event, settings_with(input={"text_field": name})) == {"kind": "document", "text": "x"}


@pytest.mark.parametrize(
    "fields", [{"text_field": 'a"b'}, {"text_field": "a", "id_field": "a.b"}, {"encoding": "hex"}]
)
def test_impossible_settings_are_refused(fields):
    with pytest.raises(SettingsError, match=r"field|input\.encoding"):
        Decoder(settings_with(input=fields))


def test_an_empty_batch():
    assert decode([]) == ([], [])


@pytest.mark.parametrize(
    "event",
    [
        lambda i: {"id": f"d{i}", "text": f"text {i} " * 99, "label": "ab"[i % 2]},
        lambda i: {"id": i, "text": "x", "label": i % 2, "weight": 1 + i, "time": 1.7e9 + i},
        lambda i: {"id": i, "label": "a", "retract": i % 2 == 0, "time": f"2024-01-01T00:00:00.{i:06}Z"},
    ],
)
def test_a_clean_batch_runs_no_python_for_each_event(event):
    def lines_run(size):
        records, decoder, count = records_of([event(i) for i in range(size)]), Decoder(Settings()), 0
        decoder.decode(records)

        def trace(*_):
            nonlocal count
            count += 1
            return trace

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            decoder.decode(records)
        finally:
            sys.settrace(before)
        return count

    assert lines_run(1000) < lines_run(10) + 100
