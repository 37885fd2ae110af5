"""Why a document got its answer, and what a model holds, for people."""

import unicodedata
from itertools import compress

import msgspec
import numpy as np

from stream_cls.batch import NO_CLASS, Documents, Features, Keys
from stream_cls.engine.learner import Learner
from stream_cls.engine.reporting import report_of
from stream_cls.features import Place
from stream_cls.models.table import DOCUMENTS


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
    known_words: int  # How many of the document's distinct words the model has seen in a labelled one.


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
    model = candidate.model
    seen = model.table.rows[model.look_up(features), DOCUMENTS] > 0
    known_words = sum(map(_is_word, compress(described, seen)))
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
    return Explanation(learner.version, rule, classes, known_words)


def _is_word(feature: Contribution) -> bool:
    """Punctuation is a token too, but knowing a full stop is no knowledge. An emoji counts."""
    return feature.kind == "word" and any(
        each.isalnum() or unicodedata.category(each) == "So" for each in feature.form
    )


class ClassSummary(msgspec.Struct):
    label: str
    labels_learned: float  # Their summed weight, as far as it is still in the model.
    bias: float
    words: list[str]  # The most telling first.


class Inspection(msgspec.Struct):
    model_version: int
    serving: str
    models: list[str]
    table_rows: int
    table_capacity: int
    classes: list[ClassSummary]


def inspect(learner: Learner, words: int) -> Inspection:
    candidate, report = learner.served_by, report_of(learner)
    names = learner.lexicon.words_by_key(candidate.featuriser, len(learner.settings.event_fields))
    forms, keys = list(names.values()), np.array(list(names), np.uint64)
    biases, telling = candidate.model.most_telling(_document_of(keys), words)
    summaries = [
        ClassSummary(each.label, each.labels_learned, bias, [forms[j] for j in best.tolist()])
        for each, bias, best in zip(report.classes, biases.tolist(), telling, strict=True)
    ]
    models = list(learner.candidates)
    return Inspection(
        learner.version, learner.serving, models, report.table_rows, report.table_capacity, summaries
    )


def _document_of(keys: Keys) -> Features:
    ones = np.ones(len(keys), np.float32)
    return Features(np.array([0, len(keys)]), keys, ones, ones, np.zeros(1, np.bool_), np.zeros(1, np.int32))
