"""Applies the rules of the settings. Each check is answered for a whole chunk at once."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from stream_cls.batch import TEXT, TITLE, Documents, Flags, Keys
from stream_cls.compiled import kernel
from stream_cls.errors import SettingsError
from stream_cls.features.fields import BLANK, value_keys
from stream_cls.features.key_table import ABSENT, KeyTable, get
from stream_cls.features.lists import Lists
from stream_cls.features.phrases import PARTIAL, PhraseReader, phrase_table
from stream_cls.features.spelling import chain
from stream_cls.features.step import Chunk, Step
from stream_cls.features.tokeniser import Tokeniser
from stream_cls.features.tokens import Kind, Tokens, named_key
from stream_cls.settings.conditions import Check, Condition, ConditionError
from stream_cls.settings.rules import Rule

Predicate = Callable[[Flags, Mapping[int, Keys]], Flags]
"""Answers for each document, given present[document, part, phrase] and each part's value keys."""


class ApplyRules(Step):
    def __init__(
        self, rules: Sequence[Rule], parts: Mapping[str, int], tokeniser: Tokeniser, lists: Lists
    ) -> None:
        names = [rule.name for rule in rules]
        if repeated := next((name for name in names if names.count(name) > 1), None):
            raise SettingsError(f"two rules are named {repeated!r}")
        self._rules, self._parts, self._tokeniser, self._lists = rules, parts, tokeniser, lists
        self._keys = [named_key(f"rule {name}") for name in names]
        self._phrase_numbers: dict[tuple[int, ...], int] = {}
        self._compared_parts: set[int] = set()
        self._predicates = [self._predicate(rule, rule.condition) for rule in rules]
        self._phrases = phrase_table(self._phrase_numbers.items())

    def apply(self, chunk: Chunk) -> None:
        present = np.zeros((chunk.documents.size, 2, len(self._phrase_numbers)), np.bool_)
        if self._phrase_numbers:
            _mark_phrases(chunk.tokens, self._phrases, present)
        values = {part: value_keys(self._tokeniser, chunk.documents, part) for part in self._compared_parts}
        for index, (rule, predicate) in enumerate(zip(self._rules, self._predicates, strict=True)):
            holds = predicate(present, values)
            if rule.label is None:
                chunk.found.add(Kind.RULE, np.flatnonzero(holds), self._keys[index], index)
            else:
                chunk.forced[holds & (chunk.forced < 0)] = index

    def name_feature(self, detail: int, spelled: str, documents: Documents) -> str:
        return self._rules[detail].name

    def _predicate(self, rule: Rule, condition: Condition) -> Predicate:
        if isinstance(condition, Check):
            return self._has(rule, condition) if condition.test == "has" else self._is_among(rule, condition)
        operands = [self._predicate(rule, operand) for operand in condition.operands]
        if condition.operator == "not":
            return lambda present, values: ~operands[0](present, values)
        combine = np.logical_and if condition.operator == "and" else np.logical_or
        return lambda present, values: combine.reduce([operand(present, values) for operand in operands])

    def _has(self, rule: Rule, check: Check) -> Predicate:
        (keys,) = PhraseReader(self._tokeniser).keys_of([check.argument])
        if not keys:
            raise SettingsError(f"rule {rule.name!r}: {ConditionError('the phrase is blank', check.place)}")
        number = self._phrase_numbers.setdefault(keys, len(self._phrase_numbers))
        if check.field is None:
            return lambda present, _: present[:, TITLE, number] | present[:, TEXT, number]
        part = self._parts[check.field]
        return lambda present, _: present[:, part, number]

    def _is_among(self, rule: Rule, check: Check) -> Predicate:
        entries = [check.argument]
        if check.test == "in":
            setting = f"rule {rule.name!r}, list {check.argument!r}"
            entries = self._lists.from_file(setting, check.argument, may_change=rule.label is not None)
        part = self._parts[str(check.field)]
        if part in (TITLE, TEXT):
            entries = [self._tokeniser.cleaner.entry(each) for each in entries]
        keys = value_keys(self._tokeniser, Documents.of(entries), 0)
        # A line that only looks filled must not match every event that lacks the field.
        keys = np.unique(keys[keys != BLANK] if check.test == "in" else keys)
        self._compared_parts.add(part)
        return lambda _, values: keys.searchsorted(values[part]) < keys.searchsorted(values[part], "right")


@kernel
def _mark_phrases(tokens: Tokens, phrases: KeyTable, present: Flags) -> None:
    """Mark every phrase that occurs, those that overlap or lie within another too."""
    _, items, passages = tokens
    for p in range(len(passages)):
        for first in range(passages[p, 0], passages[p, 1]):
            key = items[first]["key"]
            for t in range(first, passages[p, 1]):
                if t > first:
                    key = chain(key, items[t]["key"])
                number = get(phrases, key)
                if number == ABSENT:
                    break
                if number != PARTIAL:
                    present[p // 2, p % 2, number] = True
