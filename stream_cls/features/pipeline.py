"""Which steps the settings ask for, and in what order."""

from collections.abc import Callable, Iterator
from pathlib import Path

from stream_cls.batch import FIRST_FIELD, TEXT, TITLE
from stream_cls.features import upweighting
from stream_cls.features.fields import FieldValue
from stream_cls.features.joining import APOSTROPHE, DOT, HYPHEN, JoinWords
from stream_cls.features.lists import Lists
from stream_cls.features.negation import FindNegations, MarkNegations
from stream_cls.features.patterns import ReplacePatterns
from stream_cls.features.phrases import PhraseReader
from stream_cls.features.rules import ApplyRules
from stream_cls.features.stemming import Stem
from stream_cls.features.step import Rewrite, Step
from stream_cls.features.style import Capitals, Length
from stream_cls.features.subwords import CharacterNgrams, Soundex
from stream_cls.features.tokeniser import Tokeniser
from stream_cls.features.tokens import EMOJI, PUNCTUATION
from stream_cls.features.word_lists import (
    CountWordList,
    DropKind,
    DropPhrases,
    ReplaceSynonyms,
    stop_list,
    synonym_classes,
)
from stream_cls.settings import Settings
from stream_cls.settings.features import FeatureSettings


def steps_for(settings: Settings, tokeniser: Tokeniser, lists: Lists) -> list[Step]:
    """Return what runs between the tokeniser and the counter. By default that is nothing."""
    features = settings.features
    shapes = [ReplacePatterns.shapes(features.shapes)] if features.shapes else []
    joins = list(_joins(features, tokeniser))
    return [
        *_on_the_whole_document(settings, tokeniser, lists),
        *shapes,
        *joins,
        # The entries of lists get no shapes, or a stop word "10" would drop every number.
        *_on_words(features, tokeniser, PhraseReader(tokeniser, joins), lists),
        *_weights(features),
        *_on_what_is_left(features, tokeniser),
    ]


def _on_the_whole_document(settings: Settings, tokeniser: Tokeniser, lists: Lists) -> Iterator[Step]:
    parts = {name: FIRST_FIELD + i for i, name in enumerate(settings.event_fields)}
    if settings.rules:
        yield ApplyRules(settings.rules, parts | {"title": TITLE, "text": TEXT}, tokeniser, lists)
    for name in dict.fromkeys(settings.features.fields):
        yield FieldValue(tokeniser, name, parts[name])
    if settings.features.length:
        yield Length()


def _joins(features: FeatureSettings, tokeniser: Tokeniser) -> Iterator[Rewrite]:
    if features.emoticons:
        yield ReplacePatterns.emoticons()
    if features.join_acronyms:
        yield JoinWords(tokeniser, DOT)
    if features.join_apostrophes:
        yield JoinWords(tokeniser, APOSTROPHE)
    if features.join_hyphens:
        yield JoinWords(tokeniser, HYPHEN)


def _on_words(
    features: FeatureSettings, tokeniser: Tokeniser, reader: PhraseReader, lists: Lists
) -> Iterator[Step]:
    respell: Callable[[str], str] = str
    if features.spelling_file:
        from stream_cls.features.correction import CorrectSpelling

        entries = lists.from_file("features.spelling_file", features.spelling_file, ordered=True)
        yield (correction := CorrectSpelling(tokeniser, reader.words_of(entries), reader.listed))
        respell = correction.respell
    if features.capitals:
        yield Capitals(tokeniser.characters)
    for number, path in enumerate(features.word_lists):
        entries = lists.from_file(f"features.word_lists[{number}]", path)
        yield CountWordList(reader.set_of(entries), number, Path(path).stem)
    if features.negation:
        yield FindNegations(reader.set_of(features.negators))
    if features.synonyms_file:
        lines = lists.from_file("features.synonyms_file", features.synonyms_file, ordered=True)
        yield ReplaceSynonyms(reader, synonym_classes(lines))
    stop_words = []
    if features.stop_language:
        stop_words += lists.from_library("features.stop_language", lambda: stop_list(features.stop_language))
    if features.stop_file:
        stop_words += lists.from_file("features.stop_file", features.stop_file)
    if stop_words:
        yield DropPhrases(reader.set_of(stop_words))
    if features.stemmer:
        yield Stem(tokeniser, features.stemmer, respell)


def _weights(features: FeatureSettings) -> Iterator[Step]:
    for places, weight in (
        (upweighting.titles, features.title_weight),
        (upweighting.first_sentences, features.first_sentence_weight),
        (upweighting.title_sentences, features.title_sentence_weight),
    ):
        if weight != 1:
            yield upweighting.Upweight(places, weight)


def _on_what_is_left(features: FeatureSettings, tokeniser: Tokeniser) -> Iterator[Step]:
    for n in sorted(set(features.character_ngrams)):
        yield CharacterNgrams(tokeniser, n)
    if features.soundex:
        yield Soundex(tokeniser)
    if features.negation:
        yield MarkNegations()
    if not features.punctuation:
        yield DropKind(PUNCTUATION)
    if not features.emoji:
        yield DropKind(EMOJI)
