"""Brings each column of JSON values to the one form that later stages see.

Python runs only for values of an unusual type.
"""

import math
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from itertools import repeat
from operator import itemgetter, sub
from types import NoneType
from typing import Any, TypeVar

import msgspec
import numpy as np

from stream_cls.batch import Doubles, Flags, Floats, Ints
from stream_cls.decode.faults import Fault, Faults
from stream_cls.decode.parser import Column
from stream_cls.events import MAX_WEIGHT, MIN_WEIGHT

Result = TypeVar("Result")

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}
_BAD_WEIGHT = Fault(
    f"the weight must be a number from {MIN_WEIGHT:f} to {MAX_WEIGHT:.0f}, such as 1.5", role="weight"
)

_EPOCH = datetime(1970, 1, 1)
_ZONED_EPOCH = _EPOCH.replace(tzinfo=UTC)
_YEAR_5000 = 1e11  # In seconds. As milliseconds it is 1973, so a number's size tells its unit.


def spell(value: str | float | bool) -> str:
    """Write a JSON scalar as text, so that 1, 1.0 and "1" are the same."""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and value.is_integer():
        return str(int(Decimal(repr(value))))
    return str(value)


def distinct_values(column: Column) -> tuple[list[Any], Ints]:
    """Return the distinct values, and each record's index among them."""
    keys = list(map(repr, column))  # Lists cannot be hashed, and True equals 1.
    values = dict(zip(keys, column, strict=True))
    code_of = dict(zip(values, range(len(values)), strict=True))
    return list(values.values()), np.fromiter(map(code_of.__getitem__, keys), np.int64, len(keys))


def without_faults(results: list[Result | Fault], codes: Ints, blank: Result, faults: Faults) -> list[Result]:
    """Given a result for each distinct value, blame the records of each fault and put `blank` for it."""
    wrong = {code: result for code, result in enumerate(results) if isinstance(result, Fault)}
    if wrong:
        for i in np.flatnonzero(np.isin(codes, list(wrong))).tolist():
            faults.setdefault(i, wrong[int(codes[i])])
    return [blank if isinstance(result, Fault) else result for result in results]


def as_strings(column: Column, role: str, faults: Faults) -> Column:
    def rule(value: Any) -> str | Fault:
        if isinstance(value, list | dict):
            return Fault(f"the {role} must be a string or a number, not a list or an object", role=role)
        return spell(value)

    return _spelled(column, rule, faults)


def as_further_field(column: Column) -> Column:
    """Any value will do in a further field. A list gives one line an item."""

    def rule(value: Any) -> str:
        if isinstance(value, list):
            return "\n".join(rule(item) for item in value if item is not None)
        return msgspec.json.encode(value).decode() if isinstance(value, dict) else spell(value)

    return _spelled(column, rule, {})


def as_weights(column: Column, faults: Faults) -> Floats:
    """Give 0 where there is no weight."""
    try:
        if not set(map(type, column)) <= {int, float, NoneType}:
            raise TypeError
        weights = np.array(column, np.float64)  # None becomes NaN, which JSON cannot hold.
    except (TypeError, OverflowError):
        values, codes = distinct_values(column)
        weights = np.array(list(map(_weight, values)))[codes]
    usable = (weights >= MIN_WEIGHT) & (weights <= MAX_WEIGHT)
    for i in np.flatnonzero(~usable & ~np.isnan(weights)).tolist():
        faults.setdefault(i, _BAD_WEIGHT)
    return np.where(usable, weights, 0).astype(np.float32)


def as_switches(column: Column, role: str, faults: Faults) -> Flags:
    values, codes = distinct_values(column)
    wrong = Fault(f"{role} must be true or false", role=role)
    results = [value is not None and _TRUTH.get(spell(value).strip().lower(), wrong) for value in values]
    return np.array(without_faults(results, codes, False, faults), np.bool_)[codes]


def number_in(value: Any) -> float:
    """Return a JSON number, or the number that a string spells, or else NaN."""
    try:
        return math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def _weight(value: Any) -> float:
    if value is None or (isinstance(value, str) and not value.strip()):
        return math.nan
    number = number_in(value)
    return math.inf if math.isnan(number) else number


def _spelled(column: Column, rule: Callable[[Any], str | Fault], faults: Faults) -> Column:
    """Turn every value but None into a string. `rule` must agree with `str` on strings and integers."""
    types = set(map(type, column))
    if types <= {str, NoneType}:
        return column
    if types <= {str, int, NoneType}:
        return list(map({None: None}.get, column, map(str, column)))
    spelled = list(column)
    odd = np.fromiter(map((types - {str, NoneType}).__contains__, map(type, column)), np.bool_, len(column))
    for i in np.flatnonzero(odd).tolist():
        spelled[i] = result = rule(column[i])
        if isinstance(result, Fault):
            faults.setdefault(i, result)
            spelled[i] = None
    return spelled


def as_times(column: Column) -> Ints:
    """Return milliseconds since 1970, and 0 for what is no time.

    A time is ISO 8601, in UTC if it has no zone, or a Unix time in seconds, milli-, micro- or nanoseconds.
    """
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
