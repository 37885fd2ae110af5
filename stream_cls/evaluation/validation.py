"""Evaluates settings on examples, by progressive validation, a held-out split or folds."""

import time
from typing import Any, NamedTuple

import numpy as np

from stream_cls.engine import Learner, warm_up
from stream_cls.evaluation import comparison
from stream_cls.evaluation.coverage import Coverage
from stream_cls.evaluation.dataset import Dataset
from stream_cls.evaluation.metrics import Curve, Metrics, learning_curve
from stream_cls.evaluation.predictions import Predictions, Shelf
from stream_cls.evaluation.reading import Reading
from stream_cls.evaluation.space import overrides
from stream_cls.evaluation.splits import Split, folds_of, hold_out, order_of
from stream_cls.evaluation.summary import Interval, Method, Summary
from stream_cls.evaluation.trials import learn_then_test, stream
from stream_cls.settings import Settings
from stream_cls.settings.section import Scope
from stream_cls.settings.stored import SCOPES, setting_of

GROUPED_WARNING = "documents with the same label come in long runs, as in a file sorted by label"


class Evaluation(NamedTuple):
    summary: Summary
    curves: dict[str, Curve]  # Of precision and recall, by label.
    micro_curve: Curve


def evaluate(
    examples: Dataset, reading: Reading, settings: Settings, method: Method, *, compare: bool = False
) -> Evaluation:
    """To `compare` with other models, the method must have splits."""
    multi_label = settings.model.multi_label
    warm_up(settings)
    splits = splits_of(examples, method)
    with Shelf() as shelf:
        started = time.perf_counter()
        learning, tests = predict(examples, settings, method, splits, shelf)
        seconds = time.perf_counter() - started
        pooled = Predictions(examples, shelf)
        pooled.blocks = [block for test in tests for block in test.blocks]
        figures = Metrics(pooled, multi_label=multi_label)
        folds = [Metrics(test, multi_label=multi_label).overall() for test in tests if method.folds]
        coverage = Coverage(pooled, multi_label=multi_label)
    misleading = examples.grouped_by_label and not method.shuffle
    summary = Summary(
        source=examples.source,
        method=method,
        multi_label=multi_label,
        reading=reading,
        warnings=[f"{GROUPED_WARNING}; unless your stream does that too, use --shuffle"] * misleading,
        scored=figures.size,
        seconds=seconds,
        figures=figures.overall(),
        intervals=_intervals(folds) if folds else {},
        baseline=figures.baseline(),
        classes=figures.classes(),
        calibration=figures.calibration(),
        confusion=figures.confusion(),
        learning_curve=learning_curve(learning),
        mistakes=figures.mistakes(),
        settings=_named(settings),
        copies=figures.copies(progressive=method.progressive),
        cutoffs=coverage.cutoffs(),
        targets=coverage.targets(),
        comparison=comparison.compare(settings, splits, method, pooled, seconds) if compare else [],
    )
    curves = dict(zip(examples.classes.names, figures.ranking.by_class, strict=True))
    return Evaluation(summary, curves, figures.ranking.micro)


def splits_of(examples: Dataset, method: Method) -> list[Split]:
    if method.folds:
        return list(folds_of(examples, method.folds, shuffle=method.shuffle, seed=method.seed))
    if method.holdout:
        return [hold_out(examples, method.holdout, shuffle=method.shuffle, seed=method.seed)]
    return []


def predict(
    examples: Dataset, settings: Settings, method: Method, splits: list[Split], shelf: Shelf
) -> tuple[Predictions, list[Predictions]]:
    """Return what the last model said while it learned, and the predictions to be scored, a fold each."""
    shuffle, seed = method.shuffle, method.seed
    if not splits:
        predictions, rows = Predictions(examples, shelf), order_of(examples, shuffle=shuffle, seed=seed)
        withheld = np.random.default_rng([seed, 1]).random(examples.size) < method.withhold
        stream(Learner(settings), rows, predictions, withheld=withheld, delay=method.delay)
        return predictions, [predictions]
    tests = []
    for split in splits:
        learning, test = Predictions(examples), Predictions(examples, shelf)
        learn_then_test(settings, split, learning, test, method.passes, seed)
        tests.append(test)
    return learning, tests


def _named(settings: Settings) -> dict[str, Any]:
    """Leave out those of the process, which bear on no result and may hold secrets."""
    return {
        key: value
        for key, value in overrides(settings, Settings()).items()
        if SCOPES[setting_of(key)] != Scope.PROCESS
    }


def _intervals(folds: list[dict[str, float | None]]) -> dict[str, Interval]:
    from scipy.special import stdtrit

    intervals = {}
    for name in folds[0]:
        values = [value for fold in folds if (value := fold[name]) is not None]
        if len(values) > 1:
            mean, error = np.mean(values), np.std(values, ddof=1) / np.sqrt(len(values))
            reach = stdtrit(len(values) - 1, 0.975) * error
            intervals[name] = Interval(float(mean), float(mean - reach), float(mean + reach), values)
    return intervals
