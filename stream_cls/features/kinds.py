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


def scales_by_kind(settings: FeatureSettings) -> Floats:
    scales = {
        Kind.BIGRAM: settings.bigram_scale,
        Kind.TRIGRAM: settings.trigram_scale,
        Kind.PREFIX: settings.prefix_scale,
    }
    return np.array([scales.get(kind, 1.0) for kind in Kind], np.float32)
