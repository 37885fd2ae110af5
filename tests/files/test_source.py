import gzip
import json
import os
import tracemalloc
from contextlib import ExitStack, closing

import pytest

from stream_cls.errors import StreamError
from stream_cls.events import MAX_EVENT_BYTES, DeadLetter
from stream_cls.reading import read_events, read_records
from stream_cls.settings import Settings
from stream_cls.streams.files import FileSource
from tests.decode.decoding import plain, settings_with
from tests.files.reading import numbered, pairs, read_to_end


@pytest.fixture
def path(tmp_path):
    return tmp_path / "in.jsonl"


@pytest.fixture
def opened():
    with ExitStack() as stack:

        def open_source(path, position=None, follow=True):
            source = stack.enter_context(closing(FileSource(path, Settings(), follow=follow)))
            source.open(position)
            return source

        yield open_source


def append(path, content):
    with path.open("ab") as file:
        file.write(content)


def arrived(source):
    return [value["n"] for _ in range(4) for _, value in pairs(source.read(0))]


def test_a_windows_file_reads_like_a_clean_one(path):
    path.write_bytes(b'\xef\xbb\xbf{"n": 1}\r\n\r\n \t\r\n{"n": 2}')
    assert read_to_end(path)[0] == [(1, {"n": 1}), (4, {"n": 2})]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("name", ["in.jsonl", "in.csv"])
def test_resuming_after_any_read_equals_reading_on(tmp_path, name, pack, encoding):
    texts = [f"café {n} " * 40 for n in range(3000)]
    lines = (
        ["text", *(f'"{t}\n."' for t in texts)]
        if "csv" in name
        else [f'{{"text": "{t}\\n."}}' for t in texts]
    )
    path, settings = tmp_path / name, settings_with(input={"encoding": encoding})
    path.write_bytes(pack("\n".join(lines).encode(encoding)))
    read, stops = [], []
    with closing(FileSource(path, settings)) as source:
        source.open(None)
        while not source.finished:
            read += pairs(source.read(1))
            stops.append((len(read), json.loads(json.dumps(source.position()))))
        assert source.progress() == (path.stat().st_size,) * 2
    assert [value for _, value in read] == [{"text": f"{text}\n."} for text in texts]
    assert len(stops) > 2
    for count, position in stops:
        assert read_to_end(path, settings, position)[0] == read[count:]


def test_a_file_that_grew_is_read_on(path):
    path.write_bytes(numbered([1, 2]).rstrip())
    _, position = read_to_end(path)
    append(path, b"\n" + numbered([3]))
    assert read_to_end(path, position=position)[0] == [(3, {"n": 3})]


@pytest.mark.parametrize("numbers", [range(1, 9000), range(100), [*range(4999), 7777, 1], []], ids=len)
def test_a_file_replaced_under_a_position_is_refused(path, numbers):
    path.write_bytes(numbered(range(5000)))
    _, position = read_to_end(path)
    path.write_bytes(numbered(numbers))
    with pytest.raises(StreamError, match="replaced or edited"):
        read_to_end(path, position=position)


def test_an_overlong_line_is_not_read_whole(path):
    path.write_bytes(numbered([1]) + b"x" * (32 * MAX_EVENT_BYTES) + b"\n" + numbered([3]))
    tracemalloc.start()
    read, _ = read_to_end(path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert read == [(1, {"n": 1}), (2, "too_large"), (3, {"n": 3})]
    assert peak < 8 * MAX_EVENT_BYTES


def test_batches_of_short_lines_stay_small(path):
    path.write_bytes(b"{}\n" * 20_000)
    sizes = [len(records.values) for records in read_records(path, Settings())]
    assert (sum(sizes), max(sizes)) == (20_000, 16_384)


def test_undecodable_bytes_spoil_only_their_line(path):
    path.write_bytes(b'{"text": "caf\xe9"}\n{"text": "\x81"}\n')
    events, letter = read_events(path, settings_with(input={"encoding": "cp1252"}))
    assert plain(events) == [{"kind": "document", "text": "café"}]
    assert isinstance(letter, DeadLetter) and "input.encoding" in letter.detail


def test_a_wrong_encoding_is_named(path):
    path.write_bytes(numbered([1, 2]))
    with pytest.raises(StreamError, match=r"input\.encoding"):
        read_to_end(path, settings_with(input={"encoding": "utf-16"}))


@pytest.mark.parametrize(("ending", "cause"), [(b"", "cut short"), (b"\0" * 8, "damaged")])
def test_a_broken_gzip_gives_what_it_has_and_then_fails(path, ending, cause):
    path.write_bytes(gzip.compress(numbered([1])) + gzip.compress(numbered([2]) + b'{"n')[:-8] + ending)
    read = []
    with pytest.raises(StreamError, match=cause):
        read.extend(read_records(path, Settings()))
    assert pairs(read) == [(1, {"n": 1}), (2, {"n": 2})]


@pytest.mark.parametrize(("name", "cause"), [("absent", "No such file"), (".", "Is a directory")])
def test_what_cannot_be_opened(tmp_path, name, cause):
    with pytest.raises(StreamError, match=cause):
        read_to_end(tmp_path / name)


def test_standard_input_answers_as_lines_trickle_in(monkeypatch, opened):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as pipe:
        monkeypatch.setattr("sys.stdin", stdin)
        source = opened("-", follow=False)
        assert source.read(0.01) == []
        pipe.write(b'{"n": 1}\n{"n"')
        assert pairs(source.read(600)) == [(1, {"n": 1})]
        pipe.write(b": 2}")
    assert (arrived(source), source.finished, source.position()) == ([2], True, None)


def test_following_waits_for_the_end_of_a_line(path, opened):
    path.write_bytes(b'{"n": 1}\n{"n"')
    source = opened(path)
    assert arrived(source) == [1]
    position = source.position()
    append(path, b": 2}\n")
    assert (arrived(source), source.finished) == ([2], False)
    assert arrived(opened(path, position)) == [2]


def test_rotation_loses_nothing_that_was_still_written_to_the_old_file(path, opened):
    path.write_bytes(numbered([1]))
    source = opened(path)
    old = path.rename(path.with_name("in.jsonl.1"))
    assert arrived(source) == [1]
    path.touch()
    assert arrived(source) == []
    append(old, numbered([2]).rstrip())
    append(path, numbered([3]))
    assert arrived(source) == [2, 3]


@pytest.mark.parametrize("numbers", [[3], [3, 4, 5]])
def test_a_truncated_file_is_read_again_even_if_it_has_regrown(path, opened, numbers):
    path.write_bytes(numbered([1, 2]))
    source = opened(path)
    assert arrived(source) == [1, 2]
    path.write_bytes(numbered(numbers))
    assert arrived(source) == numbers


@pytest.mark.parametrize(("old_name", "expected"), [("in.jsonl.1", [2, 3]), ("elsewhere", [3])])
def test_rotation_while_stopped(path, opened, caplog, old_name, expected):
    path.write_bytes(numbered([1]))
    _, position = read_to_end(path)
    append(path, numbered([2]))
    path.rename(path.with_name(old_name))
    path.write_bytes(numbered([3]))
    assert arrived(opened(path, position)) == expected
    assert ("old file is gone" in caplog.text) == (expected == [3])


def rotate_thrice(path, names):
    """The file gains a line, and goes to the first name. The next two and the new file have a line each."""
    append(path, numbered([2]))
    oldest, *others = (path.with_name(name) for name in names)
    path.rename(oldest)
    if oldest.suffix == ".gz":
        oldest.write_bytes(gzip.compress(oldest.read_bytes()))
    os.utime(oldest, (2, 2))
    for file, n in zip(others, (3, 4), strict=True):
        file.write_bytes(gzip.compress(numbered([n])) if file.suffix == ".gz" else numbered([n]))
        os.utime(file, (n, n))
    for name, seconds in {"in.jsonl.9": 1, "in-answers.jsonl": 9, "in.jsonl.bak": 9}.items():
        path.with_name(name).write_bytes(numbered([0]))  # It was read long ago, or is no input.
        os.utime(path.with_name(name), (seconds, seconds))
    path.write_bytes(numbered([5]))


def test_a_follower_that_is_several_rotations_behind_reads_each_file(path, opened):
    path.write_bytes(numbered([1]))
    source = opened(path)
    assert arrived(source) == [1]
    rotate_thrice(path, ["in.jsonl.3", "in.jsonl.2", "in.jsonl.1"])
    path.with_name("in.jsonl.1.gz").write_bytes(gzip.compress(numbered([4]))[:-4])  # Still being written.
    assert arrived(source) == [2, 3, 4, 5]


@pytest.mark.parametrize(
    "names",
    [
        ["in.jsonl.3.gz", "in.jsonl.2.gz", "in.jsonl.1"],
        ["in-2030-01-31.jsonl", "in-2030-02-01.jsonl", "in-2030-02-02.jsonl"],
    ],
)
def test_several_rotations_while_stopped_lose_nothing_wherever_it_stops_again(path, opened, names):
    path.write_bytes(numbered([1]))
    _, position = read_to_end(path)
    rotate_thrice(path, names)
    seen = []
    for reads in (2, 1, 2, 2, 2, 2):
        source = opened(path, position)
        seen += [value["n"] for _ in range(reads) for _, value in pairs(source.read(0))]
        position = source.position()
    assert seen == [2, 3, 4, 5]


def test_a_gzip_cannot_be_followed(path, opened):
    path.write_bytes(gzip.compress(b""))
    with pytest.raises(StreamError, match="cannot be followed"):
        opened(path)
