"""Settings in the form that kernels read: plain numbers, with every default resolved."""

from typing import NamedTuple

from stream_cls.settings import Settings

LOG_COUNT, PRESENCE, COUNT, FREQUENCY = range(4)
INTERPOLATED, MULTINOMIAL, COMPLEMENT, NO_BAYES = range(4)
ADAGRAD, SGD, RMSPROP, ADAM, ADAMW = range(5)

_TERMS = {"log": LOG_COUNT, "presence": PRESENCE, "count": COUNT, "frequency": FREQUENCY}
_VARIANTS = {"interpolated": INTERPOLATED, "multinomial": MULTINOMIAL, "complement": COMPLEMENT}
_OPTIMISERS = {"adagrad": ADAGRAD, "sgd": SGD, "rmsprop": RMSPROP, "adam": ADAM, "adamw": ADAMW}
_RATES = {"adagrad": 2.1, "sgd": 2.1, "rmsprop": 0.05, "adam": 0.3, "adamw": 0.3}
_SCHEDULE_POWERS = {"constant": 0.0, "inverse_sqrt": 0.5, "inverse": 1.0}
FADES_PER_HALF_LIFE = 4


class Hyperparameters(NamedTuple):
    multi_label: bool
    blends: bool
    screens: bool
    balance: float
    min_known_share: float
    fade_every: int
    drift_threshold: float
    term: int
    idf_power: float
    specificity: bool
    normalise: bool
    min_df: float
    max_df: float
    bayes: int
    counts_repeats: bool
    alpha: float
    hinge: bool
    margin: float
    optimiser: int
    rate: float
    schedule_power: float
    schedule_steps: int
    rarity_power: float
    bias_rate: float
    batch_size: int
    l2: float
    l1: float
    lazy_penalty: bool
    min_gradient: float


def hyperparameters_of(settings: Settings) -> Hyperparameters:
    """A setting that is unset is stored unset, so what it resolves to here is part of the state's format."""
    model, weighting, bayes, logistic = (
        settings.model,
        settings.weighting,
        settings.naive_bayes,
        settings.logistic,
    )
    # One class against the rest, mixing in Naive Bayes scores gains nothing over reading its counts.
    blends = model.kind == "blend" and not model.multi_label
    variant = _VARIANTS[bayes.variant or ("interpolated" if blends else "multinomial")]
    forgets = model.kind == "blend" if settings.drift.forget is None else settings.drift.forget
    penalised = model.kind != "naive_bayes" and bool(logistic.l1 or logistic.l2)
    return Hyperparameters(
        multi_label=model.multi_label,
        blends=blends,
        screens=model.kind == "blend",
        balance=float(0.2 * blends if model.balance is None else model.balance),
        min_known_share=float(model.min_known_share),
        fade_every=-(-model.half_life_labels // FADES_PER_HALF_LIFE),
        drift_threshold=float(settings.drift.threshold * forgets),
        term=_TERMS[weighting.term],
        idf_power=float(weighting.idf_power),
        specificity=weighting.specificity and model.kind != "naive_bayes",
        normalise=weighting.normalise,
        min_df=float(weighting.min_df),
        max_df=float(weighting.max_df),
        bayes=variant if blends or model.kind == "naive_bayes" else NO_BAYES,
        counts_repeats=bayes.counts == "count",
        alpha=float(bayes.alpha),
        hinge=logistic.loss == "hinge",
        margin=float(logistic.margin),
        optimiser=_OPTIMISERS[logistic.optimiser],
        rate=float(logistic.rate or _RATES[logistic.optimiser]),
        schedule_power=_SCHEDULE_POWERS[logistic.schedule],
        schedule_steps=logistic.schedule_steps,
        rarity_power=float(logistic.rarity_power),
        bias_rate=float(logistic.bias_rate),
        batch_size=logistic.batch_size,
        l2=float(logistic.l2),
        l1=float(logistic.l1),
        lazy_penalty=logistic.optimiser == "sgd" and penalised,
        min_gradient=float(logistic.min_gradient),
    )


def planes_of(settings: Settings) -> tuple[str, ...]:
    """Name the numbers that must be kept for each feature and class. Counts always are."""
    logistic = settings.logistic
    if settings.model.kind == "naive_bayes":
        return ("counts",)
    needed = {
        "counts": True,
        "weights": True,
        "first_moments": logistic.optimiser in ("adam", "adamw"),
        "second_moments": logistic.optimiser in ("rmsprop", "adam", "adamw"),
        "pending": logistic.batch_size > 1,
    }
    return tuple(name for name, is_needed in needed.items() if is_needed)
