"""Keeps a spreadsheet from running a cell as a formula, in a way that reading the table undoes."""

import re

# Leading apostrophes count too, so that a text's own are told from the one that is added.
_FORMULA = re.compile(r"(?!-\d+(\.\d+)?\Z)'*\s*[=+\-@]")


def escaped(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell
