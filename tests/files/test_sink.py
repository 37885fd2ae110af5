import csv
import gzip
import json
import os
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from stream_cls.batch import Strings
from stream_cls.errors import StreamError
from stream_cls.streams.files import FileSink
from stream_cls.streams.files.table_writer import TableWriter
from tests.files.reading import read_to_end


def lines_of(*objects):
    data = np.frombuffer(bytearray("".join(json.dumps(each) + "\n" for each in objects).encode()), np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    return Strings(data, np.r_[0, ends + 1][:-1], ends)


def write(path, objects, position=None):
    with closing(FileSink(path)) as sink:
        sink.open(position)
        sink.write(lines_of(*objects))
        sink.flush()
        return json.loads(json.dumps(sink.position()))


@pytest.mark.parametrize(
    ("name", "unpack", "expected"),
    [
        ("out.jsonl", bytes, b'{"n": 1}\n{"n": 3}\n'),
        ("out.jsonl.gz", gzip.decompress, b'{"n": 1}\n{"n": 3}\n'),
        ("out.tsv", bytes, b"n\tother\r\n1\t\r\n3\t\r\n"),
    ],
)
def test_a_file_starts_afresh_or_is_cut_back_to_its_position(tmp_path, name, unpack, expected):
    path = tmp_path / name
    path.write_text("from an earlier run")
    position = write(path, [{"n": 1}], write(path, []))
    write(path, [{"n": 2}], position)
    write(path, [{"n": 3}], position)
    assert unpack(path.read_bytes()) == expected


@pytest.mark.parametrize("content", ["x", "someone else's long and precious file"])
def test_another_file_is_refused_and_left_alone(tmp_path, content):
    path = tmp_path / "out"
    position = write(path, [{"n": 1}])
    path.write_text(content)
    with pytest.raises(StreamError, match="not the file that this state wrote"):
        write(path, [{"n": 2}], position)
    assert path.read_text() == content


def test_a_file_that_was_moved_away_is_started_again(tmp_path, caplog):
    path = tmp_path / "out.csv"
    position = write(path, [{"n": 1}])
    path.unlink()
    write(path, [{"n": 2}], position)
    assert path.read_bytes() == b"n,other\r\n2,\r\n"
    assert "afresh" in caplog.text


def test_a_table_loses_no_field_and_holds_no_formula(tmp_path):
    path = tmp_path / "out.csv"
    write(
        path, [{"id": "=1+1", "label": "-1", "p": {"a": 0.5}}, {"id": "-1+A1\n", "label": None, "rule": "r"}]
    )
    with path.open(newline="") as file:
        assert list(csv.reader(file)) == [
            ["id", "label", "p", "other"],
            ["'=1+1", "-1", '{"a":0.5}', ""],
            ["'-1+A1\n", "", "", '{"rule":"r"}'],
        ]


def test_a_table_reads_back_as_it_was_written(tmp_path):
    """A review whose id came back with an apostrophe would label another document."""
    texts = ["-Nx7", "+1", "@team", "=A1", "-1", "'-quoted", "''=", "'-1", "'tis", "'"]
    events = [{"id": text, "text": text, "label": text} for text in texts]
    write(tmp_path / "reviews.csv", events)
    assert [event for _, event in read_to_end(tmp_path / "reviews.csv")[0]] == events


def test_standard_output_and_devices_have_no_position(capfd):
    assert write("-", [{"n": 1}]) is None
    assert write(os.devnull, [{"n": 2}], {"offset": 9, "checksum": 0}) is None
    assert capfd.readouterr().out == '{"n": 1}\n'


def test_a_closed_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    reader = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    with closing(FileSink(tmp_path / "pipe")) as sink:
        sink.open(None)
        sink.write(lines_of(1))
        assert os.read(reader, 9) == b"1\n"
        os.close(reader)
        with pytest.raises(StreamError, match="closed the pipe"):
            sink.write(lines_of(2))


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="only Linux has a device that is always full")
def test_a_full_disk():
    with pytest.raises(StreamError, match="No space left"):
        write("/dev/full", [1])


def test_a_missing_folder(tmp_path):
    with pytest.raises(StreamError, match=r"cannot write to .*absent"):
        write(tmp_path / "absent" / "out", [1])


def test_a_table_keeps_a_numbers_digits_and_gives_no_two_columns_one_name():
    lines = b'{"n":12345678901234567.89,"other":[1.10],"_Other":1}\n{"n":1e999,"m":-1e999}\n'
    assert TableWriter("\t").rows(memoryview(lines)).decode().splitlines() == [
        "n\tother\t_Other\t__other",
        "12345678901234567.89\t[1.10]\t1\t",
        '1e999\t\t\t"{""m"":-1e999}"',
    ]
