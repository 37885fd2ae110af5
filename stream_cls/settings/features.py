"""What a text becomes."""

from typing import Annotated

from msgspec import Meta

from stream_cls.settings.section import Section

Scale = Annotated[float, Meta(ge=0.001, le=1000)]


class FeatureSettings(Section, frozen=True):
    """What a text becomes."""

    fold_case: Annotated[bool, Meta(description="Match text without regard to case.")] = True
    fold_accents: Annotated[bool, Meta(description="Match Latin letters without regard to accents.")] = True
    max_tokens: Annotated[
        int, Meta(description="Read only this many tokens of a title and text together.", ge=1, le=100_000)
    ] = 3000

    word_ngrams: Annotated[
        int, Meta(description="The longest run of tokens that is a feature.", ge=1, le=3)
    ] = 2
    boundary_marks: Annotated[
        bool, Meta(description="Let n-grams include the start and the end of a title or text.")
    ] = True
    bigram_scale: Annotated[Scale, Meta(description="The weight of a bigram, where a word has 1.")] = 0.7
    trigram_scale: Annotated[Scale, Meta(description="The weight of a trigram.")] = 0.5
    prefix_letters: Annotated[
        int, Meta(description="This many first letters of a word are a feature too. 0 is off.", ge=0, le=8)
    ] = 5
    prefix_scale: Annotated[Scale, Meta(description="The weight of a prefix.")] = 1.0

    fields: tuple[str, ...] = ()
