"""Why a document got its answer."""

import msgspec
import numpy as np

from stream_cls.batch import NO_CLASS, Documents
from stream_cls.engine.learner import Learner
from stream_cls.features import Place


class Contribution(msgspec.Struct, frozen=True):
    """What one feature adds to a class's score. A positive value pushes toward the class."""

    form: str
    kind: str
    value: float
    places: list[Place]


class ClassExplanation(msgspec.Struct, frozen=True):
    """score = bias + Σ contributions. The strongest contribution comes first."""

    label: str
    probability: float
    score: float
    bias: float
    contributions: list[Contribution]


class Explanation(msgspec.Struct, frozen=True):
    model_version: int
    rule: str | None  # The rule that forced the answer, whatever the scores say.
    classes: list[ClassExplanation]


def explain(learner: Learner, documents: Documents, i: int, top: int = 3) -> Explanation:
    """Explain the `top` leading classes of document i, changing nothing.

    Adding a number to every class's score leaves a softmax as it was. So, with one label a document, each
    feature's mean over all classes is taken off, which leaves what it says for one class over the others.
    """
    document, candidate = documents.take(slice(i, i + 1)), learner.served_by
    decisions = learner.predict(document, top=top)
    leading = [c for c in decisions.ranked[0, :top].tolist() if c != NO_CLASS]
    features = candidate.featuriser.transform(document)
    described = [
        Contribution(f.form, f.kind, 0, f.places) for f in candidate.featuriser.describe(document, 0)
    ]
    live, bias, values, others = candidate.head.attribute(document, features)
    described += (Contribution(form, kind, 0, []) for form, kind in others)
    if len(live) and not learner.settings.model.multi_label:
        bias, values = bias - bias.mean(), values - values.mean(axis=1, keepdims=True)
    classes = []
    for c, probability in zip(leading, decisions.ranked_probabilities[0].tolist(), strict=False):
        place = int(np.searchsorted(live, c))
        own = values[:, place]
        contributions = [
            msgspec.structs.replace(described[j], value=float(own[j]))
            for j in np.argsort(-np.abs(own), kind="stable")[: np.count_nonzero(own)].tolist()
        ]
        score = float(bias[place] + own.sum())
        classes.append(
            ClassExplanation(learner.classes.names[c], probability, score, float(bias[place]), contributions)
        )
    rule = learner.settings.rules[decisions.rules[0]].name if decisions.rules[0] >= 0 else None
    return Explanation(learner.version, rule, classes)
