"""Gives each model the features of some documents. Models with the same features share the work."""

from collections.abc import Mapping

from stream_cls.batch import Documents, Features
from stream_cls.engine.candidates import Candidate
from stream_cls.features import Featuriser

ByModel = dict[str, Features]


def featurise(
    featurisers: Mapping[str, Featuriser], documents: Documents, *, lasting: bool = False
) -> ByModel:
    """Unless `lasting`, the next call with the same featurisers overwrites the result."""
    done = {each: each.transform(documents) for each in set(featurisers.values())}
    if lasting:
        done = {each: Features._make(array.copy() for array in own) for each, own in done.items()}
    return {name: done[each] for name, each in featurisers.items()}


class Lookahead:
    """Featurises on another thread: it shares nothing with the models, and its results last."""

    def __init__(self, candidates: Mapping[str, Candidate]) -> None:
        settings = {each.featuriser: each.settings for each in candidates.values()}
        twins = {each: Featuriser(own, each.snapshot()) for each, own in settings.items()}
        self._featurisers = {name: twins[each.featuriser] for name, each in candidates.items()}

    def featurise(self, documents: Documents) -> ByModel:
        return featurise(self._featurisers, documents, lasting=True)
