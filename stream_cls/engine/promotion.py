"""Whether a shadow is fit to serve, beside the model that serves now."""

import math
from typing import NamedTuple

import numpy as np

from stream_cls.engine.candidates import Candidate
from stream_cls.engine.learner import Learner
from stream_cls.errors import StateError

_AMPLE_LABELS = 50  # Of one class. More of it make up for no other class.
_TOLERATED_LOSS = 0.01  # Of accuracy.
_STANDARD_ERRORS = 2


class Comparison(NamedTuple):
    scores: str  # Both models', as a sentence.
    objection: str | None


def compare(learner: Learner, name: str) -> Comparison:
    """Score a model and the serving one on the recent labels that both have seen.

    There is never an objection to the main model, since it is the way back from a shadow.
    """
    proposed, serving = candidate_named(learner, name), learner.served_by
    entries = learner.scorecard.recent.entries()
    hits = entries.hits[entries.serials > max(proposed.began, serving.began)]
    new, old = (hits >> each.bit & 1 for each in (proposed, serving))
    if len(hits):
        scores = (
            f"Accuracy over the last {len(hits):,} labels: {name} {new.mean():.1%}, "
            f"{learner.serving} {old.mean():.1%}."
        )
    else:
        scores = f"No label has scored both {name} and {learner.serving}."
    if name == learner.settings.model.kind:
        return Comparison(scores, None)
    if (known := _experience(serving)) > 0 and _experience(proposed) <= known / 2:
        return Comparison(scores, f"{name} has learned too little")
    # McNemar's test: only the labels on which the two differ tell them apart.
    loss, standard_error = int((old - new).sum()), math.sqrt(np.count_nonzero(old != new))
    if loss - _STANDARD_ERRORS * standard_error > _TOLERATED_LOSS * len(hits):
        return Comparison(scores, f"{name} scores clearly worse")
    return Comparison(scores, None)


def candidate_named(learner: Learner, name: str) -> Candidate:
    if name not in learner.candidates:
        raise StateError(f"there is no model {name!r}; the models are {', '.join(learner.candidates)}")
    return learner.candidates[name]


def _experience(candidate: Candidate) -> float:
    """Count labels class by class, since a shadow can score well on a stretch that lacks most classes."""
    return float(np.minimum(candidate.model.columns.labels, _AMPLE_LABELS).sum())
