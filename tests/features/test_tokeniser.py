import string
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cls.batch import Documents
from tests.features import plain
from tests.features.helpers import featuriser, one, row, rows, words

FAMILY = "👨\u200d👩\u200d👧"
SCOTLAND = "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"
PADDING = " " * 100  # Blocks of ASCII are read only where the buffer goes on past them.

# Stored models depend on these.
PINNED = {
    "wonderful": 0xE49F20828A0AE881,
    "йод": 0x2B5D72998C792A19,
    "字": 0x82D6F867BDBCF70C,
    "한": 0x073B1C53A40928A5,
    "👍🏽": 0xFBD8E0C9C4FBCFA7,
    "wonde-": 0xC1B4D3BDAFA6141A,
    "<start> wonderful": 0xDD0EF6DCD4B0EEE9,
    "wonderful йод": 0x7BC0C33BFC4DAD7D,
    "йод 字": 0x92B39C579F6FAD5A,
    "字 한": 0x77AE13D5065DE6E0,
    "한 👍🏽": 0xCEFE7C1E2054D4EE,
    "👍🏽 <end>": 0x55855A4C6AB27241,
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don’t STOP_me, 4x4!!", "don ' t stop_me , 4x4 ! !"),
        ("Crème brûlée, Łódź", "creme brulee , lodz"),
        ("我爱NLP。", "我 爱 nlp 。"),
        ("がっこうへ ｶﾞｽ", "が っ こ う へ ガ ス"),
        ("ที่นี่", "ที่ นี่"),
        ("ខ្មែរ ລາວ မြန်", "ខ្ មែ រ ລ າ ວ မြ န်"),
        ("हिन्दी भाषा।", "हिन्दी भाषा ।"),
        ("안녕 하세요", "안녕 하세요"),
        ("Мой ёж", "мой ёж"),
        ("مرحبـــا ٤٢", "مرحبا 42"),
        ("ok😀😀no", "ok 😀 😀 no"),
        (f"👍🏽{FAMILY}🇫🇷🇩🇪{SCOTLAND}", f"👍🏽 {FAMILY} 🇫🇷 🇩🇪 {SCOTLAND}"),
        ("a1\ufe0f\u20e32\u20e3#\ufe0f\u20e3", "a 1\u20e3 2\u20e3 #\u20e3"),
        ("\ufeffso\u00adft ze\u200bro n\0ul\u00a0x\u3000y\U000e0041z", "soft zero nul x yz"),
    ],
)
@pytest.mark.parametrize("padding", ["", PADDING])
def test_scripts_are_split(text, expected, padding):
    assert words(text + padding) == expected.split()


@pytest.mark.parametrize(
    "spellings",
    [
        ("Straße", "STRASSE", "STRAẞE"),
        ("ΟΔΟΣ", "οδος", "οδοσ"),
        ("ＦＲＥＥ１", "free1", "𝐅𝐫𝐞𝐞𝟏"),
        ("İstanbul", "ISTANBUL", "ıstanbul"),
        ("Việt", "viet", "Vie\u0323\u0302t"),
        ("ﬁancée", "fiancee"),
        ("❤\ufe0f", "❤"),
    ],
)
def test_spellings_agree(spellings):
    assert len({tuple(row(spelling)) for spelling in spellings}) == 1


@pytest.mark.parametrize("pair", ["мой мои", "か が", "कल काल", "कि की", "가 각", "ที ที่", "👍 👍🏽", "= ≠"])
def test_marks_that_carry_meaning_stay(pair):
    first, second = pair.split()
    assert row(first) != row(second)


def test_each_folding_is_optional():
    text = "Éa Øre US" + PADDING
    assert words(text, fold_case=False) == ["Ea", "Ore", "US"]
    assert words(text, fold_accents=False) == ["éa", "øre", "us"]
    assert words(text, fold_case=False, fold_accents=False) == ["Éa", "Øre", "US"]


@pytest.mark.parametrize("folded", [True, False])
def test_every_composed_character_agrees_with_its_decomposition(folded):
    # Beyond the first plane a newer Python knows more than the tables. A Greek iota subscript folds to a
    # letter, so a mark cannot be sorted past it.
    composed = [c for c in map(chr, range(0x10000)) if not unicodedata.is_normalized("NFD", c)]
    texts = [f"a{c} {c}\u0316b" for c in composed if "\u0345" not in unicodedata.normalize("NFD", c)]
    subject = featuriser(fold_case=folded, fold_accents=folded)

    def features_in(form):
        return rows(
            subject.transform(
                Documents.of([""] * len(texts), [unicodedata.normalize(form, t) for t in texts])
            )
        )

    assert [t for t, a, b in zip(texts, features_in("NFC"), features_in("NFD"), strict=True) if a != b] == []


ASCII = st.lists(
    st.text(string.ascii_letters + "09_", max_size=20)
    | st.text(st.characters(max_codepoint=127), max_size=4)
    | st.sampled_from([" ", " ", "é", "\u0301", "\u20e3", "\u200b", "字"]),
    max_size=30,
).map("".join)


@settings(deadline=None, derandomize=True, max_examples=200)
@given(text=ASCII, fold_case=st.booleans(), prefix_letters=st.integers(0, 8))
def test_blocks_of_ascii_give_what_single_characters_give(text, fold_case, prefix_letters):
    options = {"fold_case": fold_case, "prefix_letters": prefix_letters, "html": False}
    slowed = "\u2060".join(text) if "\u20e3" not in text else text  # A word joiner ends every block.
    followed = featuriser(**options).transform(Documents.of(["", ""], [text, "x" * 100]))
    assert rows(followed)[0] == row(slowed, **options)


@pytest.mark.parametrize("spelling", ["a", "abcdefgh", "abcdefghi", "q" * 16, "q" * 17, "кот", "字", "😀"])
def test_a_key_follows_its_definition(spelling):
    assert row(spelling + PADDING)[0][0] == plain.key(spelling)


def test_keys_never_change():
    text = "Wonderful йод 字 한 👍🏽"
    assert {each.form: each.key for each in featuriser().describe(one(text), 0)} == PINNED


def test_blank_means_no_tokens_at_all():
    documents = Documents.of(["", " \n", "", "x", ""], ["", "\u3000\u200b", ".", "", "der"])
    subject = featuriser(punctuation=False, stop_language="german")
    assert subject.transform(documents).blank.tolist() == [True, True, False, False, False]
