import csv
import gzip
import io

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
from tests.files.reading import pairs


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


def test_whole_numbers_with_a_point_are_the_same_ids_and_labels(read):
    events, _ = read(b"id,text,label\n7.0,1.0,-1.0\n007,x,1.10\n")
    assert events == [document("1.0", "-1", id="7"), document("x", "1.10", id="007")]


def test_mapped_columns(read):
    sections = {"input": {"text_field": "ticket.Body"}, "features": {"fields": ["user.plan"]}}
    events, _ = read(b"Ticket.body,User.Plan,ticket\nx,pro,7\n", **sections)
    assert events == [document("x", further=["pro"])]


def test_several_labels_in_a_cell(read):
    content = b'text,labels\nx,a|b\nx,"a, b"\nx,a;b\nx,"[""a,b""]"\nx,[]\nx,\nx,[\'a\']\n'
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
        (b"body,label\nx,a\n", "'body,label'.*input.text_field"),
        ("text,label\nx,a\n".encode("utf-16"), "input.encoding"),
        (b"text,Text\nx,y\n", "more than one column"),
        (b"x" * 3 * MAX_EVENT_BYTES, "no header"),
    ],
    ids=lambda value: value[:16],
)
def test_a_header_that_cannot_be_used_names_the_cause(read, content, cause):
    with pytest.raises(StreamError, match=cause):
        read(content)


def test_an_empty_file(read):
    assert read(b"") == read(b"\r\n") == read(b"text\n") == ([], [])


def in_pieces(new_format, pieces):
    """Parse as a source would, but restarting from the stored state after each piece."""
    items, pending, state = [], b"", {}
    for i, piece in enumerate(pieces, 1):
        parser = new_format(**state)
        found, used = parser.parse(pending + piece, last=i == len(pieces))
        items, pending, state = items + found, (pending + piece)[used:], parser.state()
    return items


def new_table(**state):
    return CsvFormat("in.csv", Settings(), **state)


@settings(deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(*[st.text('a,;\t"\r\né ').map(lambda cell: f"<{cell}>")] * 2)), st.sampled_from(",;\t")
)
def test_what_the_csv_module_writes_comes_back(rows, delimiter):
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
