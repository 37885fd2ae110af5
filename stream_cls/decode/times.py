"""Reads an event's time: ISO 8601, or a Unix time in seconds, milli-, micro- or nanoseconds."""

import math
from datetime import UTC, datetime, timedelta
from itertools import repeat
from operator import itemgetter, sub
from types import NoneType
from typing import Any

import numpy as np

from stream_cls.batch import Doubles, Ints
from stream_cls.decode.columns import number_in
from stream_cls.decode.parser import Column

_EPOCH = datetime(1970, 1, 1)
_ZONED_EPOCH = _EPOCH.replace(tzinfo=UTC)
_YEAR_5000 = 1e11  # In seconds. As milliseconds it is 1973, so a number's size tells its unit.


def as_times(column: Column) -> Ints:
    """Return milliseconds since 1970, and 0 for what is no time. A time without a zone is UTC."""
    try:
        seconds = _uniform_seconds(column)
    except (TypeError, ValueError, OverflowError, LookupError):
        numbers = np.array(list(map(number_in, column)))
        seconds = np.where(np.isnan(numbers), list(map(_iso_seconds, column)), _unix_seconds(numbers))
    usable = (seconds > 0) & (seconds < _YEAR_5000)
    return np.array(np.rint(np.where(usable, seconds, 0) * 1000), np.int64)


def _uniform_seconds(column: Column) -> Doubles:
    """Read a column whose times are all written one way, with no Python for each. Raise for any other."""
    if set(map(type, column)) <= {int, float, NoneType}:
        return _unix_seconds(np.array(column, np.float64))
    if set(map(itemgetter(4), column)) != {"-"}:  # Some Unix times would pass for dates without hyphens.
        raise ValueError
    moments = list(map(datetime.fromisoformat, column))
    since = map(sub, moments, repeat(_ZONED_EPOCH if moments[0].tzinfo else _EPOCH))
    return np.fromiter(map(timedelta.total_seconds, since), np.float64, len(column))


def _unix_seconds(numbers: Doubles) -> Doubles:
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        numbers = np.where(numbers >= _YEAR_5000, numbers / 1000, numbers)
    return numbers


def _iso_seconds(value: Any) -> float:
    try:
        moment = datetime.fromisoformat(value.strip())
    except (AttributeError, ValueError):
        return math.nan
    return (moment - (_ZONED_EPOCH if moment.tzinfo else _EPOCH)).total_seconds()
