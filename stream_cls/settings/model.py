"""What is learned, and how."""

from typing import Annotated, Literal

from msgspec import Meta

from stream_cls.settings.section import Scope, Section, scope

Share = Annotated[float, Meta(ge=0, le=1)]


class ModelSettings(Section, frozen=True):
    """The model as a whole."""

    kind: Annotated[
        Literal["blend", "naive_bayes", "logistic"],
        Meta(description="Naive Bayes, the log-linear model, or a learned mixture of the two."),
        scope(Scope.FIXED, per_model=True),
    ] = "blend"
    multi_label: Annotated[
        bool,
        Meta(description="Give each document any number of labels."),
        scope(Scope.FIXED),
    ] = False
    memory_mib: Annotated[
        float,
        Meta(ge=1, le=65_536, description="The memory for features. Beyond it, the rarest are dropped."),
        scope(Scope.REMEMBERED, per_model=True),
    ] = 128.0
    max_classes: Annotated[
        int,
        Meta(ge=1, le=10_000, description="A label that would add a class past this is a dead letter."),
        scope(Scope.LIVE),
    ] = 2000
    allowed_labels: Annotated[
        tuple[str, ...],
        Meta(description="If not empty, any other label is a dead letter."),
        scope(Scope.LIVE),
    ] = ()
    class_weights: Annotated[
        dict[str, Annotated[float, Meta(ge=1e-6, le=1e6)]],
        Meta(description="For each label, a factor on its odds."),
    ] = {}
    balance: Annotated[
        Share | None,
        Meta(
            description="Divide each class's odds by its size to this power. Unset: 0.2 for a single-label "
            "blend, otherwise 0."
        ),
    ] = None
    min_known_share: Annotated[
        Share,
        Meta(description="Confidence shrinks for a text with less than this share of known features."),
    ] = 0.05
    half_life_labels: Annotated[
        int,
        Meta(
            ge=0,
            le=10**12,
            description="What was learned counts half after this many labels. 0 is off.",
        ),
    ] = 0
    lexicon_words: Annotated[
        int,
        Meta(ge=0, le=1_000_000, description="How many common words are stored for `inspect` to show."),
        scope(Scope.LIVE),
    ] = 30_000
    frozen: Annotated[
        bool, Meta(description="Learn nothing, but go on predicting and scoring."), scope(Scope.LIVE)
    ] = False


class WeightingSettings(Section, frozen=True):
    """How counts become the values that the log-linear model and the blend read."""

    term: Annotated[
        Literal["log", "presence", "count", "frequency"],
        Meta(
            description="A count n becomes n (`count`), n over the total (`frequency`), 1 + ln n (`log`) or"
            " 1 (`presence`)."
        ),
    ] = "log"
    idf_power: Annotated[
        float,
        Meta(ge=0, le=2, description="The power of the inverse document frequency: 1 is TF-IDF, 0 is none."),
    ] = 0.5
    specificity: Annotated[
        bool, Meta(description="Give more weight to features that occur in few classes.")
    ] = True
    normalise: Annotated[bool, Meta(description="Scale each document to Euclidean length 1.")] = True
    min_df: Annotated[
        int,
        Meta(ge=0, le=10**6, description="Ignore features that are in fewer labelled documents than this."),
    ] = 0
    max_df: Annotated[
        Share, Meta(description="Ignore features that are in a larger share of labelled documents.")
    ] = 1.0


class NaiveBayesSettings(Section, frozen=True):
    """Naive Bayes, alone or in the blend."""

    variant: Annotated[
        Literal["interpolated", "multinomial", "complement"] | None,
        Meta(description="How counts become scores. Unset: interpolated in the blend, multinomial alone."),
    ] = None
    counts: Annotated[
        Literal["presence", "count"],
        Meta(description="Count a feature once a document, or each time that it occurs."),
        scope(Scope.FIXED, per_model=True),
    ] = "presence"
    alpha: Annotated[
        float, Meta(ge=1e-6, le=1e3, description="Add-α smoothing, for multinomial and complement.")
    ] = 0.1


class LogisticSettings(Section, frozen=True):
    """The log-linear model, alone or in the blend."""

    loss: Annotated[
        Literal["log", "hinge"], Meta(description="Log loss gives logistic regression; hinge, a linear SVM.")
    ] = "log"
    margin: Annotated[
        float, Meta(ge=0, le=100, description="How far training tries to put the true class ahead.")
    ] = 2.0
    optimiser: Annotated[
        Literal["adagrad", "sgd", "rmsprop", "adam", "adamw"],
        Meta(description="How a step is sized."),
        scope(Scope.FIXED, per_model=True),
    ] = "adagrad"
    rate: Annotated[
        Annotated[float, Meta(gt=0, le=1000)] | None,
        Meta(description="The learning rate. Unset: 2.1, but 0.05 for RMSProp and 0.3 for Adam(W)."),
    ] = None
    schedule: Annotated[
        Literal["constant", "inverse_sqrt", "inverse"],
        Meta(description="Multiply the rate by 1, 1/u or 1/√u, where u = 1 + steps / schedule_steps."),
    ] = "constant"
    schedule_steps: Annotated[int, Meta(ge=1, le=10**12, description="The time scale of the schedule.")] = (
        10_000
    )
    rarity_power: Annotated[Share, Meta(description="How much faster rare classes learn. 0 is off.")] = 0.25
    bias_rate: Annotated[
        float, Meta(ge=0, le=1000, description="The learning rate of each class's bias, by plain SGD.")
    ] = 0.0
    batch_size: Annotated[
        int, Meta(ge=1, le=100_000, description="Step on the mean gradient of this many examples.")
    ] = 1
    l2: Annotated[float, Meta(ge=0, le=1, description="The L2 penalty; for AdamW, the weight decay.")] = 1e-5
    l1: Annotated[float, Meta(ge=0, le=1, description="The L1 penalty, which makes weights exactly 0.")] = 0.0
    min_gradient: Annotated[
        Share, Meta(description="Leave a class's weights alone when its gradient is no larger than this.")
    ] = 0.02


class DriftSettings(Section, frozen=True):
    """Noticing that labels have changed their meaning."""

    forget: Annotated[
        bool | None,
        Meta(
            description="Hold back labels that keep contradicting the model, and relearn the class if they "
            "continue. Unset: on only for the blend, whose confidences are calibrated."
        ),
    ] = None
    threshold: Annotated[
        float, Meta(gt=0, le=1e6, description="The evidence needed to hold them back. A label adds up to 2.")
    ] = 5.0
    detector: Annotated[
        Literal["page_hinkley", "hddm_a", "none"],
        Meta(description="The river test that reports a rising error rate."),
    ] = "page_hinkley"
