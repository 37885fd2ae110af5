"""What the worker needs of a source and of a sink."""

from collections.abc import Sequence
from typing import Any, Protocol

from stream_cls.batch import Ints, Records, Strings
from stream_cls.errors import StreamError
from stream_cls.events import DeadLetter

Position = Any
"""A JSON value that only the source or sink that gave it understands."""


class Outage(StreamError):
    """A failure that waiting may cure. Nothing was lost, and the call that raised it may be made again."""


class Source(Protocol):
    @property
    def finished(self) -> bool:
        """Whether the end was reached. A followed file or a topic has none."""

    def open(self, position: Position | None) -> None:
        """Get ready to read from a stored position, or from the beginning."""

    def read(self, timeout: float) -> Sequence[Records | DeadLetter]:
        """Return what is there, in order, waiting at most `timeout` seconds for the first record.

        A dead letter stands for a record that could not even be handed over, such as an overlong line.
        """

    def position(self) -> Position:
        """Return the place just after everything that `read` has returned."""

    def progress(self) -> tuple[int, int] | None:
        """Return the bytes read and the bytes in all, if the source has an end that is known."""

    def close(self) -> None: ...


class Sink(Protocol):
    def open(self, position: Position | None) -> None:
        """Get ready to write, taking back what lies past a stored position where that can be done."""

    def write(self, lines: Strings, origin: Records | None = None, records: Ints | None = None) -> None:
        """Write JSON texts. They lie one after another in `lines.data`, each followed by a line feed.

        Line i answers record `records[i]` of `origin`, whose key and partition it keeps on Kafka.
        """

    def flush(self) -> None:
        """Return once readers can see all that was written, or raise `StreamError`."""

    def position(self) -> Position:
        """Make all that was written durable, and return the place just after it."""

    def close(self) -> None: ...
