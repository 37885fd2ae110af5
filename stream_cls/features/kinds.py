"""The kinds of feature."""

from enum import IntEnum

import numpy as np

from stream_cls.batch import Floats
from stream_cls.settings.features import FeatureSettings


class Kind(IntEnum):
    WORD = 0
    BIGRAM = 1
    TRIGRAM = 2
    PREFIX = 3
    CHARACTERS = 4
    SOUNDEX = 5
    WORD_LIST = 6
    CAPITAL = 7
    LENGTH = 8
    FIELD = 9
    RULE = 10


def scales_by_kind(settings: FeatureSettings) -> Floats:
    scales = {
        Kind.BIGRAM: settings.bigram_scale,
        Kind.TRIGRAM: settings.trigram_scale,
        Kind.PREFIX: settings.prefix_scale,
        Kind.CHARACTERS: settings.character_scale,
        Kind.SOUNDEX: settings.soundex_scale,
        Kind.FIELD: settings.field_scale,
        Kind.RULE: settings.rule_scale,
    }
    return np.array([scales.get(kind, 1.0) for kind in Kind], np.float32)
