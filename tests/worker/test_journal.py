import pytest

from stream_cls.errors import StateError
from stream_cls.state.journal import Entry, Journal, Read

ENTRIES = [Entry(n, f"note-{n}", [Read("a/0", 10 * n, 10), Read("b/1", n, 1)]) for n in range(1, 5)]


@pytest.fixture
def path(tmp_path):
    for entry in ENTRIES:
        Journal(tmp_path / "journal").append(entry)
    return tmp_path / "journal"


def test_entries_follow_on_from_a_number(path):
    assert Journal(path).entries(after=1) == ENTRIES[1:]


def test_keep_drops_both_ends_and_leaves_a_gap_unreadable(path):
    journal = Journal(path)
    journal.keep(after=1, through=3)
    assert journal.entries(after=1) == ENTRIES[1:3]
    assert journal.entries(after=0) == []


def test_a_journal_cut_anywhere_gives_its_whole_entries_and_can_go_on(path):
    whole, journal = path.read_bytes(), Journal(path)
    for size in range(0, len(whole), 7):
        path.write_bytes(whole[:size])
        count = whole[: size + 1].count(b"\n")
        assert journal.entries(after=0) == ENTRIES[:count]
        journal.keep(after=0, through=count)
        for entry in ENTRIES[count:]:
            journal.append(entry)
        assert path.read_bytes() == whole


def test_a_flipped_bit_ends_the_entries(path):
    path.write_bytes(path.read_bytes().replace(b'"a/0",30', b'"a/0",31'))
    assert Journal(path).entries(after=0) == ENTRIES[:2]


def test_an_unwritable_journal_is_a_clear_error(tmp_path):
    with pytest.raises(StateError, match="cannot use the journal"):
        Journal(tmp_path / "gone" / "journal").append(ENTRIES[0])
