"""The order of learning, in one pass or several."""

from collections.abc import Callable, Iterator

import numpy as np

from stream_cls.batch import Ints, Operations
from stream_cls.engine import Learner, direct_operations
from stream_cls.evaluation.examples import Examples

_BATCH = 4096
_RESERVED_SHARE = 0.1


def batches(rows: Ints, size: int = _BATCH) -> Iterator[Ints]:
    return (rows[start : start + size] for start in range(0, len(rows), size))


def operations_for(learner: Learner, examples: Examples, rows: Ints) -> Operations:
    documents, labels = examples.documents.take(rows), examples.labels.take(rows)
    return direct_operations(learner, documents, labels, examples.weights[rows])


def teach(
    learner: Learner, examples: Examples, rows: Ints, learn: Callable[[Ints], Ints], passes: int, seed: int
) -> None:
    """Give each row to `learn` once, which returns those that were new, and rehearse those in later passes.

    A rehearsal changes only the log-linear weights, so counts and quality figures see an example once.
    It makes the weights surer than the blend expects. The last rows are therefore learned after all
    rehearsals, and the blend is fitted again on answers that the weights have not seen.
    """
    cut = len(rows) - int(_RESERVED_SHARE * len(rows)) if passes > 1 else len(rows)
    learned, random = learn(rows[:cut]), np.random.default_rng(seed)
    for _ in range(passes - 1):
        for batch in batches(random.permutation(learned)):
            learner.rehearse(operations_for(learner, examples, batch))
    learn(rows[cut:])
