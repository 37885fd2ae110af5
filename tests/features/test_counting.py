import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cls.batch import Documents
from stream_cls.features import Place
from tests.features import plain
from tests.features.helpers import EVERY_TECHNIQUE, counts, featuriser, one, row, rows

PIECES = [*"abéÉж字.,' \n", " ", " ", "The ", "house", "houses ", "Ёлка", "λόγος", "internationalisation"]
TEXTS = (
    st.lists(st.sampled_from(PIECES), max_size=40)
    .map("".join)
    .filter(lambda t: all(len(w) < 100 for w in t.split()))
)


@settings(deadline=None, derandomize=True)
@given(title=TEXTS, text=TEXTS, longest=st.integers(1, 3), max_tokens=st.sampled_from([1, 7, 3000]))
def test_features_match_the_definition(title, text, longest, max_tokens):
    described = featuriser(word_ngrams=longest, max_tokens=max_tokens).describe(one(text, title), 0)
    expected = plain.features(title, text, longest, max_tokens)
    assert len(described) == len(expected)
    assert {(each.kind, each.form): each.count for each in described} == expected


def test_each_kind_has_its_scale():
    subject = featuriser(word_ngrams=3, bigram_scale=0.25, trigram_scale=0.125, prefix_scale=2)
    scales = {(each.kind, each.scale) for each in subject.describe(one("two houses"), 0)}
    assert scales == {("word", 1), ("bigram", 0.25), ("trigram", 0.125), ("prefix", 2)}


def test_what_is_in_the_title_has_a_larger_scale():
    scales = {each.form: each.scale for each in featuriser().describe(one("b c", "a b"), 0)}
    assert [scales[form] for form in ("a", "b", "c", "a b", "b c")] == [2, 2, 1, 1.4, 0.7]


def test_a_title_alone_stands_in_for_a_text():
    assert rows(featuriser().transform(one("", "two houses"))) == [row("two houses")]


def test_boundary_marks_are_optional_and_no_ngram_joins_title_and_text():
    assert counts("bigram", "c d e", "a b", boundary_marks=False) == {"a b": 1, "c d": 1, "d e": 1}
    assert counts("trigram", "c d e", "a b", boundary_marks=False, word_ngrams=3) == {"c d e": 1}


def test_prefixes_join_the_forms_of_a_word():
    assert counts("prefix", "cat house houses housing") == {"house-": 2, "housi-": 1}
    assert counts("prefix", "cat cats , йод", prefix_letters=1) == {"c-": 2, "й-": 1}
    assert counts("prefix", "houses", prefix_letters=0) == {}


@pytest.mark.parametrize("features", [{}, EVERY_TECHNIQUE])
def test_batch_boundaries_change_nothing(features):
    random = np.random.default_rng(0)
    vocabulary = [*PIECES, "not ", "3.5", ":)", "\n\n", *(f"w{n}ing " for n in range(500))]
    sizes = [*random.integers(0, 12, 1200), 5000, 0, 2500, 2500, 3]
    texts = ["".join(random.choice(vocabulary, size)) for size in random.permutation(sizes)]
    documents = Documents.of([text[:9] for text in texts], texts, [text[-1:] for text in texts])
    whole, subject = rows(featuriser(**features).transform(documents)), featuriser(**features)
    assert [rows(subject.transform(documents.take([i])))[0] for i in range(len(texts))] == whole
    assert all(len({key for key, _, _ in entries}) == len(entries) for entries in whole)


def test_an_empty_batch_has_no_features():
    assert featuriser().transform(Documents.of([], [])).offsets.tolist() == [0]


def test_documents_without_the_fields_are_refused():
    with pytest.raises(ValueError, match="sender"):
        featuriser(fields=["sender"]).transform(one("text"))


def test_every_bit_of_the_keys_is_balanced():
    keys = np.array([key for key, _, _ in row(" ".join(f"{n:05}" for n in range(3000)))], np.uint64)
    shares = np.unpackbits(keys.view(np.uint8)).reshape(-1, 64).mean(axis=0)
    assert np.abs(shares - 0.5).max() < 0.03


def test_places_are_counted_in_characters_of_each_part():
    described = featuriser(fields=["to"]).describe(one("😀 Cafe\u0301 x café", "Née café", "é"), 0)
    places = {each.form: each.places for each in described}
    assert places["cafe"] == [Place("title", 4, 8), Place("text", 2, 7), Place("text", 10, 14)]
    assert places["<start> 😀"] == [Place("text", 0, 1)]
    assert places["x cafe"] == [Place("text", 8, 14)]
    assert places["to = é"] == [Place("to", 0, 1)]


def test_describing_leaves_a_transformed_batch_alone():
    subject, documents = featuriser(), Documents.of(["", ""], ["one two", "three four five"])
    features = subject.transform(documents)
    before = rows(features)
    assert [each.key for each in subject.describe(documents, 1)] == [key for key, _, _ in before[1]]
    assert rows(features) == before


@pytest.mark.parametrize(
    "unit", ["a", "a ", ".", "\u0301", "\u0316\u0301", "\u200d", "😀\u200d", "a-", "1.", "a@", "www."]
)
def test_a_huge_text_takes_bounded_memory(unit):
    document = one(unit * (2**20 // len(unit.encode())), "", "")
    featuriser(**EVERY_TECHNIQUE).transform(document)  # Compiles.
    subject = featuriser(**EVERY_TECHNIQUE)
    tracemalloc.start()
    try:
        subject.transform(document)
        assert tracemalloc.get_traced_memory()[1] < 16 * 2**20
    finally:
        tracemalloc.stop()
