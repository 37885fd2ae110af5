"""What a reader sees of HTML, with the targets of its links. libxml2 parses, and builds no tree."""

import re
from collections.abc import Mapping

from lxml import etree

from stream_cls.features.markup import AMPERSAND, BOXES, BRACKET, LINES, PARAGRAPHS, UNSEEN, VOID
from stream_cls.features.pieces import Piece

MOST_LINKS, LONGEST_LINK = 100, 200
MOST_PIECES = 100_000  # Runs of text and the gaps between them. Parsing stops soon after.
_DEEPEST = 256  # For each stray end tag, the parser searches all the open elements.
_BLOCK = 2048  # Characters between two checks of the depth.
# The parser leaves open some void elements, and some whose end tag is optional. Neither may hide the rest.
_ENDED_BY = {
    "p": (PARAGRAPHS | LINES) - {"br"},
    **dict.fromkeys(("dd", "dt"), frozenset(("dd", "dt"))),
    **dict.fromkeys(("rp", "rt"), frozenset(("rp", "rt"))),
    **{name: frozenset((name,)) for name in ("li", "optgroup", "option", "tr")},
    **dict.fromkeys(("td", "th"), frozenset(("td", "th", "tr"))),
}
_HIDING = re.compile(r"(?<![\w-])(?:display\s*+:\s*+none|visibility\s*+:\s*+hidden)", re.I)
_TARGET = re.compile(rf"\s*+(?!data:|javascript:)(?:mailto:|tel:)?+([^?#\s]{{1,{LONGEST_LINK}}})", re.I)
_SPACES = re.compile(r"\s*+")
# The parser would stop at these, though a browser shows what follows.
_LAST_TAGS = re.compile(r"</(?:body|html)\s*+>", re.I)


def visible_pieces(source: str) -> list[Piece]:
    """Read what `markup.as_html` returned. Entities are left for later."""
    source = _LAST_TAGS.sub(lambda found: "<p>".rjust(len(found[0])), source)
    reader, at = _Reader(source), 0
    # Past the greatest depth, a new parser carries on as if all elements had been closed.
    while at < len(source) and len(reader.pieces) < MOST_PIECES:
        parser = etree.HTMLParser(target=reader, encoding="utf-8", huge_tree=True)
        parser.feed(b"<body>")  # Text before the first tag is then passed on whole.
        while at < len(source) and len(reader.pieces) < MOST_PIECES and reader.depth <= _DEEPEST:
            end = source.find(">", at + _BLOCK) + 1 or len(source)
            parser.feed(source[at:end].encode())
            at = end
        parser.close()
    reader.write_links()
    return reader.pieces


class _Reader:
    """Takes the parser's events. These have no places, but each run of text is a copy of the source."""

    def __init__(self, source: str) -> None:
        self.pieces: list[Piece] = []
        self._open: list[str] = []
        self._source, self._at = source, 0
        # Where words come before the first tag, line breaks are the writer's own, as in Markdown.
        self._keeps_lines = not source.lstrip().startswith("<")
        self._hidden_from = self._preformatted_from = 0  # The depth of such an element, or 0 outside one.
        self._hidden_name = ""
        self._gap = ""  # The white space that is due before more text.
        self._links: list[Piece] = []
        self._line: list[str] = []
        self._targets: set[str] = set()

    @property
    def depth(self) -> int:
        return len(self._open)

    def start(self, name: str, attributes: Mapping[str, str]) -> None:
        self._open.append(name)
        if self._hidden_from and name not in _ENDED_BY.get(self._hidden_name, ()):
            return
        if self._hidden_from and not VOID.issuperset(self._open[self._hidden_from : -1]):
            return
        self._hidden_from = 0
        if name in UNSEEN or (attributes and _is_hidden(attributes)):
            if name not in VOID:
                self._hidden_from, self._hidden_name = self.depth, name
            return
        if name == "br":
            self._gap = "\n\n" if "\n" in self._gap else "\n"
        self._separate(name)
        if name == "pre":
            self._preformatted_from = self._preformatted_from or self.depth
        elif name == "img" and (alternative := attributes.get("alt", "").strip()):
            self._write(self._from_attribute(alternative))
            self._gap = " "
        elif name in ("a", "area") and len(self._targets) < MOST_LINKS:
            found = _TARGET.match(attributes.get("href", ""))
            if found and found[1] not in self._targets:
                self._targets.add(found[1])
                self._links.append(self._from_attribute(found[1]))

    def end(self, name: str) -> None:
        if not self._hidden_from:
            self._separate(name)
        if self._hidden_from == self.depth:
            self._hidden_from = 0
        if self._preformatted_from == self.depth:
            self._preformatted_from = 0
        del self._open[-1:]

    def data(self, run: str) -> None:
        words = run.strip()
        start = self._find(words) if words else 0
        if self._hidden_from or len(self.pieces) >= MOST_PIECES:
            return
        keeps_lines = self._keeps_lines or self._preformatted_from
        if not words:
            self._space(run if keeps_lines else " ")
            return
        if run[0] != words[0]:
            self._space(run[: run.index(words[0])] if keeps_lines else " ")
        self._write((words if keeps_lines else words.replace("\n", " "), start, self._at))
        if run[-1] != words[-1]:
            self._space(run[len(run.rstrip()) :] if keeps_lines else " ")

    def close(self) -> None:
        self._open, self._hidden_from, self._preformatted_from = [], 0, 0

    def write_links(self) -> None:
        """Targets follow their line, so as to split no phrase. One that the line spells out is read once."""
        line = "".join(self._line) if self._links else ""
        for target, start, end in self._links:
            if _restored(target).rstrip("/").rpartition("//")[2] not in line:
                self.pieces += ("\n", start, start + 1), (_restored(target), start, end)
        self._links, self._line = [], []

    def _separate(self, name: str) -> None:
        if name in PARAGRAPHS:
            self._gap = "\n\n"
        elif name in LINES:
            self._gap = "\n\n" if self._gap == "\n\n" else "\n"
        elif name in BOXES:
            self._gap = self._gap or " "
            return
        else:
            return
        self.write_links()

    def _space(self, spaces: str) -> None:
        self._gap = "\n" * min(max(spaces.count("\n"), self._gap.count("\n")), 2) or " "

    def _write(self, piece: Piece) -> None:
        text, start, end = piece
        if self._gap and self.pieces:
            self.pieces.append((self._gap, start, start + 1))
        self._gap = ""
        self._line.append(text := _restored(text))
        self.pieces.append((text, start, end))

    def _find(self, words: str) -> int:
        """Move past a run of text, which follows the last run or the end of a tag, and return its start."""
        source, at = self._source, self._at
        while at < len(source):
            at = _SPACES.match(source, at).end()  # type: ignore[union-attr]
            if source.startswith(words, at):
                self._at = at + len(words)
                return at
            at = source.find(">", at) + 1 or len(source)
        start, self._at = min(self._at, len(source) - 1), len(source)  # All that is left gets a rough place.
        return start

    def _from_attribute(self, value: str) -> Piece:
        """The search is short, so a value that lies far from all text gets a rough place."""
        start = self._source.find(value, self._at, self._at + len(value) + 4 * _BLOCK)
        if start < 0:
            return value, min(self._at, len(self._source) - 1), min(self._at + 1, len(self._source))
        return value, start, start + len(value)


def _is_hidden(attributes: Mapping[str, str]) -> bool:
    return "hidden" in attributes or bool(_HIDING.search(attributes.get("style", "")))


def _restored(text: str) -> str:
    return text.replace(AMPERSAND, "&").replace(BRACKET, "<")
