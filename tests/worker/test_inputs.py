"""What a worker does with its inputs' mappings, apart from reading by them."""

import csv
import io
import json

import fastavro
import msgspec
import pytest
from typer.testing import CliRunner

from stream_cls.cli import app
from stream_cls.decode.registry import open_registry
from stream_cls.errors import SettingsError, StreamError
from stream_cls.evaluation.reading import read_examples
from stream_cls.events import MAX_ORIGINAL_BYTES, Reason, dead_letter_for
from stream_cls.settings import load_settings
from stream_cls.worker import Job, Worker
from stream_cls.worker.avro_predictions import SCHEMA, SCHEMA_TEXT, AvroPredictions
from stream_cls.worker.inputs import check_formats, label_address
from stream_cls.worker.redrive import Redrive
from stream_cls.worker.shortening import shorten_letter, shorten_prediction
from tests.decode.registry import Registry
from tests.worker.events import as_lines, read_lines
from tests.worker.running import settings

TOPICS = [f"kafka://127.0.0.1:1/{name}" for name in "abc"]  # Nothing connects to them.
PREDICTION = {"id": "a", "label": None, "confidence": 0.5, "probabilities": {"x": 0.5}, "model_version": 1}


def run(folder, events, own, **job):
    (folder / "in").write_bytes(as_lines(events))
    Worker(Job([str(folder / "in")], str(folder / "out"), **job), own).run()
    return read_lines(folder / "out")


def test_a_mapping_may_be_given_in_pieces_and_its_dots_need_no_quotes(tmp_path):
    config = tmp_path / "settings.toml"
    config.write_text(
        '[inputs.a.b]\nid_field = "n"\n[inputs."c.csv"]\nid_field = "n"\n[inputs.d]\nid_field = "n"'
    )
    assignments = ['inputs."a.b".text_field=["x", "y"]', "inputs.a.b.writable=false", "inputs.c.csv=false"]
    assert load_settings(config, [*assignments, "inputs.d.title_field=7"], {}).inputs == {
        "a.b": {"id_field": "n", "text_field": ["x", "y"], "writable": False},
        "c.csv": False,
        "d": {"id_field": "n", "title_field": "7"},
    }


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        (
            "inputs.a.b.txt_field=x",
            'unknown setting inputs."a.b".txt_field; did you mean inputs."a.b".text_field',
        ),
        ("inputs.a.format=avro", "choose from json, registry"),
        ("inputs.a.skip_when=op =", "skip_when: at character 5"),
        ('input.erase_when=a in file "b"', "only for rules"),
        ("inputs.a=true", "must be a table"),
        ("inputs.a.b=3", "unknown setting"),
        ("registry.url=http://me:dummy@host", "^(?!.*dummy).*password_from"),
        ("registry.url=host:8081", "http://HOST:PORT"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(SettingsError, match=message):
        load_settings(None, [assignment], {})


@pytest.mark.parametrize(
    ("inputs", "chosen"),
    [
        ({}, 0),
        ({"a": {"text_field": "body"}}, 0),
        ({"a": {"format": "registry"}, "b": {"skip_when": 'op = "d"'}}, 2),
        ({"c": {"writable": True, "envelope": "payload"}}, 2),
        ({"a": {"envelope": "after"}, "b": {"writable": False}, "c": {"format": "registry"}}, None),
    ],
)
def test_which_input_takes_labels(inputs, chosen):
    assert label_address(Job(TOPICS), settings(inputs=inputs)) == (None if chosen is None else TOPICS[chosen])


def test_mistakes_in_formats_and_names_show_at_the_start(caplog):
    with pytest.raises(SettingsError, match=r"needs registry\.url"):
        check_formats(Job(TOPICS), settings(inputs={"b": {"format": "registry"}}))
    with pytest.raises(SettingsError, match="needs a topic"):
        check_formats(Job(TOPICS), settings(prediction__format="avro"))
    check_formats(Job(TOPICS[:2]), settings(inputs={"a": {"id_field": "n"}, "bb": {"id_field": "n"}}))
    assert "has bb, which this job does not read; b is read by [input]" in caplog.text


def test_a_review_has_the_names_of_the_input_that_takes_labels(tmp_path):
    inputs = {"in": {"envelope": "after"}, "labels": {"writable": True, "text_field": "body"}}
    events = [{"after": {"id": n, "text": "hello"}} for n in range(5)]
    run(tmp_path, events, settings(inputs=inputs, review__share=1), review=str(tmp_path / "reviews"))
    assert {tuple(review) for review in read_lines(tmp_path / "reviews")} == {("id", "body", "review")}


def test_kept_fields_follow_their_own_documents(tmp_path):
    events = [{"id": "a", "text": "x", "n": "é\n"}, {"id": "a", "label": "b", "n": 2}, b"{", {"text": "y"}]
    predictions = run(tmp_path, events, settings(prediction__keep_fields=["n"]))
    assert [(each["id"], each["n"]) for each in predictions] == [("a", "é\n"), (None, None)]


def test_predict_keeps_every_column_of_a_table(tmp_path):
    run(tmp_path, [{"text": "refund", "label": "billing"}], settings(), state=tmp_path / "state")
    (tmp_path / "in.csv").write_text("id,Note,text,label\n007,,refund,\n8,=1+1,parcel,old\n")
    files = [f"--state={tmp_path}/state", f"--input={tmp_path}/in.csv", f"--output={tmp_path}/out.csv"]
    assert CliRunner().invoke(app, ["predict", *files, "--set=prediction.keep_fields=*"]).exit_code == 0
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    assert [[row[name] for name in ("id", "label", "Note", "text", "_label", "other")] for row in rows] == [
        ["007", "billing", "", "refund", "", ""],
        ["8", "billing", "'=1+1", "parcel", "old", ""],
    ]


def test_a_prediction_that_is_too_long_loses_its_longest_kept_fields():
    kept = {"a": "x" * 500, "b": [1] * 300, "c": 2**70, "d": True, "e": 7, "f": 0.5}
    line, avro = json.dumps(PREDICTION | kept).encode(), AvroPredictions(7)
    assert json.loads(shorten_prediction(line, 900)) == PREDICTION | kept | {"b": None}
    short = avro.shorten(avro.serialise([line])[0], 900)
    fields = kept | {"b": None, "c": str(2**70)}
    expected = PREDICTION | {"labels": None, "rule": None, "fields": fields, "answered_by": None}
    assert (short[:5], fastavro.schemaless_reader(io.BytesIO(short[5:]), SCHEMA)) == (b"\0\0\0\0\7", expected)


def test_the_schema_of_predictions_is_registered_only_if_needed_and_allowed():
    with Registry() as server:
        usual, strict = (
            open_registry(settings(registry={"url": server.url, "auto_register": allowed}).registry, "")
            for allowed in (True, False)
        )
        with pytest.raises(StreamError, match=r"register it as .*model_version"):
            strict.id_for("out-value", SCHEMA_TEXT)
        assert usual.id_for("out-value", SCHEMA_TEXT) == strict.id_for("out-value", SCHEMA_TEXT) == 1


@pytest.mark.parametrize("name", ["letters.jsonl", "letters.csv"])
def test_the_dead_letters_of_a_file_give_its_events_again(tmp_path, name):
    own, long = settings(model__allowed_labels=["a"]), {"id": "2", "text": "x " * 50_000, "label": "b"}
    events = [{"id": "1", "label": "b"}, long, b'{"text": "caf\xe9"}', {"id": "3", "label": "a"}]
    run(tmp_path, [*events, {"body": "x" * MAX_ORIGINAL_BYTES}], own, dead_letter=str(tmp_path / name))
    redrive, lines = Redrive(str(tmp_path / name), settings(input__encoding="cp1252")), io.BytesIO()
    assert redrive.to_lines(lines) == 4 and redrive.left == {"their records were too large to keep whole": 1}
    assert list(map(json.loads, lines.getvalue().splitlines())) == [*events[:2], {"text": "café"}, events[3]]
    command = ["feed", "--dead-letters", str(tmp_path / name), "-", "--reason=unmatched_label"]
    assert json.loads(CliRunner().invoke(app, command).stdout) == events[3]


def test_an_erased_letter_is_not_fed_again(tmp_path):
    letter = {"reason": "invalid_event", "detail": "erased", "source": "in:1", "payload": ""}
    (tmp_path / "letters").write_bytes(as_lines([letter]))
    redrive = Redrive(str(tmp_path / "letters"), settings())
    assert redrive.to_lines(io.BytesIO()) == 0 and redrive.left == {"their documents were erased": 1}


def test_a_shortened_letter_keeps_its_record_whole_or_not_at_all():
    line = msgspec.json.encode(dead_letter_for(Reason.INVALID_JSON, "why", "in/0:1", b"\xff" * 900, key=b"k"))
    assert json.loads(shorten_letter(line, 2000))["record"] == json.loads(line)["record"]
    assert len(shorten_letter(line, 1000)) <= 1000 and b"record" not in shorten_letter(line, 1000)


def test_a_printed_letter_has_the_id_from_its_key_or_the_log_says_that_it_has_none(tmp_path, caplog):
    values = [b'{"label":"a","n":1.10}', b'{"id":"own"}', b"junk"]
    letters = [dead_letter_for(Reason.INVALID_EVENT, "why", "t/0:1", value, key=b"42") for value in values]
    (path := tmp_path / "letters").write_bytes(as_lines(map(msgspec.json.encode, letters)))
    Redrive(str(path), settings(inputs={"t": {"id_from_key": True}})).to_lines(lines := io.BytesIO())
    assert lines.getvalue().splitlines() == [b'{"label":"a","n":1.10,"id":"42"}', *values[1:]]
    assert "no id" not in caplog.text
    Redrive(str(path), settings()).to_lines(lines := io.BytesIO())
    assert lines.getvalue().splitlines() == values and "1 printed with no id" in caplog.text


def test_the_examples_of_a_file_come_with_the_number_skipped(tmp_path):
    (path := tmp_path / "in.csv").write_text("text,label,op\nx,a,c\ny,b,d\nz,b,d\n")
    _, reading = read_examples(path, settings(input__skip_when='op = "d"'))
    assert (reading.examples, reading.remarks()) == (1, ["events skipped by skip_when or missing_texts: 2"])


def test_a_worker_counts_the_events_that_it_skips(tmp_path):
    (path := tmp_path / "in.csv").write_text("text,label,op\nx,a,c\ny,b,d\nz,b,d\n")
    worker = Worker(Job([str(path)], str(tmp_path / "out")), settings(input__skip_when='op = "d"'))
    worker.run()
    assert (worker.status.events, worker.status.skipped) == (1, 2)
