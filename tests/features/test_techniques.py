import pytest
import Stemmer

from stream_cls.batch import Documents
from stream_cls.errors import SettingsError
from stream_cls.features import word_cache
from tests.features.helpers import EVERY_TECHNIQUE, counts, featuriser, one, row, rows, words

# Stored models depend on these.
PINNED = {
    "not": 0xC4831DAE4013E51D,
    "NOT_good": 0x69F3B5C2099757A9,
    "<start> not": 0xE0BD44445B532545,
    "<start> not NOT_good": 0x4E21BE9D600D4627,
    "r": 0x8D80006CB5AD03DF,
    "sender = é": 0x14CBC806830504FA,
    "4 to 7 tokens": 0x2C6552382C7C47BF,
    "Good": 0xADB0460200DF2349,
    "<n": 0x032E25F58A0CC012,
    "N300": 0x12FA9D4CC4967BF7,
}


@pytest.mark.parametrize(
    ("features", "text", "expected"),
    [
        ({"punctuation": False}, "a, $5 😀", "a 5 😀"),
        ({"emoji": False}, "a, 😀 b", "a , b"),
        ({"join_apostrophes": True}, "Don’t rock'n'roll 'a' b-c", "dont rocknroll ' a ' b - c"),
        ({"join_hyphens": True}, "e-mail a - b c- d'e f--g", "email a - b c - d ' e f - - g"),
        ({"join_acronyms": True}, "U.S.A. e.g, a. 3.5 ab.c С.Ш.А", "usa eg , a . 3 . 5 ab . c сша"),
        ({"emoticons": True}, "ok:-) :))) :( ;) <3", "ok <smile> <smile> <frown> <wink> <heart>"),
        ({"emoticons": True}, "http://a a:Do <30 fixD", "http : / / a a : do < 30 fixd"),
        ({"shapes": ["number"]}, "7 1,234.50. 4x4 é5", "<number> <number> . 4x4 e5"),
        ({"shapes": ["date", "time"]}, "2024-01-31 1/2/24 9:30 5", "<date> <date> <time> 5"),
        ({"shapes": ["url"]}, "(HTTPS://a.b/c?d=1). www.x.org, y", "( <url> ) . <url> , y"),
        ({"shapes": ["email", "ip"]}, "a.b+c@d-e.co.uk. @f 10.0.0.1", "<email> . @ f <ip>"),
        ({"shapes": ["number", "date"]}, "31.01.2024 31.01", "<date> <number>"),
        ({"stop_language": "english"}, "The zebra isn't AT the zoo", "zebra zoo"),
        ({"stop_language": "french"}, "ÉTÉ ete zèbre", "zebre"),
        ({"stop_language": "english", "shapes": ["number"]}, "zebra 77", "zebra <number>"),
        ({"stemmer": "english"}, "Running runs, ponies", "run run , poni"),
        ({"stemmer": "russian"}, "красивый красивая", "красив красив"),
        ({"negation": True}, "I didn't like it, but", "i didn ' t NOT_like NOT_it , but"),
        ({"negation": True}, "not well-made 😀 at all. ok", "not NOT_well - NOT_made 😀 NOT_at NOT_all . ok"),
        ({"negation": True, "negators": ["nicht"]}, "not nicht gut", "not nicht NOT_gut"),
        ({"negation": True, "join_apostrophes": True}, "don’t go", "dont NOT_go"),
        ({"negation": True, "punctuation": False}, "no go, ok", "no NOT_go ok"),
        ({"negation": True, "stop_language": "english", "stemmer": "english"}, "not the zebras", "NOT_zebra"),
    ],
)
def test_tokens_are_rewritten(features, text, expected):
    assert words(text, **features) == expected.split()


@pytest.mark.parametrize(
    ("features", "first", "second"),
    [
        ({"join_hyphens": True}, "e-mails", "emails"),
        ({"join_acronyms": True}, "U.S.A.", "usa"),
        ({"shapes": ["number"]}, "pay 123456", "pay 3.5"),
        ({"stemmer": "english", "prefix_letters": 0}, "running", "run"),
        ({"punctuation": False}, "a, b", "a b"),
    ],
)
def test_rewritten_texts_have_the_same_keys(features, first, second):
    assert row(first, **features) == row(second, **features)
    assert row(first) != row(second)


def test_a_negated_word_shares_no_feature_with_the_plain_word():
    plain = {key for key, _, _ in row("wonderful", negation=True)}
    assert plain.isdisjoint(key for key, _, _ in row("not wonderful", negation=True))


@pytest.mark.parametrize("setting", ["stemmer", "stop_language"])
def test_an_unknown_language_is_named_with_the_choices(setting):
    with pytest.raises(SettingsError, match=rf"features\.{setting}: 'klingon'; choose from .*english"):
        featuriser(**{setting: "klingon"})


def test_each_word_is_stemmed_once_until_the_cache_fills(monkeypatch):
    asked, real = [], Stemmer.Stemmer("english")

    class Watched:
        def stemWord(self, word):
            asked.append(word)
            return real.stemWord(word)

    monkeypatch.setattr(Stemmer, "Stemmer", lambda *_: Watched())
    monkeypatch.setattr(word_cache, "CACHED_WORDS", 4)
    subject = featuriser(stemmer="english")
    first = rows(subject.transform(one("cats Cats dogs")))
    assert rows(subject.transform(one("cats Cats dogs"))) == first
    assert sorted(asked) == ["cats", "dogs"]
    subject.transform(one("ants bees owls"))
    assert rows(subject.transform(one("cats Cats dogs"))) == first
    assert asked.count("cats") == 2


def test_character_ngrams_lie_within_words():
    assert counts("characters", "Banana, a", character_ngrams=[3]) == {
        "<ba": 1,
        "ban": 1,
        "ana": 2,
        "nan": 1,
        "na>": 1,
        "<a>": 1,
    }
    assert counts("characters", "кот a", character_ngrams=[4, 5]) == {"<кот": 1, "кот>": 1, "<кот>": 1}


def test_a_misspelled_word_shares_character_ngrams():
    right, wrong = ({key for key, _, _ in row(w, character_ngrams=[3])} for w in ("receive", "recieve"))
    assert len(right & wrong) == 3  # <re, rec, ve>


def test_soundex_codes():
    text = "Robert Rupert Ashcraft Tymczak Pfister Honeyman Lee 4x4 a_b кот"
    assert counts("soundex", text, soundex=True) == {
        "R163": 2,
        "A261": 1,
        "T522": 1,
        "P236": 1,
        "H555": 1,
        "L000": 1,
    }


def test_capitals_count_only_in_mid_sentence():
    text = 'Then Apple fell. "Pear," said Émile to apple! Plum\n\nFig at example.Com'
    assert counts("capital", text, capitals=True) == {"Apple": 1, "Emile": 1, "Com": 1}


@pytest.mark.parametrize(
    ("size", "form"), [(1, "1 token"), (4, "4 to 7 tokens"), (7, "4 to 7 tokens"), (8, "8 to 15 tokens")]
)
def test_length_is_one_feature_for_each_power_of_two(size, form):
    assert counts("length", "a " * (size - 1), "title", length=True) == {form: 1}


def test_the_title_is_upweighted():
    assert counts("word", "a b", "a c", title_weight=3) == {"a": 4, "b": 1, "c": 3}
    assert counts("bigram", "", "a c", title_weight=3)["a c"] == 3


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\r"])
def test_the_first_sentence_of_each_paragraph_is_upweighted(line_break):
    text = 'a 3.5 "b!" c.\nd\n \ne\nf? g\n\n甲。乙'.replace("\n", line_break)
    found = counts("word", text, "t", first_sentence_weight=2, punctuation=False)
    assert {word for word, count in found.items() if count == 2} == set("a35bef甲")
    assert {word for word, count in found.items() if count == 1} == set("tcdg乙")


def test_sentences_with_a_title_word_are_upweighted():
    found = counts("word", "big cats purr. dogs bark!", "Cat!", title_sentence_weight=4, stemmer="english")
    assert found == {"cat": 5, "big": 4, "purr": 4, ".": 4, "dog": 1, "bark": 1, "!": 2}


def test_a_field_value_is_one_feature_apart_from_words_and_other_fields():
    subject = featuriser(fields=["to", "user.from"], field_scale=2)
    documents = Documents.of(
        [""] * 4, ["", "", "", "ann lee"], ["Ann Lee", " ann lee ", "", " "], ["", "", "ann lee", ""]
    )
    to, again, sender, text = rows(subject.transform(documents))
    assert to == again
    assert [(count, scale) for _, count, scale in to + sender] == [(1, 2), (1, 2)]
    assert len({key for key, _, _ in to + sender + text}) == 2 + len(row("ann lee"))


def test_the_keys_of_techniques_never_change():
    rules = [{"name": "r", "when": '"good"'}]
    described = featuriser(rules, **EVERY_TECHNIQUE).describe(one("not Good 5 :)", "", "é"), 0)
    keys = {each.form: each.key for each in described}
    assert {form: keys[form] for form in PINNED} == PINNED
