"""What is left of an outcome when its records are history."""

import dataclasses

import numpy as np

from stream_cls.batch import AUDITED, DOUBTED, PREDICT, UNSERVED
from stream_cls.engine import Outcome


def withheld(outcome: Outcome) -> Outcome:
    """Drop the predictions and reviews, also for those who count or watch. Dead letters stay."""
    decisions, none = outcome.decisions, slice(0)
    flags = decisions.answers.flags & ~np.uint8(DOUBTED | AUDITED) | np.uint8(UNSERVED)
    return dataclasses.replace(
        outcome,
        predictions=outcome.predictions.take(none),
        records=outcome.records[none],
        reviews=outcome.reviews.take(none),
        decisions=dataclasses.replace(
            decisions,
            actions=decisions.actions & ~np.uint8(PREDICT),
            answers=decisions.answers._replace(flags=flags),
        ),
    )
