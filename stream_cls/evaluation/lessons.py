"""The order of learning, in one pass or several."""

from collections.abc import Callable, Iterator

import numpy as np

from stream_cls.batch import Ints, Operations
from stream_cls.engine import Learner, direct_operations
from stream_cls.evaluation.examples import Examples

_BATCH = 4096
_KEPT_BACK = 0.1


def batches(rows: Ints, size: int = _BATCH) -> Iterator[Ints]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def operations_for(learner: Learner, examples: Examples, rows: Ints) -> Operations:
    documents, labels = examples.documents.take(rows), examples.labels.take(rows)
    return direct_operations(learner.serial, documents, labels, examples.weights[rows])


def teach(
    learner: Learner, examples: Examples, rows: Ints, learn: Callable[[Ints], Ints], passes: int, seed: int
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

    cut = len(rows) - int(_KEPT_BACK * len(rows))
    learned = learn(rows[:cut])
    for _ in range(passes - 2):
        rehearse(learned)
    learned = np.concatenate([learned, learn(rows[cut:])])
    if passes > 1:
        rehearse(learned)
