"""Prints users' words as words: never as markup, and never as a terminal's control codes."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table

_UNWRAPPED = 1000  # A width for files and pipes.


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def percent(share: float | None) -> str:
    return "–" if share is None else f"{share:.1%}"


def print_line(text: str = "") -> None:
    _console().print(printable(text))


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*header, box=None, pad_edge=False)
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        table.add_row(*map(printable, row))
    _console().print(table)


def _console() -> Console:
    console = Console(markup=False, emoji=False, highlight=False)
    if not console.is_terminal:
        console.width = _UNWRAPPED
    return console
