"""Runs other models on the splits of an evaluation, and says how far their scores could be chance."""

import logging
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from stream_cls.batch import NO_CLASS, TEXT, TITLE, Doubles, Ints
from stream_cls.engine import warm_up
from stream_cls.evaluation.dataset import Dataset, Pairs
from stream_cls.evaluation.metrics import Tally
from stream_cls.evaluation.predictions import Predictions
from stream_cls.evaluation.splits import Split
from stream_cls.evaluation.summary import Compared, Estimate, Method
from stream_cls.evaluation.trials import learn_then_test
from stream_cls.features import Cleaner
from stream_cls.settings import Settings, changed
from stream_cls.settings.decide import AbstainSettings
from stream_cls.settings.features import EncoderSettings

log = logging.getLogger(__name__)

_KINDS = {"blend": "blend", "naive_bayes": "Naive Bayes", "logistic": "log-linear"}
_RESAMPLES, _Z = 300, 1.96


class _Result(NamedTuple):
    name: str
    said: Pairs  # Its rows count through the tested examples of all splits.
    seconds: float


def compare(
    settings: Settings, splits: Sequence[Split], method: Method, own: Predictions, seconds: float
) -> list[Compared]:
    """The first is the model of the settings, which gave `own` in `seconds`. None of them abstains."""
    examples = own.examples
    results = [
        *_ours(settings, splits, method, own, seconds),
        *_batch(examples, settings, splits, method.seed),
    ]
    rows = np.concatenate([split.tested for split in splits])
    truths, classes = examples.classes.pairs(examples.codes[rows]), len(examples.classes.names)
    tallies = [Tally(truths, each.said, len(rows), classes) for each in results]
    scores, resampled = (
        [tally.macro[2] for tally in tallies],
        _resampled(tallies, examples.texts[rows], method.seed),
    )
    return [
        Compared(
            result.name,
            _estimate(score, samples),
            _estimate(score - scores[0], samples - resampled[0]),
            tally.accuracy,
            result.seconds,
        )
        for result, tally, score, samples in zip(results, tallies, scores, resampled, strict=True)
    ]


def _ours(
    settings: Settings, splits: Sequence[Split], method: Method, own: Predictions, seconds: float
) -> Iterator[_Result]:
    if settings.features.encoder:  # It is too slow to run twice, and beside it the rest takes no time.
        yield _Result(f"stream-cls {_KINDS[settings.model.kind]} with encoder", _said(own), seconds)
    words = msgspec.structs.replace(
        settings, shadows={}, abstain=AbstainSettings(), encoder=EncoderSettings()
    )
    for kind in sorted(_KINDS, key=lambda kind: kind != settings.model.kind):
        name, test = f"stream-cls {_KINDS[kind]}", Predictions(own.examples)
        log.info("comparing: %s", name)
        warm_up(each := changed(words, {"model.kind": kind, "features.encoder": ""}))
        started = time.perf_counter()
        for split in splits:
            learn_then_test(each, split, Predictions(own.examples), test, method.passes, method.seed)
        yield _Result(name, _said(test), time.perf_counter() - started)


def _said(predictions: Predictions) -> Pairs:
    answers = predictions.whole().answers
    rows, places = np.nonzero(answers != NO_CLASS)
    return Pairs(rows, answers[rows, places])


def _batch(examples: Dataset, settings: Settings, splits: Sequence[Split], seed: int) -> list[_Result]:
    """Each is charged for cleaning and vectorising, though they share that work."""
    from stream_cls.evaluation.batch_models import MODELS, Task, vectorise

    multi_label, documents = settings.model.multi_label, examples.documents
    started = time.perf_counter()
    documents = Cleaner(settings.features).documents(documents)
    texts = [f"{documents.part(i, TITLE)}\n{documents.part(i, TEXT)}" for i in range(examples.size)]
    seconds = dict.fromkeys(MODELS, (time.perf_counter() - started) * len(splits))
    said: dict[str, list[Ints]] = {name: [] for name in MODELS}
    done = 0
    for k, split in enumerate(splits, 1):
        log.info("comparing: scikit-learn, split %d of %d", k, len(splits))
        labels = np.zeros((len(split.learned), len(examples.classes.names)), np.bool_)
        labels[examples.classes.pairs(examples.codes[split.learned])] = True
        started = time.perf_counter()
        learned, tested = vectorise(*([texts[row] for row in side.tolist()] for side in split))
        shared = time.perf_counter() - started
        weights = np.where(examples.weights[split.learned] > 0, examples.weights[split.learned], 1)
        for name, model in MODELS.items() if labels.size else ():
            started = time.perf_counter()
            scores = model(Task(learned, labels, weights, tested, multi_label, seed))
            seconds[name] += shared + time.perf_counter() - started
            chosen = (scores > 0) & multi_label
            if not examples.may_be_empty:  # As ours do, it gives its likeliest label at least.
                chosen[np.arange(len(scores)), scores.argmax(axis=1)] = True
            said[name].append(np.argwhere(chosen) + np.array([done, 0]))
        done += len(split.tested)
    nothing = np.zeros((0, 2), np.int64)
    return [
        _Result(f"scikit-learn {name}", Pairs(*np.concatenate([nothing, *said[name]]).T), seconds[name])
        for name in MODELS
    ]


def _resampled(tallies: Sequence[Tally], texts: Ints, seed: int) -> Doubles:
    """Return each model's macro-F1 on the same bootstrap samples. A text is drawn with all its copies."""
    random, (distinct, owners) = np.random.default_rng([seed, 2]), np.unique(texts, return_inverse=True)
    scores = np.empty((len(tallies), _RESAMPLES))
    for k in range(_RESAMPLES):
        draws = np.bincount(random.integers(len(distinct), size=len(distinct)), minlength=len(distinct))
        scores[:, k] = [tally.weighted_macro_f1(draws[owners]) for tally in tallies]
    return scores


def _estimate(value: float, samples: Doubles) -> Estimate:
    reach = _Z * float(samples.std(ddof=1))
    return Estimate(value, value - reach, value + reach)
