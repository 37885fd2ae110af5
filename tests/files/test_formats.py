"""JSON arrays, fastText's lines, workbooks and Parquet."""

import datetime
import gzip
import json
import logging
import re
import shlex
import zipfile

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cls.errors import StreamError
from stream_cls.reading import read_events
from stream_cls.settings import Settings, load_settings
from stream_cls.streams.files import FileSink, FileSource, json_values, parquet, workbook
from stream_cls.streams.files.choice import kind_by_content
from stream_cls.streams.files.json_values import JsonValues
from tests.decode.decoding import plain, settings_with
from tests.files.reading import in_pieces, pairs, read_to_end

EVENTS = [{"text": f'née "{n}", [a]}}', "label": f"k{n % 3}"} for n in range(6)]


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def repacked(path, change):
    """Change the XML of a workbook's first sheet."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            archive.writestr(name, change(content) if name.endswith("sheet1.xml") else content)
    return path


WRITERS = {
    "in.json": lambda path, events: path.write_text(json.dumps(events)),
    "indented.json": lambda path, events: path.write_text(json.dumps(events, indent=2) + "\n", "utf-8-sig"),
    "in.json.gz": lambda path, events: path.write_bytes(gzip.compress(json.dumps(events).encode())),
    "objects": lambda path, events: path.write_text("\n".join(json.dumps(e, indent=2) for e in events)),
    "in.train": lambda path, events: path.write_text(
        "".join(f"__label__{e['label']} {e['text']}\r\n" for e in events)
    ),
    "in.xlsx": lambda path, events: write_workbook(
        path, a=[["Text", "Label"], *(list(e.values()) for e in events)]
    ),
    "in.parquet": lambda path, events: pq.write_table(pa.Table.from_pylist(events), path, row_group_size=4),
}


def values(path, settings=None, position=None):
    return [value for _, value in read_to_end(path, settings, position)[0]]


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_is_read_on_when_it_has_more_events_and_refused_when_it_has_others(tmp_path, caplog, name):
    caplog.set_level(logging.INFO)
    path = tmp_path / name
    WRITERS[name](path, EVENTS[:3])
    first, position = read_to_end(path)
    WRITERS[name](path, EVENTS)
    rest, end = read_to_end(path, position=position)
    assert [value for _, value in first + rest] == EVENTS
    assert (first + rest, end) == read_to_end(path) and not caplog.messages
    assert read_to_end(path, position=end) == ([], end)
    assert "has nothing new" in caplog.text
    WRITERS[name](path, EVENTS[::-1])
    with pytest.raises(StreamError, match="replaced or edited"):
        read_to_end(path, position=position)


def test_a_position_of_format_1_goes_on_as_json_lines(tmp_path):
    (path := tmp_path / "in").write_bytes(b'{"text": "a"}\n')
    position = read_to_end(path)[1]
    del position["kind"]
    path.write_bytes(b'{"text": "a"}\n[{"text": "b"}]\n')
    assert read_to_end(path, position=position)[0] == [(2, [{"text": "b"}])]


@pytest.mark.parametrize("first", [b"[1, 2]", b"[]", b'{"text": "__label__a b"}'])
def test_json_lines_stay_json_lines_whatever_the_first_holds(tmp_path, first):
    (path := tmp_path / "in.json").write_bytes(first + b'\n{"text": "a"}\n')
    assert values(path) == [json.loads(first), {"text": "a"}]


JSON = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False) | st.text('a"\\]},é\n\U0001f600', max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("a]", max_size=2), inner, max_size=3),
    max_leaves=5,
)


@settings(deadline=None, derandomize=True, max_examples=60)
@given(st.lists(JSON, max_size=4), st.sampled_from([None, 1]), st.booleans())
def test_an_array_gives_its_items_however_the_bytes_arrive(items, indent, ascii_only):
    content = json.dumps(items, indent=indent, ensure_ascii=ascii_only).encode()
    whole, bytewise = (
        pairs(in_pieces(lambda **state: JsonValues("in", Settings(), **state), [*pieces, b""]))
        for pieces in ([content], [content[at : at + 1] for at in range(len(content))])
    )
    assert [value for _, value in whole] == items and bytewise == whole


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        (b"", "cut short"),
        (b", 12", "cut short"),
        (b',\n{"text": "b', "in.json:2.*cut short"),
        (b',\n{\n"text" "b"}, {"text": "c"}]', "in.json:3 is not valid JSON"),
        (b',\n{"text": "' + b"b" * 3000 + b'"}]', "in.json:2.*larger than"),
        (b"," + b"[" * 1500, "nested too deeply"),
    ],
    ids=lambda value: value[:12],
)
def test_the_events_before_a_fault_in_an_array_are_used(tmp_path, monkeypatch, rest, cause):
    monkeypatch.setattr(json_values, "MAX_VALUE_BYTES", 2000)
    (path := tmp_path / "in.json").write_bytes(b'[{"text": "a", "label": NaN}' + rest)
    source = FileSource(path, Settings())
    source.open(None)
    assert [value["text"] for _, value in pairs(source.read(1))] == ["a"]
    with pytest.raises(StreamError, match=cause):
        source.read(1)
    source.close()


def test_fasttext_labels_may_be_anywhere_in_a_line(tmp_path):
    lines = (
        b"first\xc2\xa0__label__a\n\n__label__a\t__label__b two x__label__c\nnone\ncaf\xe9\n__label__b end"
    )
    (path := tmp_path / "in.txt").write_bytes(lines)
    assert read_to_end(path, settings_with(input={"text_field": "body"}))[0] == [
        (1, {"body": "first", "label": "a"}),
        (3, {"body": "two x__label__c", "label": ["a", "b"]}),
        (4, {"body": "none"}),
        (5, "invalid_row"),
        (6, {"body": "end", "label": "b"}),
    ]


def test_a_workbook_as_people_keep_it(tmp_path, caplog):
    rows = [
        ["Ticket export"],
        [],
        [None, "ID", " Text", "Label", "Time"],
        [None, 7, "two_x000D_\nlines", 0, datetime.datetime(2024, 3, 1, 12)],
        [],
        [None, "007", 12.5, "#N/A", datetime.datetime(2024, 3, 2), None, "a note"],
        [None, 7, None, True],
    ]
    path = write_workbook(tmp_path / "in.xlsx", notes=[["About this file"]], empty=[], data=rows)
    assert read_to_end(path)[0] == [
        (4, {"id": 7, "text": "two\r\nlines", "label": 0, "time": "2024-03-01 12:00:00"}),
        (6, {"id": "007", "text": 12.5, "time": "2024-03-02"}),
        (7, {"id": 7, "label": True}),
    ]
    assert caplog.messages == [f"{path}: reading the sheet 'data', and not 'notes'"]


def test_a_sheet_that_understates_its_size_is_read_whole(tmp_path):
    WRITERS["in.xlsx"](path := tmp_path / "in.xlsx", EVENTS)
    assert values(repacked(path, lambda xml: xml.replace(b'ref="A1:B7"', b'ref="A1:A2"'))) == EVENTS


def test_a_sheet_with_no_header(tmp_path):
    path = write_workbook(tmp_path / "in.xlsx", a=[["spam", "win cash"], ["ham", "text"]])
    with pytest.raises(StreamError, match=r"It has 'spam', 'win cash'.*input.columns"):
        values(path)
    named = values(path, settings_with(input={"columns": ["label", "text"]}))
    assert named == [{"label": "spam", "text": "win cash"}, {"label": "ham", "text": "text"}]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda xml: xml + b" " * (9 << 20), "unpacks to 9 MiB"),
        (lambda xml: xml.replace(b"</row>", b"<c/>" * 1_100_000 + b"</row>", 1), "too many rows, texts"),
        (lambda xml: re.sub(rb'<row r="7"', b'<row r="2000000000"', xml), "more than 1,000 rows"),
        (lambda xml: xml[:-30], "cannot be read as a .xlsx file"),
    ],
)
def test_a_workbook_past_a_limit_is_refused(tmp_path, monkeypatch, change, cause):
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 8 << 20)
    monkeypatch.setattr(workbook, "MAX_ROWS", 1000)
    WRITERS["in.xlsx"](path := tmp_path / "in.xlsx", EVENTS)
    with pytest.raises(StreamError, match=cause):
        values(repacked(path, change))


def test_parquet_columns_of_every_kind(tmp_path):
    table = {
        "Mail": [{"body": b"caf\xc3\xa9"}, None, {"body": b"x" * (2 << 20)}],
        "Labels": [["a", "b"], [], None],
        "id": [1.0, float("nan"), 3],
        "time": pa.array([1709294400_000000001, None, 0], pa.timestamp("ns", "Europe/Paris")),
        "image": [b"\x89PNG", None, None],
    }
    pq.write_table(pa.table(table), path := tmp_path / "in.parquet")
    assert read_to_end(path, settings_with(input={"text_field": "mail.body"}))[0] == [
        (
            1,
            {
                "mail": {"body": "café"},
                "labels": ["a", "b"],
                "id": 1,
                "time": "2024-03-01 12:00:00.000000001",
            },
        ),
        (2, {"mail": {"body": ""}, "labels": []}),
        (3, "too_large"),
    ]
    with pytest.raises(StreamError, match=r"no column 'text'. It has 'Mail.body', 'Labels'"):
        values(path, settings_with(input={"id_field": "key"}))


def test_a_row_group_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(parquet, "MAX_GROUP_BYTES", 100)
    WRITERS["in.parquet"](path := tmp_path / "in.parquet", EVENTS)
    with pytest.raises(StreamError, match="row group"):
        values(path)


@pytest.mark.parametrize("name", ["in.xlsx", "in.parquet"])
def test_what_cannot_be_done_with_a_file_that_is_not_text(tmp_path, name):
    (path := tmp_path / name).write_bytes(b"text,label\nx,a\n")
    with pytest.raises(StreamError, match="cannot be read as a"):
        values(path)
    source = FileSource(path, Settings(), follow=True)
    with pytest.raises(StreamError, match="cannot be followed"):
        source.open(None)
    source.close()
    with pytest.raises(StreamError, match="only read"):
        FileSink(path).open(None)
    assert path.read_bytes() == b"text,label\nx,a\n"


def test_an_old_workbook_is_refused_by_name(tmp_path):
    with pytest.raises(StreamError, match=r"save it as \.xlsx or \.csv"):
        values(tmp_path / "in.xls")


def test_parquet_structs_and_lists_of_bytes_are_read_as_in_json(tmp_path):
    table = {
        "text": ["x", "y"],
        "Label": [{"choices": [b"a"]}, None],
        "labels": [[b"b", b"c"], [b"\xff"]],
        "mail": [{"from": {"team": "d"}, "size": 1}] * 2,
    }
    pq.write_table(pa.table(table), path := tmp_path / "in.parquet")
    mail = {"mail": {"from": {"team": "d"}}, "mail.size": 1}
    assert read_to_end(path, settings_with(prediction={"keep_fields": ["mail.from"]}))[0] == [
        (1, {"text": "x", "label": {"choices": ["a"]}, "labels": ["b", "c"]} | mail),
        (2, {"text": "y"} | mail),
    ]


def test_keeping_all_fields_keeps_every_column_of_one_name(tmp_path):
    (path := tmp_path / "in.csv").write_text("text,Note,Note\nx,a,b\ny,,\n")
    assert read_to_end(path, settings_with(prediction={"keep_fields": ["*"]}))[0] == [
        (2, {"text": "x", "Note": ["a", "b"]}),
        (3, {"text": "y", "Note": None}),
    ]


@pytest.mark.parametrize("text", ["[URGENT] hi", "{name} hi", "[{name}] hi", "[] hi"])
def test_a_table_with_named_columns_may_begin_with_a_bracket(tmp_path, text):
    own = settings_with(input={"columns": ["text", "label"]})
    for content in (f"{text}\tham\n", json.dumps({"text": text, "label": "ham"})):
        (path := tmp_path / "in.txt").write_text(content)
        assert read_to_end(path, own)[0] == [(1, {"text": text, "label": "ham"})]
        for size in range(len(content)):
            early, kind = (kind_by_content(content[:n].encode(), own, last=n is None) for n in (size, None))
            assert early in (None, kind)


@pytest.mark.parametrize(
    ("name", "content", "given"),
    [
        ("a.b.csv", "text,cat\nhi there,k\n", ["inputs.a.b.csv.label_field=category"]),
        ("in.csv", "body,label\nhi there,k\n", ["inputs.in.csv.text_field=message"]),
        ("in.csv", "text,label\nhi there,k\n", ["input.envelope=payload"]),
        ("in.csv", "p.body,p.label,note\nhi there,k,a b c\n", ["input.envelope=p"]),
        ("in.csv", "text,label.name\nhi there,k\n", []),
        ("in.jsonl", '{"text": "hi there", "label": "k"}', ["inputs.in.jsonl.envelope=after"]),
        ("in.jsonl", '{"after": {"text": "hi there", "cat": "k"}, "op": "c"}', ["input.envelope=after"]),
    ],
)
def test_the_flags_that_are_suggested_work(tmp_path, caplog, name, content, given):
    (path := tmp_path / name).write_text(content)
    try:
        read_to_end(path, load_settings(assignments=given))
        advice = caplog.messages[0]
    except StreamError as error:
        advice = str(error).partition(". If that row")[0]
    flags = shlex.split(advice[advice.index("--set") :])[1::2]
    [events] = read_events(path, load_settings(assignments=[*given, *flags]))
    assert plain(events) == [{"kind": "document", "text": "hi there", "label": "k"}]
