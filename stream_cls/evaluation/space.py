"""The settings that `tune` searches, and the values that it tries for each."""

from typing import Any

import msgspec

from stream_cls.settings import Settings
from stream_cls.settings.loading import flatten

_FEATURES: dict[str, list[Any]] = {
    "features.word_ngrams": [1, 2, 3],
    "features.bigram_scale": [0.35, 0.5, 0.7, 1.0],
    "features.prefix_letters": [0, 3, 4, 5, 6],
    "features.character_ngrams": [(), (3,), (4,), (5,), (3, 4, 5)],
    "features.character_scale": [0.25, 0.5, 1.0],
    "features.punctuation": [True, False],
    "features.negation": [False, True],
    "features.capitals": [False, True],
    "features.length": [False, True],
    "features.shapes": [(), ("url", "email", "ip", "date", "time", "number")],
    "features.title_scale": [1.0, 2.0, 3.0],
    "features.first_sentence_weight": [1.0, 3.0],
    "features.max_tokens": [100, 400, 3000],
    "model.balance": [0.0, 0.2, 0.4, 0.7],
}
_LOG_LINEAR: dict[str, list[Any]] = {
    "weighting.term": ["log", "presence"],
    "weighting.idf_power": [0.0, 0.25, 0.5, 0.75, 1.0, 1.5],
    "weighting.specificity": [True, False],
    "logistic.margin": [0.0, 1.0, 2.0, 3.0, 4.5],
    "logistic.rarity_power": [0.0, 0.25, 0.5],
    "logistic.bias_rate": [0.0, 0.02],
}
_ADAGRAD: dict[str, list[Any]] = {"logistic.rate": [0.5, 1.0, 1.5, 3.0, 4.5, 7.0]}
_NAIVE_BAYES: dict[str, list[Any]] = {
    "naive_bayes.variant": ["multinomial", "complement"],
    "naive_bayes.counts": ["presence", "count"],
    "naive_bayes.alpha": [0.01, 0.05, 0.2, 0.5, 1.0],
}


def values_of(settings: Settings) -> dict[str, Any]:
    return flatten(msgspec.to_builtins(settings))


def overrides(settings: Settings, base: Settings) -> dict[str, Any]:
    """Return the values, by dotted key, in which the settings differ from `base`."""
    before = values_of(base)
    return {key: value for key, value in values_of(settings).items() if value != before.get(key)}


def search_space(settings: Settings) -> dict[str, list[Any]]:
    """List each setting's values, its present one first. A setting that the user has changed is left out."""
    if settings.model.kind == "naive_bayes":
        space = _FEATURES | _NAIVE_BAYES
    else:
        space = _FEATURES | _LOG_LINEAR | (_ADAGRAD if settings.logistic.optimiser == "adagrad" else {})
    present, fixed = values_of(settings), overrides(settings, Settings())
    return {
        key: [present[key], *(value for value in values if value != present[key])]
        for key, values in space.items()
        if key not in fixed
    }
