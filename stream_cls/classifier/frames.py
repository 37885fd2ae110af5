"""Takes lists, arrays and any data frame or series that river does, and answers in kind."""

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw


def rows_of(many: Any) -> list[Any]:
    """A frame's rows are dictionaries. A missing value is None."""
    if isinstance(many, str | Mapping):
        raise TypeError("expected many documents or labels, but got one")
    data = _wrapped(many)
    if isinstance(data, nw.LazyFrame):
        raise TypeError("a lazy frame must be collected first")
    if isinstance(data, nw.DataFrame):
        columns = map(_values, data.iter_columns())
        return [dict(zip(data.columns, row, strict=True)) for row in zip(*columns, strict=True)]
    return _values(data) if isinstance(data, nw.Series) else list(many)


def series_like(given: Any, answers: list[Any]) -> Any:
    if (data := _wrapped(given)) is None:
        return answers
    library = nw.get_native_namespace(data)
    if data.implementation.is_pandas_like():
        return library.Series(answers, index=given.index)
    return nw.new_series("label", answers, backend=library).to_native()


def frame_like(given: Any, rows: list[dict[Any, Any]]) -> Any:
    """Only pandas can name a column by a number or a boolean."""
    if (data := _wrapped(given)) is None:
        return rows
    library = nw.get_native_namespace(data)
    if data.implementation.is_pandas_like():
        return library.DataFrame(rows, index=given.index)
    labels = dict.fromkeys(label for row in rows for label in row)
    columns = {str(label): [row.get(label) for row in rows] for label in labels}
    return nw.from_dict(columns, backend=library).to_native()


def _wrapped(many: Any) -> Any:
    if nw.dependencies.is_pandas_like_dataframe(many) and not many.columns.is_unique:
        many = many.loc[:, ~many.columns.duplicated(keep="last")]  # As a dictionary of a row would.
    data = nw.from_native(many, allow_series=True, pass_through=True)
    return data if isinstance(data, nw.DataFrame | nw.Series | nw.LazyFrame) else None


def _values(series: Any) -> list[Any]:
    nulls = series.is_null().to_list()
    return [None if null else value for value, null in zip(series.to_list(), nulls, strict=True)]
