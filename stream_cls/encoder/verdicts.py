"""Loss, and right or wrong, by the same definitions as for the word model. `truth` is 1 for a true class."""

import numpy as np

from stream_cls.batch import LEAST_PROBABILITY, Doubles
from stream_cls.encoder.mixture import DESCRIPTION, HEAD


def judge(
    p: Doubles, truth: Doubles, missing: int, multi_label: bool, may_be_empty: bool
) -> tuple[float, bool]:
    """Return the log loss, and whether the answer was right. `missing` true classes were not in play."""
    said = p >= 0.5 if multi_label else np.zeros(len(p), np.bool_)
    if len(p) and not (multi_label and may_be_empty):
        said[p.argmax()] = True
    given = np.where(truth, p, 1 - p) if multi_label else p[truth > 0]
    loss = -np.log(np.maximum(given, LEAST_PROBABILITY)).sum() - missing * np.log(LEAST_PROBABILITY)
    return float(loss), not missing and bool((said == truth).all())


def leader_is_right(inputs: Doubles, truth: Doubles) -> bool:
    """Is the class that the encoder alone puts first a true one?"""
    return len(truth) > 0 and bool(truth[(inputs[HEAD] + inputs[DESCRIPTION]).argmax()])
