import csv
import gzip
import io
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cls.errors import StreamError
from stream_cls.events import MAX_EVENT_BYTES, DeadLetter
from stream_cls.reading import read_events
from stream_cls.settings import Settings
from stream_cls.streams.files.formats import JsonLines
from stream_cls.streams.files.table import CsvFormat
from tests.decode.decoding import plain, settings_with
from tests.files.reading import in_pieces, pairs, read_to_end


@pytest.fixture
def read(tmp_path):
    """Return events as dictionaries, and dead letters as "line: detail"."""

    def read(content, name="in.csv", **sections):
        (tmp_path / name).write_bytes(content)
        events, letters = [], []
        for item in read_events(tmp_path / name, settings_with(**sections)):
            if isinstance(item, DeadLetter):
                letters.append(f"{item.source.rpartition(':')[2]}: {item.detail}")
            else:
                events += plain(item)
        return events, letters

    return read


def document(text, label=None, **more):
    return {"kind": "document", "text": text, **({"label": label} if label else {}), **more}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.csv", b'text,label\n"a, ""b""",NA\nc,\n'),
        ("in.csv", b'\xef\xbb\xbf"Text","LABEL"\r\n"a, ""b""","NA"\r\n"c",""'),
        ("in.csv", b'Title,Ticket export\ntext,label\n"a, ""b""",NA\nc,\n'),
        ("in.csv", b'Export, March\r\n;;\r\n Label ;Text;\r\nNA;"a, ""b""";\r\n;;\r\n\r\n;c;\r\n'),
        ("in.csv", b'sep=;\ntext;label\n"a, ""b""";NA\ntext;label\nc\n'),
        ("in.csv", b'text,label\r"a, ""b""",NA\rc,\r'),
        ("in.csv", b'label, text\nNA, "a, ""b"""\n, c,,\n'),
        ("in.csv", b',text,label,notes,notes\n0,"a, ""b""",NA,,\n1,c,,x,y\n'),
        ("in.tsv", b'text\tlabel\na, "b"\tNA\nc\t\n'),
        ("IN.CSV.GZ", gzip.compress(b'label\ttext\nNA\t"a, ""b"""\n\tc\n', mtime=0)),
    ],
)
def test_spreadsheets_read_like_a_clean_file(read, name, content):
    assert read(content, name) == ([document('a, "b"', "NA"), document("c")], [])


def test_each_kind_of_event(read):
    content = (
        b"id,text,label,weight,retract,time\n1,x,,,,2024-03-01 12:00\n1,,a,2.5,FALSE,\n1,,,,TRUE,\n2,,,,,\n"
    )
    assert read(content) == (
        [
            document("x", id="1", time=1709294400_000),
            {"kind": "label", "id": "1", "label": "a", "weight": 2.5},
            {"kind": "retraction", "id": "1"},
            {"kind": "document", "id": "2"},
        ],
        [],
    )


def test_a_file_of_late_labels_needs_no_text_column(read):
    assert read(b"id,label\n1,a\n") == ([{"kind": "label", "id": "1", "label": "a"}], [])


def test_a_whole_id_loses_its_point_and_a_label_keeps_its_spelling(read):
    events, _ = read(b"id,text,label\n7.0,1.0,-1.0\n007,x,1.10\n")
    assert events == [document("1.0", "-1.0", id="7"), document("x", "1.10", id="007")]


def test_a_database_writes_null_in_any_column(read):
    content = b"text,label,weight,retract,time\nNULL,a,\\N,NULL,nan\nx,\\N,,,\n"
    assert read(content) == ([document("NULL", "a"), document("x")], [])


def test_mapped_columns(read):
    sections = {"input": {"text_field": "ticket.Body"}, "features": {"fields": ["user.plan"]}}
    events, _ = read(b"Ticket.body,User.Plan,ticket\nx,pro,7\n", **sections)
    assert events == [document("x", further=["pro"])]


def test_several_labels_in_a_cell(read):
    content = b'text,labels\nx,a|b\nx,"a, b"\nx,a;b\nx,"[""a,b""]"\nx,[]\nx,\nx,[a]\n'
    events, (letter,) = read(content, model={"multi_label": True})
    assert [event.get("label") for event in events] == ['["a","b"]'] * 3 + ['["a,b"]', "[]", None]
    assert "JSON list" in letter


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (b"a, b,c", "3 cells"),
        (b'"never closed,c', "quote"),
        (b'"a" b,c', "quote"),
        (b"caf\xe9,c", "input.encoding"),
        (b"x" * 3 * MAX_EVENT_BYTES + b",c", "1 MiB"),
        (b'"' + b'line, ""a""\n' * 200_000 + b'",c', "1 MiB"),
    ],
    ids=lambda value: value[:16],
)
def test_a_bad_row_spares_its_neighbours(read, row, cause):
    events, (letter,) = read(b'text,label\n"one\ntwo",a\n' + row + b'\nthree,b\n"four",c\n')
    assert events == [document("one\ntwo", "a"), document("three", "b"), document("four", "c")]
    assert letter.startswith("4: ") and cause in letter


def test_a_very_long_cell(read):
    assert read(b"text\n" + b"x" * 900_000) == ([document("x" * 900_000)], [])


def test_tsv_without_quoting(read):
    events, letters = read(b'text\tlabel\n"Hi" she said\ta\n"open\tb\nplain\tc\n', "in.tsv")
    assert events == [document('"Hi" she said', "a"), document('"open', "b"), document("plain", "c")]
    assert letters == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"body,label\nx,a\n", "has 'body', 'label'.*--set input.text_field=body"),
        ("text,label\nx,a\n".encode("utf-16"), "input.encoding"),
        (b"text,Text\nx,y\n", "more than one column"),
        (b"x" * 3 * MAX_EVENT_BYTES, "no column 'text'"),
    ],
    ids=lambda value: value[:16],
)
def test_a_header_that_cannot_be_used_names_the_cause(read, content, cause):
    with pytest.raises(StreamError, match=cause):
        read(content)


@pytest.mark.parametrize(
    "content",
    [
        b"type,message,label\n" + b"text,hello,a\n" * 2,
        b"type,message,label\nimage,cat,a\nimage,dog,b\ntext,hello,a\ntext,bye,b\n",
        b",type,message\n0,text,hello there\n",
        b"type,message\r\r\n" + b"image,a cat\r\r\n" * 3 + b"text,hello\r\r\n",
        b"message\nhello there\ntext\nbye\n",
        b'message,label\n"hello\ntext\nme",a\n',
    ],
)
def test_a_row_of_data_is_not_taken_for_the_header(read, content):
    with pytest.raises(StreamError, match=r"no column 'text'. It has .*'message'.*input.text_field="):
        read(content)


def test_rows_above_the_header_are_reported(read, caplog):
    assert read(b"first,a\ntext,label\nsecond,b\n") == ([document("second", "b")], [])
    assert "in.csv:2 is the header, and the rows above it are not read" in caplog.text


def test_the_word_text_in_a_single_column_is_a_text(read):
    assert read(b"text\nhello\ntext\n") == ([document("hello"), document("text")], [])


def test_joined_exports_repeat_their_byte_order_mark(read):
    assert read(b'\xef\xbb\xbf"text","label"\nx,a\n' * 2) == ([document("x", "a")] * 2, [])


@pytest.mark.parametrize("order", [1, -1], ids=["text last", "text first"])
def test_quotes_in_two_tsv_texts_do_not_join_their_rows(read, caplog, order):
    rows = [("a", '"refund me'), ("b", "plain"), ("", "unlabelled"), ("c", 'screen 13"'), ("d", "last")]
    content = "".join("\t".join(row[::order]) + "\n" for row in [("label", "text"), *rows])
    assert read(content.encode(), "in.tsv") == ([document(text, label) for label, text in rows], [])
    assert "lines 2 to 5" in caplog.text and "several rows" in caplog.text


@pytest.mark.parametrize(
    ("text", "warns"), [("two\nlines", False), ("Error\n\tat a\n\tat b", True), ('say "a"\nb\tc', True)]
)
def test_a_quoted_tsv_cell_keeps_its_lines(read, caplog, text, warns):
    content = 'label\ttext\na\t"{}"\n'.format(text.replace('"', '""'))
    assert read(content.encode(), "in.tsv") == ([document(text, "a")], [])
    assert ("read as one row" in caplog.text) == warns


@pytest.mark.parametrize(("name", "rejected"), [("in.tsv", 0), ("in.csv", 1)])
def test_a_quote_that_is_never_closed_spares_a_long_file(read, name, rejected):
    content = b'label,text\na,"open\n' + (b"b," + b"word " * 200 + b"\n") * 1500
    events, letters = read(content.replace(b",", b"\t") if name == "in.tsv" else content, name)
    assert (len(events), len(letters)) == (1501 - rejected, rejected)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in.csv", b'a,"hi; you, there"\nb,bye\n'),
        ("in.csv", b'a;"hi; you, there"\nb;bye\n'),
        ("collection", b"a\thi; you, there\nb\tbye\n"),
        ("in.csv", b'Text,Label\n"hi; you, there",a\nbye,b\n'),  # A header of its own prevails.
    ],
)
def test_a_setting_names_the_columns_of_a_table_with_no_header(read, name, content):
    events = [document("hi; you, there", "a"), document("bye", "b")]
    assert read(content, name, input={"columns": ["label", "text"]}) == (events, [])


def test_a_table_is_known_by_its_header_under_any_name(read):
    assert read(b"Text\tLabel\r\nx\ta\r\n", "export.txt") == ([document("x", "a")], [])


def test_each_file_may_have_its_own_columns(tmp_path):
    own = settings_with(inputs={"old.csv": {"text_field": "body", "columns": ["body", "label"]}})
    (tmp_path / "old.csv").write_bytes(b"x,a\n")
    (tmp_path / "new.csv").write_bytes(b"text\nx\n")
    assert read_to_end(tmp_path / "old.csv", own)[0] == [(1, {"body": "x", "label": "a"})]
    assert read_to_end(tmp_path / "new.csv", own)[0] == [(2, {"text": "x"})]


def test_copying_every_column_copies_the_empty_ones(tmp_path):
    (path := tmp_path / "in.csv").write_bytes(b"by,text,label\n,x\n")
    ((_, event),) = read_to_end(path, settings_with(prediction={"keep_fields": ["*"]}))[0]
    assert list(event.items()) == [("by", None), ("text", "x"), ("label", None)]


@pytest.mark.parametrize(
    ("cell", "labels"),
    [
        ("['a', \"b's, c\"]", ["a", "b's, c"]),
        ("['a' 'b']", ["a", "b"]),
        ("('a',)", ["a"]),
        ('{"choices": ["a", "b"]}', ["a", "b"]),
        ("(old) a, b (new)", ["(old) a", "b (new)"]),
        ("NULL", None),
        ('{"start": 0, "labels": ["a", "b"]}', "refused"),
        ('[{"start": 0, "labels": ["a"]}]', "refused"),
        ('{"choices": ["a", "b', "refused"),
        ("{a,b}", "refused"),
    ],
)
def test_a_cell_is_never_cut_into_made_up_labels(read, cell, labels):
    content = 'text,label\nx,"{}"\n'.format(cell.replace('"', '""')).encode()
    events, letters = read(content, model={"multi_label": True})
    read_labels = [json.loads(event["label"]) for event in events if "label" in event]
    assert (read_labels, len(letters)) == ([labels] * isinstance(labels, list), labels == "refused")


def test_a_column_for_each_label(read):
    content = b'Text,Labels,Labels,Labels\nx,a,"b, c",\ny,,d\nz,,,\n'
    events, _ = read(content, model={"multi_label": True})
    assert [event.get("label") for event in events] == ['["a","b, c"]', '["d"]', None]
    events, (letter,) = read(content)
    assert [event.get("label") for event in events] == [None, "d", None] and "model.multi_label" in letter


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("in.csv", b"id,message,by,label\n1,hi you,me,a\n", "no text is read.*'by'.*text_field=message$"),
        ("in.csv", b"title,Long body,label\nhi,you,a\n", "only titles.*'input.text_field=Long body'$"),
        ("in.csv", b"n,text,category,x\n1,a,p,0\n2,b,q,0\n3,c,p,0\n", "no label is.*label_field=category$"),
        ("in", b'{"title": "a", "mail": {"body": "b"}, "label": 1}\n', "only titles.*text_field=mail.body$"),
        ("in", b'{"text": "a", "category": "b"}\n', "no field 'label'.*label_field=category$"),
        ("in.csv", b"text,time\na,45365\nb,45366.5\n", "45365 is read as seconds"),
        ("in.csv", b"text;weight\na;1.200\nb;15\n", "1.200 is read with a decimal point"),
        ("in.csv", b"text,time,weight\na,9,0.125\nb,45365,1.200\n", None),
        ("in", b'{"data": [{"text": "a", "label": "b"}]}', "items of 'data'"),
        ("in.csv", b"id,text,weight\n1,a,2\nTotal,,2\nMean,,2\n", "a row with no text"),
        ("in.csv", b"id,title,text,label\n1,a,,\n1,,,b\n", None),
        ("in.csv", b"id,label\n1,a\n", None),
        ("in.csv", b"id,text\n1,a\n", None),
        ("in.csv", b"text,label,notes\na,,b\n", None),
        ("in", b'{"text": "a", "label": {"choices": ["b"]}, "by": "me"}\n', None),
        ("in", b'{"id": 1, "text": "a", "by": "me"}\n' * 200 + b'{"id": 1, "label": "b"}\n', None),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_column_that_is_missing_or_doubtful_is_reported(read, caplog, name, content, said):
    read(content, name)
    assert [bool(re.search(said, message)) for message in caplog.messages] == [True] * bool(said)


def test_an_empty_file(read):
    assert read(b"") == read(b"\r\n") == read(b"text\n") == ([], [])


def new_table(**state):
    return CsvFormat("in.csv", Settings(), **state)


@settings(deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(*[st.text('a,;\t"\r\né ').map(lambda cell: f"<{cell}>")] * 2)), st.sampled_from(",;\t")
)
def test_what_the_csv_module_writes_comes_back(rows, delimiter):
    if delimiter == "\t":  # With both a tab and a line break, a cell can look like two rows.
        rows = [tuple(cell.replace("\t", "") for cell in row) for row in rows]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("text", "label"), *rows])
    read = pairs(in_pieces(new_table, [text.getvalue().encode()]))
    assert [(value["text"], value["label"]) for _, value in read] == rows


@settings(deadline=None, derandomize=True, max_examples=300)
@given(
    st.sampled_from([b"text,label\n", b"top\r\ntext\tlabel\r"]),
    st.lists(st.sampled_from([b"a", b",", b"\t", b'"', b"\n", b"\r", b"\r\n", b"\xff", b"\0", b"long" * 5])),
)
def test_how_the_bytes_arrive_changes_nothing(header, parts):
    def fates(new_format, pieces):
        shown = []
        for item in in_pieces(new_format, pieces):
            if isinstance(item, DeadLetter):
                shown.append((item.source, item.reason, item.detail))
            else:
                shown += zip(item.places.tolist(), item.values, strict=True)
        return shown

    content = header + b"".join(parts)
    bytewise = [content[at : at + 1] for at in range(len(content))] + [b""]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("stream_cls.streams.files.table.MAX_EVENT_BYTES", 40)
        for new_format in (new_table, lambda **state: JsonLines("in", Settings(), **state)):
            assert fates(new_format, bytewise) == fates(new_format, [content])
