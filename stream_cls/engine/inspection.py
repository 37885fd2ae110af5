"""What a model holds, for people."""

import msgspec
import numpy as np

from stream_cls.batch import Doubles, Features, Keys
from stream_cls.engine.learner import Learner
from stream_cls.engine.reporting import report_of
from stream_cls.models.model import WordModel
from stream_cls.models.table import DOCUMENTS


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
    """A word is telling by how far it lifts a class over the others, times the log of its documents."""
    candidate, report = learner.served_by, report_of(learner)
    model, classes = candidate.model, np.arange(len(learner.classes))
    names = learner.lexicon.words_by_key(candidate.featuriser, len(learner.settings.event_fields))
    forms, keys = list(names.values()), np.array(list(names), np.uint64)
    bias, lifts = model.contributions(_document_of(keys), classes, doubting=False)
    if len(classes) and not learner.settings.model.multi_label:
        bias, lifts = bias - bias.mean(), lifts - lifts.mean(axis=1, keepdims=True)
    telling = lifts * _support(model, keys)[:, None]
    summaries = []
    for c, each in enumerate(report.classes):
        best = np.argsort(-telling[:, c], kind="stable")[:words]
        own = [forms[j] for j in best.tolist() if telling[j, c] > 0]
        summaries.append(ClassSummary(each.label, each.labels_learned, float(bias[c]), own))
    models = list(learner.candidates)
    return Inspection(
        learner.version, learner.serving, models, report.table_rows, report.table_capacity, summaries
    )


def _document_of(keys: Keys) -> Features:
    ones = np.ones(len(keys), np.float32)
    return Features(np.array([0, len(keys)]), keys, ones, ones, np.zeros(1, np.bool_), np.zeros(1, np.int32))


def _support(model: WordModel, keys: Keys) -> Doubles:
    documents = model.table.rows[model.look_up(_document_of(keys)), DOCUMENTS]
    return np.asarray(np.log1p(documents), np.float64)
