"""A journal of format 1 stays readable. The file in `format-1/` must never be rewritten."""

from pathlib import Path

from stream_cls.state.journal import Entry, Journal, Read


def test_a_stored_journal_opens_whole():
    assert Journal(Path(__file__).with_name("format-1") / "journal").entries(after=6) == [
        Entry(
            number=7,
            metadata="0123456789abcdef:89abcdef:7",
            reads=[Read("events/0", end=2000, records=1998), Read("labels/3", end=2**33, records=1)],
        ),
        Entry(
            number=8, metadata="0123456789abcdef:89abcdef:8", reads=[Read("events/0", end=2010, records=9)]
        ),
    ]
