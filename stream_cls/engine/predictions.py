"""Writes predictions as JSON Lines straight from arrays, with no Python object for each."""

import msgspec
import numpy as np

from stream_cls.batch import ABSTAINED, ASKED, NO_CLASS, Bytes, Floats, Int32s, Ints, Strings
from stream_cls.compiled import inlined, kernel
from stream_cls.compiled.intrinsics import BLOCK, copy_block
from stream_cls.decide.decider import Decisions
from stream_cls.settings import Settings

_ID, _NULL, _LABEL, _LABELS, _CONFIDENCE, _PROBABILITIES, _VERSION, _RULE, _ASKED, _FIRST_NAME = range(10)
_PIECES = (
    *('{"id":', "null", ',"label":', ',"labels":[', ',"confidence":'),
    *(',"probabilities":{', '},"model_version":', ',"rule":', ',"answered_by":"teacher"'),
)
_LINE_WITHOUT_NAMES = sum(map(len, _PIECES)) + 49
_QUOTE, _BACKSLASH, _COMMA, _COLON, _POINT, _ZERO, _U, _END_LIST, _END_OBJECT, _NEWLINE = b'"\\,:.0u]}\n'
_LETTER_A = ord("a")


class PredictionWriter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._names: list[str] | None = None

    def lines(self, decisions: Decisions, rows: Ints, ids: Strings, kept: Strings | None = None) -> Strings:
        """Write one line for each of the rows, with the id and the kept members at the same place."""
        kept = kept or ids._replace(ends=ids.starts)
        if decisions.names != self._names:
            self._learn_names(decisions)
        top = min(self._settings.prediction.top, decisions.ranked.shape[1], len(decisions.names))
        names = top + decisions.chosen.shape[1] + 1
        longest_line = _LINE_WITHOUT_NAMES + names * (self._longest + 10)
        size = len(rows) * longest_line + 6 * int((ids.ends - ids.starts).sum()) + BLOCK
        size += int((kept.ends - kept.starts).sum())
        lines = Strings(
            np.empty(size, np.uint8), np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
        )
        length = _write_lines(
            *(
                rows,
                ids,
                kept,
                decisions.answers.flags,
                decisions.rules,
                decisions.chosen,
                decisions.answers.confidences,
            ),
            *(decisions.ranked, decisions.ranked_probabilities, top, decisions.versions),
            *(self._pieces, len(decisions.names), lines),
        )
        return lines._replace(data=lines.data[:length])

    def _learn_names(self, decisions: Decisions) -> None:
        """The pieces are the fixed ones, the classes, then a label and a name for each rule."""
        self._names = list(decisions.names)
        rules = zip(decisions.rule_labels, (rule.name for rule in self._settings.rules), strict=True)
        quoted = [
            msgspec.json.encode(name).decode() for name in self._names + [x for xs in rules for x in xs]
        ]
        self._pieces = Strings.of([*_PIECES, *quoted, " " * BLOCK])
        self._longest = int((self._pieces.ends - self._pieces.starts).max())


@inlined
def _put(out: Bytes, at: int, byte: int) -> int:
    out[np.uint64(at)] = byte
    return at + 1


@inlined
def _put_piece(out: Bytes, at: int, pieces: Strings, piece: int) -> int:
    start = pieces.starts[piece]
    length = pieces.ends[piece] - start
    for done in range(0, length, BLOCK):  # What is copied past the end gets written over.
        copy_block(out, at + done, pieces.data, start + done)
    return int(at + length)


@inlined
def _put_digits(out: Bytes, at: int, number: int, digits: int) -> int:
    rest = np.uint64(number)
    for place in range(digits - 1, -1, -1):
        _put(out, at + place, int(_ZERO + np.int64(rest % np.uint64(10))))
        rest //= np.uint64(10)
    return at + digits


@inlined
def _put_integer(out: Bytes, at: int, number: int) -> int:
    digits, bound = 1, 10
    while number >= bound and digits < 18:
        digits, bound = digits + 1, bound * 10
    return _put_digits(out, at, number, digits)


@inlined
def _put_probability(out: Bytes, at: int, p: float) -> int:
    """Six decimals, less trailing zeros."""
    millionths = int(np.float64(p) * 1e6 + 0.5)
    whole = int(millionths >= 1_000_000)
    at = _put(out, _put(out, at, _ZERO + whole), _POINT)
    end = _put_digits(out, at, 0 if whole else millionths, 6)
    while end > at + 1 and out[end - 1] == _ZERO:
        end -= 1
    return end


@inlined
def _put_string(out: Bytes, at: int, text: Bytes) -> int:
    at = _put(out, at, _QUOTE)
    for byte in text:
        if byte < 0x20:
            at = _put_digits(out, _put(out, _put(out, at, _BACKSLASH), _U), byte >> 4, 3)
            at = _put(out, at, (byte & 15) + (_ZERO if byte & 15 < 10 else _LETTER_A - 10))
            continue
        if byte == _QUOTE or byte == _BACKSLASH:  # noqa: SIM109
            at = _put(out, at, _BACKSLASH)
        at = _put(out, at, int(byte))
    return _put(out, at, _QUOTE)


@kernel
def _write_lines(
    rows: Ints,
    ids: Strings,
    kept: Strings,
    flags: Bytes,
    rules: Int32s,
    chosen: Int32s,
    confidences: Floats,
    ranked: Int32s,
    ranked_probabilities: Floats,
    top: int,
    versions: Ints,
    pieces: Strings,
    classes: int,
    lines: Strings,
) -> int:
    out, at, multi_label = lines.data, 0, chosen.shape[1] > 1
    for line in range(len(rows)):
        i, lines.starts[line] = rows[line], at
        rule = _FIRST_NAME + classes + 2 * rules[i]
        at = _put_piece(out, at, pieces, _ID)
        if ids.ends[line] > ids.starts[line]:
            at = _put_string(out, at, ids.data[ids.starts[line] : ids.ends[line]])
        else:
            at = _put_piece(out, at, pieces, _NULL)

        at = first = _put_piece(out, at, pieces, _LABELS if multi_label else _LABEL)
        if rules[i] >= 0:
            at = _put_piece(out, at, pieces, rule)
        for c in chosen[i]:
            if c != NO_CLASS and not flags[i] & ABSTAINED:
                at = _put_piece(out, _put(out, at, _COMMA) if at > first else at, pieces, _FIRST_NAME + c)
        if multi_label:
            at = _put(out, at, _END_LIST)
        elif at == first:
            at = _put_piece(out, at, pieces, _NULL)

        at = _put_probability(out, _put_piece(out, at, pieces, _CONFIDENCE), confidences[i])
        at = _put_piece(out, at, pieces, _PROBABILITIES)
        for k in range(top):
            if ranked[i, k] != NO_CLASS:
                at = _put_piece(out, _put(out, at, _COMMA) if k else at, pieces, _FIRST_NAME + ranked[i, k])
                at = _put_probability(out, _put(out, at, _COLON), ranked_probabilities[i, k])
        at = _put_integer(out, _put_piece(out, at, pieces, _VERSION), versions[i])
        if rules[i] >= 0:
            at = _put_piece(out, _put_piece(out, at, pieces, _RULE), pieces, rule + 1)
        if flags[i] & ASKED:
            at = _put_piece(out, at, pieces, _ASKED)
        if kept.ends[line] > kept.starts[line]:
            at = _put(out, at, _COMMA)
            for byte in kept.data[kept.starts[line] : kept.ends[line]]:
                at = _put(out, at, int(byte))
        lines.ends[line] = at = _put(out, at, _END_OBJECT)
        at = _put(out, at, _NEWLINE)
    return at
