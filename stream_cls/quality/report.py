"""The figures that describe a model at one moment."""

from dataclasses import dataclass

from stream_cls.quality.window import Entries


@dataclass(frozen=True)
class ClassReport:
    label: str
    labels_learned: float
    support: int  # Labels in the window.
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class LabelWarning:
    """Something about the labels that holds now."""

    kind: str
    message: str


@dataclass(frozen=True)
class Report:
    """Quality is over the window of recent labels. A figure with nothing to go on is None."""

    model_version: int
    window: int  # Its labels whose answers were served. All but the models' own accuracy rests on those.
    confirmed: int  # With `quality.confirm_after_seconds` it holds answers, and so many are right by silence.
    accuracy: dict[str, float | None]  # "served", then each model. In multi-label mode, of the exact set.
    macro_f1: float | None
    micro_f1: float | None
    log_loss: float | None
    calibration_error: float | None
    coverage: float | None  # The share that got an answer other than null.
    answered_accuracy: float | None  # Among those.
    abstain_below: float  # The least confidence that gets an answer now.
    audit_labels: int  # Recent labels of documents that were drawn at random for review.
    audit_accuracy: float | None  # Among those.
    scored: int  # Labels of served answers since the model began.
    scored_right: int
    models: list[str]  # Those that could serve.
    serving: str  # The name of the model whose answers are published.
    classes: list[ClassReport]  # In order of first appearance.
    class_names: dict[
        int, str
    ]  # By id, all that a prediction can say. A rule may force what was never taught.
    entries: Entries  # The window itself.
    table_rows: int
    table_capacity: int
    table_bytes: int
    drifts: dict[str, int]  # Detections since the model began: "per_class", and "error_rate".
    set_aside: dict[str, int]  # Labels that were not learned at once and in full, by reason.
    atypical: dict[str, int]  # Labels that came "lopsided", or as a "complaint".
    on_probation: int  # Labels that wait for their class now.
    held_back: int  # Labels that wait for a dispute to end now.
    warnings: list[LabelWarning]
    pending_erasures: int  # Ids that are yet to be removed from the model and the stores.
