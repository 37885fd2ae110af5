"""Sets the labels of a batch beside the answers that their documents were served."""

from typing import NamedTuple

import numpy as np

from stream_cls.batch import ABSTAINED, LEARN, Answers, Flags, Ints
from stream_cls.engine.output import Outcome
from stream_cls.engine.targets import Targets


class Scored(NamedTuple):
    """One entry for each label."""

    rows: Ints  # Of the operations.
    served: Answers
    right: Flags  # The answer was exactly the labels, and no abstention.


def score_labels(outcome: Outcome, first: int = 0) -> Scored:
    """Mark the operations from `first` on."""
    operations, decisions, classes = outcome.plan.operations, outcome.decisions, outcome.classes
    rows = first + np.flatnonzero((decisions.actions[first:] & LEARN > 0) & (operations.served[first:] >= 0))
    recalled = operations.recalled._replace(classes=classes.current_ids(operations.recalled.classes))
    served = decisions.answers.followed_by(recalled).take(operations.served[rows])
    truths = Targets.of(operations.labels.take(rows), classes).ids(slice(None))
    said = served.classes * (served.flags & ABSTAINED == 0)[:, None]
    hits = ((said[:, :, None] == truths[:, None, :]).any(axis=2) & (said != 0)).sum(axis=1)
    right = (hits == np.count_nonzero(truths, axis=1)) & (hits == np.count_nonzero(said, axis=1))
    return Scored(rows, served, right)
