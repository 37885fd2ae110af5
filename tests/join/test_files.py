"""The log on disk: its format, going back to a snapshot, and damage."""

import errno
import os
import struct

import pytest

from stream_cls.errors import StateError
from stream_cls.labels import class_id
from stream_cls.state.documents import DocumentFiles
from tests.join.driver import Driver, Event


@pytest.fixture
def start(tmp_path):
    stores = []

    def start(changes=None, snapshot=None, segment_bytes=256):
        stores.append(DocumentFiles(tmp_path, segment_bytes=segment_bytes))
        driver = Driver(changes, stores[-1])
        if snapshot:
            driver.join.restore(snapshot)
        return driver

    yield start
    for store in stores:
        store.close()


def documents(first, last):
    return [Event(str(n), f"text {n}") for n in range(first, last)]


def labels(first, last):
    return [Event(str(n), label="spam") for n in range(first, last)]


def test_a_record_has_the_bytes_of_format_1(start, tmp_path):
    driver = start()
    driver.fed = 4
    driver.feed(Event("id", "tëxt", "spam", weight=2, time=99, title="T"))
    body = struct.pack(
        "<3q2i3f4Bq4i", 99, class_id("spam"), 1, 96, 4, 2, 2, 0.5, 1, 4, 4, 1, 4, 82, 86, 87, 92
    )
    body += "idspamTtëxt".encode() + bytes(4)
    checksum = 1
    for (word,) in struct.iter_unpack("<Q", body):
        checksum = ((checksum << 23 | checksum >> 41) + word * 0x9E3779B97F4A7C15) % 2**64
    assert (tmp_path / "00000000000000000000.log").read_bytes() == struct.pack("<Q", checksum) + body


def test_segments_stay_until_no_snapshot_needs_them(start, tmp_path):
    small = {"join.max_mib": 0.001}
    driver = start(small)
    driver.feed(*documents(0, 10))
    older = driver.join.snapshot()
    driver.feed(*documents(10, 100))
    driver.join.store.sync()
    driver = start(small, older)
    assert driver.feed(*labels(0, 1))[0].parts == ("", "text 0")
    driver.feed(*documents(10, 100))
    newer = driver.join.snapshot()
    driver.join.release(newer)
    driver.join.store.sync()
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 1049 + 256
    with pytest.raises(StateError, match=r"00000000000000000000\.log is missing"):
        start(small, older)
    assert start(small, newer).feed(*labels(99, 100))[0].parts == ("", "text 99")


def test_a_blank_join_replaces_an_old_log_and_nothing_else(start, tmp_path):
    start().feed(*documents(0, 50))
    (tmp_path / "notes.txt").touch()
    start().feed(*documents(0, 1))
    assert sorted(path.stat().st_size for path in tmp_path.iterdir()) == [0, 88]


def test_large_documents_and_many_segments(start):
    driver, text = start({"join.max_mib": 4}, segment_bytes=8192), "word " * 210_000
    driver.feed(Event("a", text))
    driver = start({"join.max_mib": 4}, driver.join.snapshot(), segment_bytes=8192)
    operations = driver.feed(*(Event("a", label=label) for label in "vwxyz"))
    assert [operation.parts[1] == text for operation in operations] == [True] * 5


def test_every_damaged_byte_is_noticed(start, tmp_path):
    driver = start()
    driver.feed(*documents(0, 2))
    snapshot, [path] = driver.join.snapshot(), tmp_path.iterdir()
    intact = path.read_bytes()
    for at in range(len(intact)):
        path.write_bytes(intact[:at] + bytes([intact[at] ^ 1 << at % 8]) + intact[at + 1 :])
        with pytest.raises(StateError, match="damaged"):
            start(snapshot=snapshot)
        with pytest.raises(StateError, match="damaged"):
            driver.feed(*labels(0, 2))


@pytest.mark.parametrize("which", [0, 1, -1])
def test_a_segment_cut_short_is_named(start, tmp_path, which):
    driver = start()
    driver.feed(*documents(0, 10))
    path = sorted(tmp_path.iterdir())[which]
    os.truncate(path, 20)
    with pytest.raises(StateError, match=f"{path.name} is cut short"):
        start(snapshot=driver.join.snapshot())


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 3}, "format 3"), ({"multi_label": True}, "multi_label"), ({"held": [0] * 6}, "not those")],
)
def test_a_snapshot_that_does_not_fit_is_refused(start, change, message):
    driver = start()
    driver.feed(*documents(0, 40))
    with pytest.raises(StateError, match=message):
        start(snapshot=driver.join.snapshot() | change)


def test_a_full_disk_is_explained_and_the_snapshot_still_opens(start, monkeypatch):
    driver, pwrite = start(), os.pwrite
    driver.feed(*documents(0, 5))
    snapshot = driver.join.snapshot()

    def write_a_little(descriptor, data, offset):
        pwrite(descriptor, data[:10], offset)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch, pytest.raises(StateError, match=r"cannot write .* No space left"):
        patch.setattr(os, "pwrite", write_a_little)
        driver.feed(*documents(5, 10))
    assert len(start(snapshot=snapshot).feed(*labels(0, 10))) == 5
