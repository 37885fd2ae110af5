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
    whole = _read_whole(settings)
    header = _flat(table.schema_arrow.empty_table(), whole).column_names
    batches = (
        batch
        for at, group in enumerate(groups)
        for batch in table.iter_batches(_rows_at_once(group), [at], use_threads=False)
    )
    rows = chain.from_iterable(_rows(batch, whole) for batch in batches)
    if not fields_named(header, settings):
        raise no_text_column(source, header, list(islice(rows, MAX_ROWS_ABOVE_HEADER)), settings)
    yield from lines_of(header, enumerate(rows, 1))


def _rows_at_once(group: Any) -> int:
    fitting: int = _BYTES_AT_ONCE * group.num_rows // max(1, group.total_byte_size)
    return max(1, min(fitting, _ROWS_AT_ONCE))


def _read_whole(settings: Settings) -> set[str]:
    """Return the names of the fields whose value may be an object."""
    own = settings.input
    scalars = {name for role, name in own.field_names.items() if role not in ("label", "labels")}
    return {name.casefold() for name in set(settings.fields_read).difference(scalars, own.text_fields)}


def _flat(table: Any, whole: set[str]) -> Any:
    """Give each field of a struct a column, under its dotted name, unless the struct is read whole."""
    columns, names = [], []
    for at, field in enumerate(table.schema):
        part = table.select([at])
        if pa.types.is_struct(field.type) and field.name.casefold() not in whole:
            part = _flat(part.flatten(), whole)
        columns += part.columns
        names += part.column_names
    return pa.table(columns, names=names)


def _rows(batch: Any, whole: set[str]) -> Iterator[list[Any]]:
    return map(list, zip(*map(_values, _flat(pa.table(batch), whole).columns), strict=True))


def _values(column: Any) -> list[Any]:
    if pa.types.is_temporal(column.type):  # Python's own types have no nanoseconds, and fewer years.
        if pa.types.is_timestamp(column.type):
            column = column.cast(pa.timestamp(column.type.unit))  # In UTC.
        column = column.cast(pa.string())
    values: list[Any] = column.to_pylist()
    return (
        list(map(_text, values)) if _nests_bytes(column.type) or bytes in set(map(type, values)) else values
    )


def _nests_bytes(kind: Any) -> bool:
    if pa.types.is_dictionary(kind):
        return _nests_bytes(kind.value_type)
    is_bytes = pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary
    inner = (kind.field(i).type for i in range(kind.num_fields))
    return any(test(kind) for test in (*is_bytes, pa.types.is_binary_view)) or any(map(_nests_bytes, inner))


def _text(value: Any) -> Any:
    """Some programs do not mark text as text. Other bytes, such as an image's, are of no use here."""
    try:
        return _decoded(value)
    except UnicodeDecodeError:
        return None


def _decoded(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _decoded(inner) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_decoded, value))
    return value.decode() if isinstance(value, bytes) else value
