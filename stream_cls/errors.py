"""Errors whose message is meant for the user. The command line prints them without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class StreamClsError(Exception):
    """Something that the user can put right. The message names the cause."""


class SettingsError(StreamClsError, ValueError):
    """An unknown key, a bad value, or settings that conflict with a stored model."""


class StateError(StreamClsError):
    """Stored state that cannot be opened, written or changed as asked."""


class StreamError(StreamClsError):
    """A source or sink that cannot be read or written."""


@contextmanager
def explained(failure: str, kind: type[StreamClsError] = StateError) -> Iterator[None]:
    """Raise an `OSError` as an error for the user: the failure, and then the system's reason."""
    try:
        yield
    except OSError as error:
        raise kind(f"{failure}: {error.strerror}") from error
