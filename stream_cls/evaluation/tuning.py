"""Searches for better settings, and tests them once.

A fifth of the examples is the test split, as in `evaluate --holdout 0.2`. A trial streams through the
rest, and is scored on the later half of that, the development split, each example before it is learned.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import optuna

from stream_cls.batch import Ints
from stream_cls.engine import Learner, warm_up
from stream_cls.errors import SettingsError
from stream_cls.evaluation.dataset import Dataset
from stream_cls.evaluation.metrics import Curve, Metrics, Tally, answer_figures
from stream_cls.evaluation.predictions import Predictions, Shelf
from stream_cls.evaluation.space import overrides, search_space
from stream_cls.evaluation.splits import Split, hold_out
from stream_cls.evaluation.trials import learn_then_test, stream
from stream_cls.settings import Settings, changed

_TEST_SHARE = 0.2
_FEWEST_EXAMPLES = 20
_FEWEST_FOR_THRESHOLD = 10  # True labels of a class.
_NEARBY_TRIALS = 60
_CLOSING_TRIALS = 6  # The work that follows the search, beside undoing changes, in trials.


class Tuning(msgspec.Struct):
    """Each pair of figures is of the starting settings, and then of the tuned ones."""

    metric: str
    trials: int
    seconds: float
    development_examples: int
    test_examples: int
    development: tuple[float, float]
    test: dict[str, tuple[float | None, float | None]]
    changes: dict[str, Any]

    @property
    def improved(self) -> bool:
        before, after = (value or 0.0 for value in self.test[self.metric])
        return after < before if self.metric == "log_loss" else after > before


@dataclass(frozen=True)
class _Development:
    examples: Dataset
    rows: Ints  # All but the test split, with one copy of each text, or the search would reward memory.
    metric: str

    @property
    def split(self) -> Split:
        return Split(*np.array_split(self.rows, 2))

    def score(self, settings: Settings, split: Split | None = None) -> float:
        if self.metric == "log_loss":
            return -self.figures(settings).ranking.log_loss
        tally = Tally.of(self._predict(settings, split or self.split, None))
        return answer_figures(tally)[self.metric] or 0.0  # The search needs a number for each trial.

    def figures(self, settings: Settings, split: Split | None = None) -> Metrics:
        with Shelf() as shelf:
            predictions = self._predict(settings, split or self.split, shelf)
            return Metrics(predictions, multi_label=settings.model.multi_label)

    def _predict(self, settings: Settings, split: Split, shelf: Shelf | None) -> Predictions:
        learner, predictions = Learner(settings), Predictions(self.examples, shelf)
        stream(learner, split.learned, Predictions(self.examples))
        stream(learner, split.tested, predictions)
        return predictions


def tune(
    examples: Dataset,
    start: Settings,
    *,
    metric: str = "macro_f1",
    seconds: float = 60,
    trials: int | None = None,
    shuffle: bool = True,
    seed: int = 0,
    on_better: Callable[[int, float], None] = lambda trial, score: None,
) -> tuple[Settings, Tuning]:
    if (texts := examples.distinct_texts) < _FEWEST_EXAMPLES:
        raise SettingsError(
            f"tuning needs {_FEWEST_EXAMPLES} examples with distinct texts, and there are {texts}"
        )
    split = hold_out(examples, _TEST_SHARE, shuffle=shuffle, seed=seed)
    development = _Development(examples, split.learned[examples.first_copies(split.learned)], metric)
    _compile(start)
    started = time.monotonic()
    study = _search(development, start, started + seconds, trials, seed, on_better)
    best = _simplified(development, start, study, started + seconds)
    if metric != "log_loss" and not start.prediction.thresholds:
        best = _with_thresholds(development, best)
    before, after = (_test(examples, each, split) for each in (start, best))
    return best, Tuning(
        metric,
        len(study.trials),
        time.monotonic() - started,
        len(development.split.tested),
        len(split.tested),
        (abs(study.trials[0].values[0]), abs(development.score(best))),
        {name: (before[name], after[name]) for name in before},
        overrides(best, start),
    )


def _compile(start: Settings) -> None:
    """Compile what any trial may need, so that the budget goes to the search."""
    warm_up(start)
    warm_up(changed(start, {key: values[-1] for key, values in search_space(start).items()}))


def _search(
    development: _Development,
    start: Settings,
    deadline: float,
    trials: int | None,
    seed: int,
    on_better: Callable[[int, float], None],
) -> optuna.Study:
    space, began = search_space(start), time.monotonic()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    random, done = np.random.default_rng(seed), 0
    study.enqueue_trial(dict.fromkeys(space, 0))
    while True:
        # Good settings lie near the defaults, so the sampler first sees small steps from the best so far.
        if 0 < done < _NEARBY_TRIALS:
            keys = random.permutation(list(space))[:3].tolist()
            study.enqueue_trial(
                study.best_params | {key: int(random.integers(len(space[key]))) for key in keys}
            )
        trial = study.ask()
        chosen = {
            key: values[trial.suggest_categorical(key, range(len(values)))] for key, values in space.items()
        }
        score = development.score(changed(start, chosen))
        study.tell(trial, score)
        if study.best_trial.number == trial.number:
            on_better(trial.number + 1, abs(score))
        done, now = trial.number + 1, time.monotonic()
        closing = _CLOSING_TRIALS + np.count_nonzero(list(study.best_params.values()))
        if done == trials or now + closing * (now - began) / done > deadline:
            return study


def _simplified(development: _Development, start: Settings, study: optuna.Study, deadline: float) -> Settings:
    """Undo, one at a time, each change that the best trial does as well without."""
    space, score = search_space(start), study.best_value
    changes = {key: space[key][choice] for key, choice in study.best_params.items() if choice}
    for key in list(changes):
        if time.monotonic() > deadline:
            break
        fewer = {other: value for other, value in changes.items() if other != key}
        if (without := development.score(changed(start, fewer))) >= score:
            changes, score = fewer, without
    return changed(start, changes)


def _with_thresholds(development: _Development, settings: Settings) -> Settings:
    """Fit thresholds on half of the development split, and keep them if they help on the other half."""
    learned, tested = development.split
    fitted, checked = np.array_split(tested, 2)
    figures = development.figures(settings, Split(learned, fitted))
    true, f1 = figures.tally.true, figures.tally.by_class[2]
    # With single labels, a class that has no threshold takes the documents that reach none.
    fallback = None if settings.model.multi_label else true.argmax()
    thresholds = {}
    for c, name in enumerate(development.examples.classes.names):
        if true[c] >= _FEWEST_FOR_THRESHOLD and c != fallback:
            threshold, promised = _best_threshold(figures.ranking.by_class[c])
            if promised > f1[c]:
                thresholds[name] = threshold
    candidate = changed(settings, {"prediction": {"thresholds": thresholds}})
    check = Split(np.concatenate([learned, fitted]), checked)
    return candidate if development.score(candidate, check) > development.score(settings, check) else settings


def _best_threshold(curve: Curve) -> tuple[float, float]:
    """Return the threshold with the highest F1, rounded down, and that F1."""
    f1 = 2 * curve.precision * curve.recall / (curve.precision + curve.recall)
    return max(int(100 * curve.thresholds[f1.argmax()]), 1) / 100, float(f1.max())


def _test(examples: Dataset, settings: Settings, split: Split) -> dict[str, float | None]:
    with Shelf() as shelf:
        predictions = Predictions(examples, shelf)
        learn_then_test(settings, split, Predictions(examples), predictions)
        return Metrics(predictions, multi_label=settings.model.multi_label).overall()
