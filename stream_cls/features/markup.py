"""Tells HTML from ordinary text that has angle brackets, and decodes entities."""

import html
import re
from collections.abc import Iterator
from html.entities import html5

from stream_cls.features.pieces import Piece


def _names(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


PARAGRAPHS = _names("blockquote dl figure h1 h2 h3 h4 h5 h6 hr ol p pre table ul")
LINES = _names(
    "address article aside body br caption center dd details dialog div dt fieldset figcaption footer form "
    "header hgroup html legend li main menu nav option section summary tr"
)
BOXES = _names("area button img input select td textarea th")  # They end a word, but no line.
UNSEEN = _names("datalist iframe noembed noframes script style template title xml")
VOID = _names(
    "area base basefont bgsound br col embed frame hr image img input keygen link meta param source track wbr"
)
_INLINE = _names(
    "a abbr acronym audio b base bdi bdo big canvas cite code col colgroup del dfn em embed font head i ins "
    "kbd label link map mark marquee meta nobr noscript object optgroup picture q rp rt ruby s samp small "
    "source span strike strong sub sup svg tbody tfoot thead time track tt u var video wbr"
)
ELEMENTS = PARAGRAPHS | LINES | BOXES | UNSEEN | VOID | _INLINE
_PAIRED = ELEMENTS - VOID  # `</link>` or `</param>` is a sign of XML.
_SWALLOWING = UNSEEN | {"textarea"}  # Left open, these would take all that follows.

# Noncharacters, which stand in for an `&` and a `<` that the parser must pass on as they are.
AMPERSAND, BRACKET = "\ufdd0", "\ufdd1"

# No pattern may search far from each of many places: text can be hostile.
_DOCUMENT = re.compile(
    r"[\s\ufeff]*+(?:<(?:\?xml|!--)[^>]*+>\s*+)*+<(?:!doctype\s+html|html[\s>])", re.I | re.A
)
# Each choice starts with a fixed character, which lets the search skip to it.
_CODE = r"```(?s:.*?)(?:```|\Z)|`(?<![\w`]`)`?+[^`\n]++`++(?!\w)"
_TAG = (
    r"(?P<closes>/)?(?P<name>[a-z][a-z0-9]*+(?::[a-z]++)?)"
    r"""(?P<attributes>(?:[ \t\r\n](?:="[^"]*+"|='[^']*+'|=|[^<>=]++){0,100}+)?)/?>"""
)
_BRACKETS = re.compile(rf"{_CODE}|<(?:{_TAG}|(?P<declaration>!--|!\[|!doctype|\?xml))?", re.I | re.A)
_BRACKET = re.compile("<")
_MAY_BE_FRAGMENT = re.compile(r"<(?:/[a-z][a-z0-9]*+|br|a|img)[\s/>]", re.I | re.A)
_LEADING_TAG = re.compile(r"[ \t\r\n]*+<(?:p[\s/>]|(?P<name>[a-z][a-z0-9]*+)\s++[a-z-]++=)", re.I | re.A)
_ATTRIBUTES = re.compile(r"""(?:\s*+[\w:@.-]++(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\s"']++))?;?)*+[\s/]*+""")
_ASSIGNMENT = re.compile(r"""\s[a-z-]{2,20}+=["']|\s(?:href|src)=""", re.I)
_ENTITY = r"&(?P<entity>#[0-9]{1,7}+|#[xX][0-9a-fA-F]{1,6}+|[a-zA-Z][a-zA-Z0-9]{1,31}+)"
_ENTITIES_IN_TEXT = re.compile(rf"{_CODE}|{_ENTITY};")
_ENTITIES_IN_HTML = re.compile(rf"{_ENTITY}(?:;|(?!=))")


def as_html(text: str) -> str | None:
    """Return the text for a parser, at the same length, or None if it is no HTML.

    A document declares itself. Other text is a fragment if it has, outside Markdown's code marks, an element
    that is opened and closed, a line break, a link or image with an attribute, or if it starts with `<p>` or
    a tag with an attribute. Its other angle brackets stay text.
    """
    if not _DOCUMENT.match(text):
        literal = _literal_brackets(text)
        if literal is None:
            return None
        ends = [*literal, len(text)]
        text = BRACKET.join(text[start + 1 : end] for start, end in zip([-1, *literal], ends, strict=True))
    return text.replace("&", AMPERSAND).replace("\r\n", " \n").replace("\r", "\n").replace("\0", "\x01")


def _literal_brackets(text: str) -> list[int] | None:
    """Return the place of each `<` that starts no markup, or None if the text is no fragment."""
    leading = _LEADING_TAG.match(text)
    is_fragment = bool(leading and (leading["name"] or "p").lower() in ELEMENTS)
    if not (is_fragment or _MAY_BE_FRAGMENT.search(text)):
        return None
    literal: list[int] = []
    opened: dict[str, list[int]] = {}  # The places of each element's start tags since its last end tag.
    first, last_comment_end = len(text) - len(text.lstrip()), text.rfind("-->")
    for found in _BRACKETS.finditer(text):
        at, name = found.start(), (found["name"] or "").lower()
        if (name in ELEMENTS or ":" in name) and _are_attributes(found["attributes"]):
            if found["closes"]:
                # A script in the middle of prose is one that somebody writes about.
                starts = opened.pop(name, None)
                is_fragment |= bool(starts and name in _PAIRED and (name != "script" or starts[0] == first))
            else:
                opened.setdefault(name, []).append(at)
                is_fragment |= name == "br"
                is_fragment |= name in ("a", "img") and bool(_ASSIGNMENT.search(found["attributes"]))
        elif not found["declaration"] or (found[0] == "<!--" and at > last_comment_end):
            literal += (at + each.start() for each in _BRACKET.finditer(found[0]))
    if not is_fragment:
        return None
    return sorted([*literal, *(at for name in _SWALLOWING for at in opened.get(name, ()))])


def _are_attributes(text: str) -> bool:
    """Real HTML has broken quotes, so one proper assignment is enough."""
    return bool(_ATTRIBUTES.fullmatch(text) or _ASSIGNMENT.match(text))


def decoded(text: str, *, in_html: bool) -> Iterator[Piece]:
    """Decode each entity, once. In ordinary text it needs its semicolon, and code is left as it is."""
    done = 0
    for found in (_ENTITIES_IN_HTML if in_html else _ENTITIES_IN_TEXT).finditer(text):
        if name := found["entity"]:
            start, end = found.span()
            meant = html.unescape(found[0]) if name[0] == "#" else html5.get(found[0][1:])
            if meant is not None:
                yield text[done:start], done, start
                yield meant, start, end
                done = end
    yield text[done:], done, len(text)
