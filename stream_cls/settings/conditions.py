"""The language of a rule's condition.

condition := all ("or" all)*
all       := one ("and" one)*
one       := "not" one | "(" condition ")" | STRING | FIELD ("has" | "=" | "in" "file") STRING
"""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, NoReturn

MAX_DEPTH = 50
OWN_FIELDS = ("title", "text")

_KEYWORDS = ("and", "or", "not", "has", "in")
_LEXEME = re.compile(r"""(?P<string>"[^"]*"|'[^']*')|(?P<name>[\w@$][\w@$.-]*)|(?P<sign>==|\S)""")


@dataclass(frozen=True)
class Check:
    """One test of a document. A phrase with no field may be in the title or the text."""

    test: Literal["has", "=", "in"]
    field: str | None
    argument: str
    place: int  # Where the argument stands in the condition, counted in characters from 1.


@dataclass(frozen=True)
class Combination:
    operator: Literal["and", "or", "not"]
    operands: tuple["Condition", ...]


Condition = Check | Combination


class ConditionError(ValueError):
    def __init__(self, problem: str, place: int) -> None:
        super().__init__(f"at character {place} of its condition, {problem}")


@functools.lru_cache(maxsize=1024)
def parse_condition(text: str) -> Condition:
    parser = _Parser(text)
    condition = parser.any_of(depth=0)
    if parser.next.kind != "end":
        parser.fail("`and` or `or`")
    return condition


def checks_of(condition: Condition) -> Iterator[Check]:
    if isinstance(condition, Check):
        yield condition
    else:
        for operand in condition.operands:
            yield from checks_of(operand)


class _Lexeme(NamedTuple):
    kind: str | None
    text: str
    place: int


class _Parser:
    def __init__(self, text: str) -> None:
        self._rest = (
            _Lexeme(found.lastgroup, found[0], found.start() + 1) for found in _LEXEME.finditer(text)
        )
        self._end = _Lexeme("end", "", len(text) + 1)
        self.next = next(self._rest, self._end)

    def any_of(self, depth: int) -> Condition:
        operands = [self._all_of(depth)]
        while self._skip("or"):
            operands.append(self._all_of(depth))
        return Combination("or", tuple(operands)) if len(operands) > 1 else operands[0]

    def _all_of(self, depth: int) -> Condition:
        operands = [self._one(depth)]
        while self._skip("and"):
            operands.append(self._one(depth))
        return Combination("and", tuple(operands)) if len(operands) > 1 else operands[0]

    def _one(self, depth: int) -> Condition:
        if depth > MAX_DEPTH:
            raise ConditionError(f"it is nested more than {MAX_DEPTH} deep", self.next.place)
        if self._skip("not"):
            return Combination("not", (self._one(depth + 1),))
        if self._skip("("):
            inner = self.any_of(depth + 1)
            if not self._skip(")"):
                self.fail("`and`, `or` or `)`")
            return inner
        if self.next.kind == "string":
            return Check("has", None, *self._string())
        if self.next.kind != "name" or self.next.text.lower() in _KEYWORDS:
            self.fail("a phrase in quotes, a field, `not` or `(`")
        return self._check_of(self._take())

    def _check_of(self, field: _Lexeme) -> Check:
        if self._skip("=") or self._skip("=="):
            return Check("=", field.text, *self._string())
        if self._skip("in"):
            if not self._skip("file"):
                self.fail("`file`")
            return Check("in", field.text, *self._string())
        if not self._skip("has"):
            self.fail(f"`has`, `=` or `in file` after the field {field.text} (a phrase needs quotes)")
        if field.text not in OWN_FIELDS:
            raise ConditionError(f"`has` searches title or text, but not {field.text}", field.place)
        return Check("has", field.text, *self._string())

    def _string(self) -> tuple[str, int]:
        if self.next.kind != "string":
            self.fail("something in quotes")
        string = self._take()
        return string.text[1:-1], string.place

    def _take(self) -> _Lexeme:
        taken, self.next = self.next, next(self._rest, self._end)
        return taken

    def _skip(self, word: str) -> bool:
        return self.next.text.lower() == word and bool(self._take())

    def fail(self, expected: str) -> NoReturn:
        if self.next.text in ("'", '"'):
            raise ConditionError("a quote is never closed", self.next.place)
        found = "the end" if self.next.kind == "end" else f"`{self.next.text[:40]}`"
        raise ConditionError(f"expected {expected}, but found {found}", self.next.place)
