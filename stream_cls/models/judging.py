"""What a label says about the scores that came before it: the loss, and right or wrong."""

from stream_cls.batch import LEAST_PROBABILITY, NO_CLASS, Int32s
from stream_cls.compiled import inlined
from stream_cls.models.arrays import LIKELIHOODS, LOGITS, Work
from stream_cls.models.lanes import LANES, load, log, maximum, scalar_log, spread, total
from stream_cls.models.losses import argmax
from stream_cls.models.recipe import Recipe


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
def judge(recipe: Recipe, may_be_empty: bool, targets: Int32s, work: Work) -> tuple[float, int]:
    top = argmax(work.probabilities, work.live)
    if recipe.multi_label:
        return _judge_many_labels(work, targets, top, may_be_empty)
    return _judge_one_label(work, targets[0] if len(targets) else NO_CLASS, top, recipe.blends)
