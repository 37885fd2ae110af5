"""Prints lines and tables that hold users' words."""

from collections.abc import Iterable, Sequence

from rich.table import Table

from stream_cls.console import plain_console, printable


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def print_line(text: str = "") -> None:
    plain_console().print(printable(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*map(printable, row))
    plain_console().print(table)
