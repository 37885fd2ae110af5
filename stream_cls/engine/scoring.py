"""Sets the labels of a batch beside the answers that their documents were served."""

from typing import NamedTuple

import numpy as np

from stream_cls.batch import ABSTAINED, LEARN, Answers, Flags, Ints, Operations
from stream_cls.engine.classes import Classes
from stream_cls.engine.output import Outcome
from stream_cls.engine.targets import Targets
from stream_cls.join.taught import of_people


class Scored(NamedTuple):
    """One entry for each label."""

    rows: Ints  # Of the operations.
    served: Answers
    right: Flags  # The answer was exactly the labels, and no abstention.


def score_labels(outcome: Outcome) -> Scored:
    operations, decisions = outcome.plan.operations, outcome.decisions
    rows = np.flatnonzero((of_people(decisions.actions) & LEARN > 0) & (operations.served >= 0))
    return score_rows(operations, decisions.answers, outcome.classes, rows)


def score_rows(operations: Operations, answers: Answers, classes: Classes, rows: Ints) -> Scored:
    served = answers.followed_by(operations.recalled).take(operations.served[rows])
    served = served._replace(classes=classes.current_ids(served.classes))
    truths = Targets.of(operations.labels.take(rows), classes).ids(slice(None))
    said = served.classes * (served.flags & ABSTAINED == 0)[:, None]
    hits = ((said[:, :, None] == truths[:, None, :]).any(axis=2) & (said != 0)).sum(axis=1)
    right = (hits == np.count_nonzero(truths, axis=1)) & (hits == np.count_nonzero(said, axis=1))
    return Scored(rows, served, right)
