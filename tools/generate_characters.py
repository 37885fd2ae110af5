"""Writes stream_cls/features/characters.npz from the Unicode Character Database.

Feature keys depend on these tables, so stored models do too. That is why they are shipped, and not
read from the running Python. Generating them from a newer Unicode changes the keys of new characters.

    pip install confusable-homoglyphs==3.3.1
    python tools/generate_characters.py
"""

import functools
import string
import unicodedata

import numpy as np
import regex
from confusable_homoglyphs.confusables import confusables_data

from stream_cls.features import characters as ch

EVERYTHING = "".join(map(chr, range(ch.CODE_POINTS)))
HANGUL = range(ch.FIRST_HANGUL, ch.LAST_HANGUL + 1)  # Decomposed by arithmetic, not by table.

# A later line overrides an earlier one. What none names is a symbol.
CLASSES = (
    (ch.LETTER, r"[\p{L}\p{N}\p{Cn}_]"),
    (ch.LATIN, r"[[\p{Latin}&&\p{L}]0-9]"),
    (
        ch.UNSPACED,
        r"[[\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Yi}\p{lb=SA}\p{Ideo}ー〆]&&[\p{L}\p{Nl}]]",
    ),
    (ch.UNSPACED, r"[[\p{Tibetan}\p{Javanese}\p{Balinese}]&&\p{L}]|[\U00020000-\U0003FFFD]"),
    (ch.MARK, r"\p{M}"),
    (ch.ACCENT, r"[\u0300-\u036F\u1AB0-\u1AFF\u1DC0-\u1DFF\uFE20-\uFE2F]"),
    (ch.PICTURE, r"\p{Extended_Pictographic}"),
    (ch.SKIN_TONE, r"\p{Emoji_Modifier}"),
    (ch.FLAG_HALF, r"\p{Regional_Indicator}"),
    (ch.INVISIBLE, r"[\p{Default_Ignorable_Code_Point}\p{Cc}\p{Cf}\u0640]"),
    (ch.FLAG_TAG, r"[\U000E0020-\U000E007F]"),
    (ch.SPACE, r"\p{White_Space}"),
)
TYPOGRAPHY = dict(zip("‘’ʼ“”„‐‑", "'''\"\"\"--", strict=True))
# Latin letters whose stroke or ligature Unicode does not decompose.
PLAIN_LETTERS = {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "ŧ": "t", "ı": "i", "æ": "ae", "œ": "oe"}
PLAIN_LETTERS |= {old.upper(): new.upper() for old, new in PLAIN_LETTERS.items() if old != "ı"}

# Look-alikes come from the confusables of Unicode's UTS #39. It lacks these, which are in use too.
DISGUISING_SCRIPTS = r"[[\p{Cyrillic}\p{Greek}\p{Armenian}\p{Cherokee}\p{Lisu}]&&\p{L}]"
MORE_LOOK_ALIKES = dict(zip("вкмнтғεηκτχωɑɡ", "bkmhtfenktxwag", strict=True))


def matching(pattern: str) -> list[int]:
    return [found.start() for found in regex.finditer(pattern, EVERYTHING, flags=regex.V1)]


@functools.cache
def own_classes() -> list[int]:
    classes = np.full(ch.CODE_POINTS, ch.SYMBOL)
    for value, pattern in CLASSES:
        classes[matching(pattern)] = value
    return classes.tolist()


def plain_form(character: str) -> str:
    """Return the compatibility form (full-width, ligature, bold) where that is still one token."""
    classes = own_classes()
    if classes[ord(character)] in (ch.SPACE, ch.INVISIBLE, ch.PICTURE):
        return character
    if (digit := unicodedata.decimal(character, None)) is not None:
        return str(digit)
    form = "".join(TYPOGRAPHY.get(each, each) for each in unicodedata.normalize("NFKD", character))
    first, *rest = (classes[ord(each)] for each in form)
    allowed = {ch.MARK, ch.ACCENT}
    if first in (ch.LETTER, ch.LATIN):
        allowed |= {ch.LETTER, ch.LATIN}
    return form if first != ch.SPACE and allowed.issuperset(rest) else character


def fold(character: str, *, case: bool, accents: bool) -> str:
    form = "".join(map(plain_form, unicodedata.normalize("NFD", character)))
    if case:
        form = unicodedata.normalize("NFD", form.casefold())
    return "".join(PLAIN_LETTERS.get(each, each) for each in form) if accents else form


def look_alikes() -> dict[str, str]:
    """Return the Latin letter that each look-alike passes for. One with accents follows its base letter."""
    foreign = {chr(code) for code in matching(DISGUISING_SCRIPTS) if code < 0x10000}
    foreign = {each for each in foreign if unicodedata.is_normalized("NFKD", each)}
    found = {
        each["c"]: "I"
        if letter == "l" and each["c"].isupper()
        else letter  # The data has one class for both.
        for letter in string.ascii_letters
        for each in confusables_data.get(letter, ())
        if each["c"] in foreign
    }
    for letter in string.ascii_uppercase.replace("X", ""):
        found[unicodedata.lookup(f"LATIN LETTER SMALL CAPITAL {letter}")] = letter.lower()
    found |= MORE_LOOK_ALIKES
    for character in EVERYTHING[:0x10000]:
        if (base := unicodedata.normalize("NFD", character)[0]) in found:
            found[character] = found[base]
    return dict(sorted(found.items()))


def main() -> None:
    mapped = [code for code in matching(r"[^\p{Cn}\p{Co}\p{Cs}]") if code not in HANGUL]
    properties = np.array(own_classes(), np.uint32)
    for code in mapped:
        first = fold(chr(code), case=False, accents=False)[0]
        properties[code] = (
            own_classes()[ord(first)]
            | ch.CAPITAL * (unicodedata.category(first) in ("Lu", "Lt"))
            | unicodedata.combining(chr(code)) << ch.ORDER_SHIFT
        )
    run_starts = np.flatnonzero(np.diff(properties, prepend=-1))
    tables = {
        "unicode": np.array(f"forms {unicodedata.unidata_version}, classes regex {regex.__version__}"),
        "run_values": properties[run_starts],
        "run_lengths": np.diff(run_starts, append=ch.CODE_POINTS).astype(np.int32),
    }
    for case in (False, True):
        for accents in (False, True):
            forms = {code: fold(chr(code), case=case, accents=accents) for code in mapped}
            forms = {code: form for code, form in forms.items() if form != chr(code)}
            name = ch.folding_name(case=case, accents=accents)
            tables[f"{name}_steps"] = np.diff(list(forms), prepend=0).astype(np.int32)
            tables[f"{name}_forms"] = np.array([ord(c) for f in forms.values() for c in f"\0{f}"], np.int32)
    tables["look_alikes"] = np.array([list(map(ord, pair)) for pair in look_alikes().items()], np.uint16).T
    np.savez_compressed(ch.TABLES, **tables)


if __name__ == "__main__":
    main()
