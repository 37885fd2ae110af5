"""The part of a mail that its sender wrote this time: all but the quoted thread and the signature."""

import itertools
import re

import quotequail
from mailparser_reply.constants import MAIL_LANGUAGES

from stream_cls.features.pieces import Piece

# The libraries' patterns take more than linear time, so they see only this much.
MOST_LINES, _LONGEST_LINE = 300, 200
_LINES_READ = 100_000
LONGEST_SIGNATURE = 12  # Lines that are not blank.

_LINE = re.compile(r"[^\r\n]*+(?:\r\n|\r|\n)|[^\r\n]++")
_CLOSINGS = "|".join(each for words in MAIL_LANGUAGES.values() for each in words.get("signatures", ()))
_DEVICES = "|".join(filter(None, (words.get("sent_from") for words in MAIL_LANGUAGES.values())))
# A closing must fill its line, or "Thanks, but it is still broken" would be one.
_SIGNATURE = re.compile(rf"--,|(?:{_CLOSINGS}),?|(?:{_DEVICES})(?: \S+){{0,4}},?", re.I)


def own_words(text: str) -> list[Piece]:
    """A mail that has no words of its own, such as a bare forward, is kept whole."""
    lines = [(found[0], *found.span()) for found in itertools.islice(_LINE.finditer(text), _LINES_READ)]
    filled = [k for k, line in enumerate(lines) if line[0].strip()]
    if not filled:
        return lines
    lines = lines[filled[0] : filled[-1] + 1]
    own = [line for line in _outside_thread(lines) if not line[0].startswith(">")]
    filled = [k for k, line in enumerate(own) if line[0].strip()]
    for k in filled[1:][-LONGEST_SIGNATURE:]:
        if _SIGNATURE.fullmatch(_shortened(own[k][0]).strip(" \t,.!") + ","):
            return own[:k]
    return own if filled else lines


def _outside_thread(lines: list[Piece], *, may_have_headers: bool = True) -> list[Piece]:
    seen = [_shortened(line[0]) for line in itertools.islice(lines, MOST_LINES)]
    parts = quotequail.unwrap("\n".join(seen))
    if not parts:
        return lines
    end = max(k for k, line in enumerate(seen) if line) + 1
    above, inside, below = (
        parts[name].count("\n") + 1 if name in parts else 0 for name in ("text_top", "text", "text_bottom")
    )
    if parts["type"] == "forward" and not above and not below:  # Its own headers, or a bare forward's.
        if not (inside and may_have_headers):
            return lines
        return lines[: end - inside] + _outside_thread(lines[end - inside :], may_have_headers=False)
    # Where the quotation is marked line by line, the sender may have answered within it or below.
    is_marked = below or seen[end - 1].startswith(">")
    return lines[:above] + (lines[end - below :] if is_marked else [])


def _shortened(line: str) -> str:
    line = line.rstrip().replace("\xa0", " ")
    return line if len(line) <= _LONGEST_LINE else line[: _LONGEST_LINE // 2] + line[-_LONGEST_LINE // 2 :]
