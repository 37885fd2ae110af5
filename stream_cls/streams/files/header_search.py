"""Tells a table's header from the titles above it and from its data."""

import logging
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from stream_cls.errors import StreamError
from stream_cls.settings import Settings
from stream_cls.streams.files.columns import flags, in_envelope, likeliest_text, listed

MAX_ROWS_ABOVE_HEADER = 100
NO_HEADER_ADVICE = (
    '. If that row is not a header, name the columns, as in --set \'input.columns=["label", "text"]\''
)

_ROWS_OF_A_TABLE = 3

Cells = Sequence[Any]

logger = logging.getLogger(__name__)


def fields_named(cells: Cells, settings: Settings) -> int:
    """Count our fields in a row that names a text column, or an id and its label. Any other row has none."""
    roles = {name.casefold(): role for role, name in settings.input.field_names.items()}
    roles |= {name.casefold(): "text" for name in settings.input.text_fields}
    named = {roles.get(str(cell).strip().casefold()) for cell in cells} - {None}
    # "Title" beside nothing else of ours is more likely to caption the sheet than to head a column.
    titles = "title" in named and (len(_filled(cells)) == 1 or len(named) > 1)
    late_labels = "id" in named and named & {"label", "labels", "retract", "erase"}
    return len(named) if "text" in named or titles or late_labels else 0


def is_header(cells: Cells, above: Sequence[Cells], settings: Settings) -> bool:
    """A single cell such as "text" may as well be data, and is if the rows above it look like a table."""
    named = fields_named(cells, settings)
    if named != 1:
        return named > 1
    width = _filled(cells)[-1]
    adjoining = list(takewhile(_filled, reversed(above)))

    def is_as_wide(row: Cells) -> bool:
        return len(filled := _filled(row)) > 1 and filled[-1] >= width

    if width == 0 and adjoining:
        return False
    return not any(map(is_as_wide, adjoining)) and sum(map(is_as_wide, above)) < _ROWS_OF_A_TABLE


def note_skipped(source: str, above: Sequence[Cells]) -> None:
    if skipped := [filled for row in above if (filled := _filled(row))]:
        level = logging.WARNING if max(map(len, skipped)) > 1 else logging.INFO  # Else they are titles.
        logger.log(level, "%s:%d is the header, and the rows above it are not read", source, len(above) + 1)


def no_header(source: str, rows: Sequence[Cells], settings: Settings, advice: str) -> StreamError:
    """Show the row that is most like a header: the first that is as wide as most are."""
    widths = sorted(filled[-1] for row in rows if (filled := _filled(row)))
    if not widths:
        return StreamError(f"{source} has no header in its first {MAX_ROWS_ABOVE_HEADER} rows")
    at = next(i for i, row in enumerate(rows) if _filled(row)[-1:] >= [widths[(len(widths) - 1) // 2]])
    if any(fields_named(row, settings) for row in rows[at + 1 :]):
        advice += ". If the header is further down, delete the rows above it"
    return no_text_column(source, rows[at], rows[at + 1 :], settings, advice)


def no_text_column(
    source: str, header: Cells, rows: Sequence[Cells], settings: Settings, advice: str = ""
) -> StreamError:
    names = {i: str(header[i]).strip() for i in _filled(header)}
    samples = {name: [row[i] for row in rows if i < len(row)] for i, name in names.items()}
    wanted = settings.input.field_names.get("text", "text")
    likeliest = likeliest_text(in_envelope(samples, settings))
    return StreamError(
        f"{source} has no column {wanted!r}. It has {listed(list(names.values()))}. "
        f"Name the one that holds the text, as in {flags('text', likeliest, settings)}{advice}"
    )


def _filled(cells: Cells) -> list[int]:
    return [i for i, cell in enumerate(cells) if str(cell).strip()]
