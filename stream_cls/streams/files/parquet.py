"""Reads a Parquet file, as the lines of `rows.Rows`."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import Any, BinaryIO

from stream_cls.errors import StreamError
from stream_cls.settings import Settings
from stream_cls.streams.files.header_search import MAX_ROWS_ABOVE_HEADER, fields_named, no_text_column
from stream_cls.streams.files.rows import lines_of

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise StreamError("Parquet needs an extra: pip install 'stream-cls[parquet]'") from None

MAX_GROUP_BYTES = 2 << 30
_BYTES_AT_ONCE = 8 << 20
_ROWS_AT_ONCE = 64  # At most. A group's size does not show a long text that is repeated in every row.


def read(file: BinaryIO, source: str, settings: Settings) -> Iterator[bytes]:
    table = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    groups = [table.metadata.row_group(at) for at in range(table.num_row_groups)]
    if any(group.total_byte_size > MAX_GROUP_BYTES for group in groups):
        raise StreamError(
            f"{source} has a row group that unpacks to more than {MAX_GROUP_BYTES >> 30} GiB; "
            "write it with smaller ones"
        )
    header = _flat(table.schema_arrow.empty_table()).column_names
    batches = (
        batch
        for at, group in enumerate(groups)
        for batch in table.iter_batches(_rows_at_once(group), [at], use_threads=False)
    )
    rows = chain.from_iterable(map(_rows, batches))
    if not fields_named(header, settings):
        raise no_text_column(source, header, list(islice(rows, MAX_ROWS_ABOVE_HEADER)), settings)
    yield from lines_of(header, enumerate(rows, 1))


def _rows_at_once(group: Any) -> int:
    fitting: int = _BYTES_AT_ONCE * group.num_rows // max(1, group.total_byte_size)
    return max(1, min(fitting, _ROWS_AT_ONCE))


def _flat(table: Any) -> Any:
    """Give each field of a struct a column, under its dotted name."""
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _rows(batch: Any) -> Iterator[list[Any]]:
    return map(list, zip(*map(_values, _flat(pa.table(batch)).columns), strict=True))


def _values(column: Any) -> list[Any]:
    if pa.types.is_temporal(column.type):  # Python's own types have no nanoseconds, and fewer years.
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp(column.type.unit))  # In UTC.
        column = column.cast(pa.string())
    values: list[Any] = column.to_pylist()
    return list(map(_text, values)) if bytes in set(map(type, values)) else values


def _text(value: bytes | None) -> str | None:
    """Some programs do not mark text as text. Other bytes, such as an image's, are of no use here."""
    try:
        return None if value is None else value.decode()
    except UnicodeDecodeError:
        return None
