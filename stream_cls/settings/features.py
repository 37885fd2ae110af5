"""What a text becomes: features and, with an encoder, a vector."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_cls.settings.section import Section

Scale = Annotated[float, Meta(ge=0.001, le=1000)]
Upweight = Annotated[float, Meta(ge=1, le=100)]
Shape = Literal["url", "email", "ip", "date", "time", "number"]

_CONTRACTED = "ai are ca could did does do had has have is should was were wo would"
ENGLISH_NEGATORS = ("no", "not", "never", "cannot", *(f"{verb}n't" for verb in _CONTRACTED.split()))

Pooling = Literal["mean", "first", "last", "max"]


class FeatureSettings(Section, frozen=True):
    """What a text becomes."""

    html: Annotated[bool, Meta(description="Read only the visible text and links of HTML.")] = True
    trim_mail: Annotated[bool, Meta(description="Drop the quoted thread and the signature of a mail.")] = (
        False
    )
    fold_case: Annotated[bool, Meta(description="Ignore case.")] = True
    fold_accents: Annotated[bool, Meta(description="Ignore accents on Latin letters.")] = True
    fold_marks: Annotated[
        bool, Meta(description="Ignore Greek accents, Arabic vowels and alef forms, and Hebrew points.")
    ] = True
    fold_look_alikes: Annotated[
        bool, Meta(description="Read look-alike letters in a Latin word as Latin.")
    ] = True
    max_tokens: Annotated[
        int, Meta(description="How many tokens of a document are read.", ge=1, le=100_000)
    ] = 3000

    punctuation: Annotated[bool, Meta(description="Keep punctuation marks and symbols as tokens.")] = True
    emoji: Annotated[bool, Meta(description="Keep emoji as tokens.")] = True
    emoticons: Annotated[bool, Meta(description="Make one token of an emoticon, such as `:-)`.")] = False
    join_apostrophes: Annotated[bool, Meta(description="Read `don't` as `dont`.")] = False
    join_hyphens: Annotated[bool, Meta(description="Read `e-mail` as `email`.")] = False
    join_acronyms: Annotated[bool, Meta(description="Read `U.S.A.` as `USA`.")] = False
    shapes: Annotated[
        tuple[Shape, ...], Meta(description="Replace these with a placeholder, such as `<url>`.")
    ] = ()

    word_ngrams: Annotated[int, Meta(description="The longest word n-gram.", ge=1, le=3)] = 2
    boundary_marks: Annotated[bool, Meta(description="Add `<start>` and `<end>` to n-grams.")] = True
    bigram_scale: Annotated[Scale, Meta(description="The weight of a bigram, where a word has 1.")] = 0.7
    trigram_scale: Annotated[Scale, Meta(description="The weight of a trigram.")] = 0.5
    prefix_letters: Annotated[int, Meta(description="The length of word prefixes. 0 is off.", ge=0, le=8)] = 5
    prefix_scale: Annotated[Scale, Meta(description="The weight of a prefix.")] = 1.0
    title_scale: Annotated[Scale, Meta(description="The weight of features in the title.")] = 2.0
    character_ngrams: Annotated[
        tuple[Annotated[int, Meta(ge=2, le=6)], ...],
        Meta(description="The lengths of character n-grams.", max_length=5),
    ] = ()
    character_scale: Annotated[Scale, Meta(description="The weight of a character n-gram.")] = 0.5
    soundex: Annotated[bool, Meta(description="Each English word's Soundex code is a feature.")] = False
    soundex_scale: Annotated[Scale, Meta(description="The weight of a Soundex code.")] = 0.5

    spelling_file: Annotated[str, Meta(description="A word list for correcting misspellings.")] = ""
    negation: Annotated[
        bool, Meta(description="Mark the words from a negator to the next punctuation mark.")
    ] = False
    negators: Annotated[tuple[str, ...], Meta(description="The words that start a negation.")] = (
        ENGLISH_NEGATORS
    )
    stop_language: Annotated[
        str, Meta(description="Drop the common words of this language, such as `english`.")
    ] = ""
    stop_file: Annotated[str, Meta(description="Drop the words and phrases in this file, one a line.")] = ""
    stemmer: Annotated[
        str, Meta(description="Replace words by their Snowball stems in this language, such as `english`.")
    ] = ""
    synonyms_file: Annotated[
        str, Meta(description="A file with a set of synonyms on each line, separated by commas.")
    ] = ""
    word_lists: Annotated[
        tuple[str, ...],
        Meta(description="Files of words and phrases. Each file's matches count as one feature."),
    ] = ()

    capitals: Annotated[
        bool, Meta(description="A capitalised word in mid-sentence is a feature of its own.")
    ] = False
    length: Annotated[bool, Meta(description="The document's rough length is a feature.")] = False

    title_weight: Annotated[Upweight, Meta(description="How many times a token of the title counts.")] = 1.0
    first_sentence_weight: Annotated[
        Upweight, Meta(description="How many times a token counts in the first sentence of a paragraph.")
    ] = 1.0
    title_sentence_weight: Annotated[
        Upweight, Meta(description="How many times a token counts in a sentence that holds a title word.")
    ] = 1.0

    fields: Annotated[
        tuple[Annotated[str, Meta(min_length=1)], ...],
        Meta(description="Other event fields to use as features."),
    ] = ()
    field_scale: Annotated[Scale, Meta(description="The weight of a field's value.")] = 1.0
    rule_scale: Annotated[Scale, Meta(description="The weight of a rule that has no label.")] = 1.0

    encoder: Annotated[
        str,
        Meta(description="A sentence encoder's Hugging Face name or folder."),
    ] = ""


class EncoderSettings(Section, frozen=True):
    """The sentence encoder that `features.encoder` names."""

    revision: Annotated[
        str,
        Meta(description="The branch, tag or commit to fetch. Unset: the stored commit, or else the newest."),
    ] = ""
    file: Annotated[
        str,
        Meta(
            description="The network's file. Unset: the first of `model_quantized.onnx`, `model.onnx` and "
            "`model.safetensors`."
        ),
    ] = ""
    pooling: Annotated[
        Pooling | None,
        Meta(description="How tokens become one vector. Unset: as the model says, or else the mean."),
    ] = None
    max_tokens: Annotated[
        Annotated[int, Meta(ge=8)] | None,
        Meta(
            description="How many tokens are read, within the model's own limit. Unset: 512, or the stored "
            "value."
        ),
    ] = None
    prefix: Annotated[
        str,
        Meta(
            description="The prompt before each text, or a space for none. Unset: the model's own, such as "
            "E5's `query: `."
        ),
    ] = ""
    threads: Annotated[int, Meta(ge=1, le=256, description="The threads that encode one document.")] = 1
    budget: Annotated[
        float,
        Meta(
            gt=0,
            le=1,
            description="Encode at most this share of documents, the most doubtful ones.",
        ),
    ] = 1.0
    descriptions: Annotated[
        dict[str, Annotated[str, Meta(pattern=r"\S")]],
        Meta(description="A one-line description of each class, for the encoder and the teacher."),
    ] = {}
