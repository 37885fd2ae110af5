"""Puts examples through a learner, in one pass or several."""

from collections.abc import Callable, Iterator

import numpy as np

from stream_cls.batch import LEARN, PREDICT, Answers, Bytes, Flags, Ints, Operations
from stream_cls.engine import Learner, direct_operations
from stream_cls.evaluation.dataset import Dataset
from stream_cls.evaluation.predictions import Predictions
from stream_cls.evaluation.splits import Split
from stream_cls.join.taught import marked
from stream_cls.settings import Settings

_BATCH = 4096
_KEPT_BACK = 0.1

_BATCH_SCORES = 1 << 20  # Operations × classes ranked.


def batches(rows: Ints, size: int = _BATCH) -> Iterator[Ints]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def operations_for(learner: Learner, examples: Dataset, rows: Ints) -> Operations:
    """Return those of a worker that is sent these examples and nothing else."""
    events = examples.events(rows)
    operations = direct_operations(
        learner.serial, events.documents, events.labels, events.weights, all_labelled=True
    )
    operations.actions = marked(operations.actions, events)
    return operations


def teach(
    learner: Learner,
    examples: Dataset,
    rows: Ints,
    learn: Callable[[Ints], Ints],
    passes: int,
    seed: int,
    after_pass: Callable[[], None] = lambda: None,
) -> None:
    """Give each row to `learn` once, which returns those that were new, and rehearse those in later passes.

    A rehearsal changes only the log-linear weights, so counts and quality figures see an example once.
    Many make the weights surer than the blend expects. Some rows are therefore kept back until just
    before the last pass, so that the blend is fitted again on answers that the weights have not seen.
    """
    random = np.random.default_rng(seed)

    def rehearse(known: Ints) -> None:
        for batch in batches(random.permutation(known)):
            learner.rehearse(operations_for(learner, examples, batch))
        after_pass()

    cut = len(rows) - int(_KEPT_BACK * len(rows))
    learned = learn(rows[:cut])
    for _ in range(passes - 2):
        rehearse(learned)
    learned = np.concatenate([learned, learn(rows[cut:])])
    if passes > 1:
        rehearse(learned)


def stream(
    learner: Learner, rows: Ints, into: Predictions, *, withheld: Flags | bool = False, delay: int = 0
) -> None:
    """Predict each row in turn. Its label, unless withheld, is learned `delay` predictions later."""
    positions, actions = _schedule(~np.broadcast_to(withheld, len(rows)), delay)
    predicted_at = np.flatnonzero(actions & PREDICT)
    served = Answers.blank(len(rows), learner.settings.answer_width)
    for steps in batches(np.arange(len(actions)), _BATCH_SCORES // max(into.top, 128)):
        at, predicting = positions[steps], actions[steps] & PREDICT > 0
        operations = operations_for(learner, into.examples, rows[at])
        operations.actions = actions[steps]
        operations.serials = learner.serial + np.cumsum(operations.actions & LEARN > 0)
        if delay:  # Abstention learns from what was served for a label's document, perhaps batches ago.
            in_batch = predicted_at[at] - steps[0]
            operations.served = np.where(in_batch >= 0, in_batch, len(steps) + np.arange(len(steps)))
            operations.recalled = Answers._make(each[at] for each in served)
        decisions = learner.apply(operations, top=into.top)
        for field in Answers._fields if delay else ():
            getattr(served, field)[at[predicting]] = getattr(decisions.answers, field)[predicting]
        into.add(rows[at[predicting]], decisions, predicting, learner.classes.ids)


def learn_then_test(
    settings: Settings, split: Split, learning: Predictions, test: Predictions, passes: int = 1, seed: int = 0
) -> None:
    """Teach a new model, predicting each example just before it is first learned, and then test it."""
    learner = Learner(settings)

    def learn(rows: Ints) -> Ints:
        stream(learner, rows, learning)
        return rows

    teach(learner, learning.examples, split.learned, learn, passes, seed)
    stream(learner, split.tested, test, withheld=True)


def _schedule(labelled: Flags, delay: int) -> tuple[Ints, Bytes]:
    """Return, for each operation, its document's position and its actions."""
    size = len(labelled)
    if not delay:
        return np.arange(size), (PREDICT + LEARN * labelled).astype(np.uint8)
    delay = min(delay, size)
    arriving = np.flatnonzero(labelled[: size - delay])
    order = np.argsort(np.concatenate([np.arange(size), arriving + delay]), kind="stable")
    positions = np.concatenate([np.arange(size), arriving])
    return positions[order], np.where(order < size, PREDICT, LEARN).astype(np.uint8)
