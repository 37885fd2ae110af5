"""Tests events against an input's conditions. As in a rule, values and phrases are compared by tokens."""

import functools
import unicodedata
from collections.abc import Mapping

import numpy as np

from stream_cls.batch import Flags
from stream_cls.decode.columns import as_further_field
from stream_cls.decode.fields import FieldReader, column_at
from stream_cls.decode.parser import Column, Parsed
from stream_cls.settings.conditions import OWN_FIELDS, Check, Condition
from stream_cls.settings.input import InputSettings, field_path

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"


class Conditions:
    def __init__(self, settings: InputSettings) -> None:
        import regex

        self._conditions, self._names = settings.conditions, settings.condition_fields
        self._reader = FieldReader(self._names)
        self._token = regex.compile(rf"(?V1)[{_UNSPACED}]\p{{M}}*|[\w--[{_UNSPACED}]]+|\S")
        self._ignored = regex.compile(r"(?<=\p{Latin})\p{Mn}+|\p{Cf}")

    def test(self, parsed: Parsed, title: Column | None, text: Column | None) -> dict[str, Flags]:
        """Return, by action, the records for which its condition holds. None does for one that is no JSON."""
        size = len(parsed.rows)
        rows = self._reader.rows(parsed.values, parsed.faults) if self._names else []
        columns = {name: as_further_field(column_at(rows, field_path(name))) for name in self._names}
        columns |= {"title": title or [None] * size, "text": text or [None] * size}
        readable = np.ones(size, np.bool_)
        readable[parsed.unparsed] = False
        return {action: self._holds(each, columns) & readable for action, each in self._conditions.items()}

    def _holds(self, condition: Condition, columns: Mapping[str, Column]) -> Flags:
        if isinstance(condition, Check):
            fields = [condition.field] if condition.field else OWN_FIELDS
            return functools.reduce(np.logical_or, (self._check(condition, columns[f]) for f in fields))
        operands = [self._holds(operand, columns) for operand in condition.operands]
        if condition.operator == "not":
            return ~operands[0]
        return functools.reduce(np.logical_and if condition.operator == "and" else np.logical_or, operands)

    def _check(self, check: Check, column: Column) -> Flags:
        wanted, results = self._tokens(check.argument), {}
        for value in set(column):
            tokens = self._tokens(value or "")
            results[value] = wanted in tokens if check.test == "has" else wanted == tokens
        return np.fromiter(map(results.__getitem__, column), np.bool_, len(column))

    def _tokens(self, text: str) -> str:
        """Return them without case or Latin accents, each between spaces."""
        if not text.isascii():
            text = self._ignored.sub("", unicodedata.normalize("NFKD", text))
        return f" {' '.join(self._token.findall(text.casefold()))} "
