"""Mixes the parts' scores, b = Σ_i θ[i] · inputs[i], and learns θ by AdaGrad on the log loss."""

import numpy as np

from stream_cls.batch import Doubles, Floats
from stream_cls.compiled import inlined
from stream_cls.models.arrays import INPUTS, LIKELIHOODS, LOGITS, PRIORS, WEIGHT, Columns, Work
from stream_cls.models.hyperparameters import COMPLEMENT, NO_BAYES, Hyperparameters
from stream_cls.models.losses import probabilities_of
from stream_cls.models.simd import (
    LANES,
    bits_above,
    load,
    log,
    maximum,
    multiply_add,
    spread,
    store,
    total,
    where_above,
)

THETA, THETA_SQUARES = range(2)
_RATE = 0.1
_MOST_WEIGHT = 3.0  # One heavy label would otherwise shrink all later steps.
_LEAST_TRUST = 0.01  # Not 0, so that the classes keep their order.


def first_mixture(params: Hyperparameters) -> Doubles:
    """A model of one part is the mixture that takes only that part, and never learns."""
    if params.blends:
        theta = (0.8, 0.4, 0.2)
    elif params.bayes == NO_BAYES:
        theta = (1.0, 0.0, 0.0)
    else:
        theta = (0.0, 1.0, float(params.bayes != COMPLEMENT or params.multi_label))
    return np.array([theta, np.ones(INPUTS)])


@inlined
def trust_in(params: Hyperparameters, known_share: float) -> float:
    """Return the factor on the scores: 1, unless the text is nearly all unknown."""
    if known_share >= params.min_known_share:
        return 1.0
    return max((known_share / params.min_known_share) ** 2, _LEAST_TRUST)


@inlined
def _update_priors(params: Hyperparameters, columns: Columns, totals: Doubles, work: Work) -> None:
    smoothing = 1.0 if params.blends or params.multi_label else 0.0
    for c in range(0, len(work.blended), LANES):
        labels, before = load(columns.labels, c), load(work.prior_labels, c)
        if params.multi_label or bits_above(labels, before) | bits_above(before, labels):  # Few have changed.
            others = maximum(totals[WEIGHT] - labels, 0) + 1 if params.multi_label else spread(1)
            store(work.inputs[PRIORS], c, where_above(labels, 0, log((labels + smoothing) / others), 0))
            store(work.prior_labels, c, labels)


@inlined
def mix(
    params: Hyperparameters, mixture: Doubles, columns: Columns, totals: Doubles, trust: float, work: Work
) -> None:
    """p = softmax(trust · (b + ln class weight - handicap - balance · prior)), where prior = ln n[c].

    One class against the rest, the prior is ln(n[c] / (n - n[c])) and p is the sigmoid.
    """
    theta = (
        spread(mixture[THETA, LOGITS]),
        spread(mixture[THETA, LIKELIHOODS]),
        spread(mixture[THETA, PRIORS]),
    )
    _update_priors(params, columns, totals, work)
    logits, likelihoods, priors = work.inputs[LOGITS], work.inputs[LIKELIHOODS], work.inputs[PRIORS]
    for c in range(0, len(work.blended), LANES):
        prior = load(priors, c)
        blended = multiply_add(load(likelihoods, c), theta[1], prior * theta[2])
        blended = multiply_add(load(logits, c), theta[0], blended)
        store(work.blended, c, blended)
        served = blended + load(columns.log_weights, c) - load(columns.handicaps, c) - prior * params.balance
        store(work.probabilities, c, served)
    for c in range(0, len(work.blended) if trust < 1 else 0, LANES):
        served = load(work.probabilities, c)
        doubted = where_above(served, 0, served * trust, served) if params.multi_label else served * trust
        store(work.probabilities, c, doubted)
    probabilities_of(work.probabilities, work.live, params.multi_label, work.probabilities)


@inlined
def learn(mixture: Doubles, beliefs: Floats, target: int, weight: float, work: Work) -> None:
    """h[i] = Σ_c beliefs[c] · inputs[i, c] - inputs[i, y], and θ[i] -= 0.1 · h[i] / √Σ h[i]²."""
    logit = likelihood = prior = spread(0)
    for c in range(0, len(beliefs), LANES):
        belief = load(beliefs, c)
        logit += belief * load(work.inputs[LOGITS], c)
        likelihood += belief * load(work.inputs[LIKELIHOODS], c)
        prior += belief * load(work.inputs[PRIORS], c)
    for i, expected in enumerate((total(logit), total(likelihood), total(prior))):
        slope = min(weight, _MOST_WEIGHT) * (expected - work.inputs[i, target])
        mixture[THETA_SQUARES, i] += slope * slope
        mixture[THETA, i] -= _RATE * slope / np.sqrt(mixture[THETA_SQUARES, i])
