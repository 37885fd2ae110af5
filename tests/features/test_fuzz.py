"""Random input for the tokeniser, the steps and the rule parser. Best run with NUMBA_BOUNDSCHECK=1."""

import os
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cls.batch import Documents
from stream_cls.errors import SettingsError
from tests.features.helpers import EVERY_TECHNIQUE, featuriser, one, rows

fuzz = settings(deadline=None, derandomize=True, max_examples=int(os.environ.get("FUZZ_EXAMPLES", "150")))

AWKWARD = [*"a1#.-'@:) \n\0\u0301\u0345\u200d\ufe0f\u20e3😀🏽🇫\U000e0067字한ﷺẞǅ。ｶﾞ\U0010ffff"]
AWKWARD += [
    "not ",
    "der ",
    "www.",
    "A.B",
    "x" * 17,
    "ß" * 70,
    "한" * 50,
    "plain words, and many of them " * 3,
]
TEXTS = st.lists(st.sampled_from(AWKWARD) | st.characters(codec="utf-8"), max_size=30).map("".join)
RULES = [{"name": "r", "when": '"a 1" or sender = "a"'}]


@pytest.fixture(scope="module", params=["default", "short", "everything"])
def subject(request, tmp_path_factory):
    if request.param != "everything":
        return featuriser(fields=["sender"], max_tokens=3 if request.param == "short" else 3000)
    (path := tmp_path_factory.mktemp("lists") / "list.txt").write_text("a, a 1\n字\n", encoding="utf-8")
    return featuriser(RULES, **EVERY_TECHNIQUE, synonyms_file=str(path), word_lists=[str(path)])


@fuzz
@given(parts=st.tuples(TEXTS, TEXTS, TEXTS), neighbour=TEXTS)
def test_any_text_is_described_as_it_is_transformed(subject, parts, neighbour):
    documents = Documents.of(*([neighbour, part, neighbour] for part in parts))
    entries = rows(subject.transform(documents))[1]
    described = subject.describe(documents, 1)
    assert [(each.key, np.float32(each.count), np.float32(each.scale)) for each in described] == entries
    lengths = dict(zip(("title", "text", "sender"), map(len, parts), strict=True))
    assert all(0 <= p.start < p.end <= lengths[p.part] for each in described for p in each.places)
    assert all(each.form and each.count >= 1 for each in described)


@fuzz
@given(raw=st.binary(max_size=200), cut=st.integers(0, 200))
def test_broken_utf8_is_read_within_its_bounds(subject, raw, cut):
    cut = min(cut, len(raw))
    spans = np.array([[0, cut, cut]]), np.array([[cut, len(raw), len(raw)]])
    alone, followed = (
        rows(subject.transform(Documents(np.frombuffer(bytearray(data), np.uint8), *spans)))
        for data in (raw, raw + b"\x80a" * 50)
    )
    assert alone == followed


@fuzz
@given(
    text=st.text(st.sampled_from("aE.< \u0301\u0316\u0327\u0338иأَか\u3099\u1100\u1161\u11a8क़ো↔"), max_size=12)
)
def test_unicode_forms_agree(subject, text):
    forms = [unicodedata.normalize(form, text) for form in ("NFC", "NFD")]
    composed, decomposed, as_typed = rows(subject.transform(Documents.of(*[[*forms, text]] * 3)))
    assert composed == decomposed == as_typed


LEXEMES = [
    "and",
    "or",
    "not",
    "(",
    ")",
    '"a"',
    "'b c'",
    '""',
    '"',
    "=",
    "in file",
    "has",
    "text",
    "x.y",
    " ",
    " ",
]


@fuzz
@given(st.lists(st.sampled_from(LEXEMES) | st.text(st.characters(), max_size=2), max_size=8).map(" ".join))
def test_any_condition_runs_or_is_refused_by_name(when):
    rules = [{"name": "r", "when": when, "label": "x"}]
    try:
        forced = featuriser(rules).transform(one("a", "", *[""] * 4)).forced
    except SettingsError as error:
        assert "rule 'r'" in str(error)
    else:
        assert forced.item() in (0, -1)
