"""From scores to probabilities, the gradients of the losses, and how a label scores a prediction.

`live` is positive for classes in play.
"""

import numpy as np

from stream_cls.batch import LEAST_PROBABILITY, NO_CLASS, Floats, Int32s
from stream_cls.compiled import inlined
from stream_cls.compiled.intrinsics import trailing_zeros
from stream_cls.models.arrays import LIKELIHOODS, LOGITS, Work
from stream_cls.models.hyperparameters import Hyperparameters
from stream_cls.models.simd import (
    LANES,
    bits_above,
    exp,
    largest,
    load,
    log,
    maximum,
    scalar_log,
    spread,
    store,
    total,
    where_above,
)

_LOWEST = -3e38


@inlined
def _highest(scores: Floats, live: Floats) -> np.float32:
    best = spread(_LOWEST)
    for c in range(0, len(live), LANES):
        best = maximum(best, where_above(load(live, c), 0, load(scores, c), _LOWEST))
    return np.float32(largest(best))


@inlined
def argmax(scores: Floats, live: Floats) -> int:
    best = _highest(scores, live)
    for c in range(0, len(live), LANES):
        found = bits_above(load(live, c), 0) & ~bits_above(best, load(scores, c))
        if found:
            return int(c + trailing_zeros(found))
    return NO_CLASS


@inlined
def likeliest(probabilities: Floats, live: Floats, targets: Int32s, multi_label: bool) -> int:
    """Under a softmax that is mostly the label, with more than half, which spares looking at the others."""
    if len(targets) and not multi_label and probabilities[targets[0]] > 0.51:
        return int(targets[0])
    return argmax(probabilities, live)


@inlined
def _softmax(scores: Floats, live: Floats, result: Floats) -> None:
    """p[c] = exp(s[c]) / Σ_k exp(s[k]), and 0 for a class out of play."""
    shift, odds = _highest(scores, live), spread(0)
    for c in range(0, len(live), LANES):
        each = exp(where_above(load(live, c), 0, load(scores, c) - shift, _LOWEST))
        store(result, c, each)
        odds += each
    inverse = np.float32(1) / max(total(odds), np.float32(1))
    for c in range(0, len(live), LANES):
        store(result, c, load(result, c) * inverse)


@inlined
def _sigmoids(scores: Floats, live: Floats, result: Floats) -> None:
    """p[c] = 1 / (1 + exp(-s[c])), and 0 for a class out of play."""
    for c in range(0, len(live), LANES):
        p = 1 / (1 + exp(0 - maximum(load(scores, c), -40)))
        store(result, c, where_above(load(live, c), 0, p, 0))


@inlined
def probabilities_of(scores: Floats, live: Floats, multi_label: bool, result: Floats) -> None:
    if multi_label:
        _sigmoids(scores, live, result)
    else:
        _softmax(scores, live, result)


@inlined
def log_gradient(
    scores: Floats, live: Floats, targets: Int32s, margin: float, each_alone: bool, gradient: Floats
) -> None:
    """g = p(s - margin · y) - y, where y marks the targets."""
    for c in range(0, len(live), LANES):
        store(gradient, c, load(scores, c))
    for c in targets:
        gradient[c] -= margin
    probabilities_of(gradient, live, each_alone, gradient)
    for c in targets:
        gradient[c] -= 1


@inlined
def hinge_gradient(
    scores: Floats, live: Floats, targets: Int32s, margin: float, each_alone: bool, gradient: Floats
) -> None:
    """The gradient of max(0, margin + s[best rival] - s[y]) or, each alone, Σ_c max(0, margin ∓ s[c])."""
    if each_alone:
        for c in range(len(live)):
            gradient[c] = live[c] > 0 and scores[c] > -margin
        for c in targets:
            gradient[c] = -1 if scores[c] <= margin else 0
        return
    y, rival = targets[0], NO_CLASS
    for c in range(len(live)):
        gradient[c] = 0
        if c != y and live[c] > 0 and (rival == NO_CLASS or scores[c] > scores[rival]):
            rival = c
    if rival != NO_CLASS and scores[y] - scores[rival] <= margin:
        gradient[y], gradient[rival] = -1, 1


@inlined
def _judge_one_label(work: Work, target: int, top: int, blends: bool) -> tuple[float, int]:
    """Return the log loss and the bits of `Scores.hits`."""
    if target == NO_CLASS:
        return float(-scalar_log(LEAST_PROBABILITY)), 0
    hits = int(top == target)
    if blends:
        hits |= int(argmax(work.inputs[LOGITS], work.live) == target) << 1
        hits |= int(argmax(work.inputs[LIKELIHOODS], work.live) == target) << 2
    return float(-scalar_log(max(work.probabilities[target], LEAST_PROBABILITY))), hits


@inlined
def _judge_many_labels(work: Work, targets: Int32s, top: int, may_be_empty: bool) -> tuple[float, int]:
    """Return the log loss summed over classes, and 1 if those at 0.5 or more are exactly the targets."""
    p, losses, said, hits = work.probabilities, spread(0), 0, 0
    for c in range(0, len(p), LANES):
        losses += log(maximum(1 - load(p, c), LEAST_PROBABILITY))
    loss = -float(total(losses))
    for c in range(len(p)):
        said += p[c] >= 0.5 or (c == top and not may_be_empty)
    for c in targets:
        loss += float(scalar_log(max(1 - p[c], LEAST_PROBABILITY)) - scalar_log(max(p[c], LEAST_PROBABILITY)))
        hits += p[c] >= 0.5 or (c == top and not may_be_empty)
    return loss, int(said == hits == len(targets))


@inlined
def judge(params: Hyperparameters, may_be_empty: bool, targets: Int32s, work: Work) -> tuple[float, int]:
    top = likeliest(work.probabilities, work.live, targets, params.multi_label)
    if params.multi_label:
        return _judge_many_labels(work, targets, top, may_be_empty)
    return _judge_one_label(work, targets[0] if len(targets) else NO_CLASS, top, params.blends)
