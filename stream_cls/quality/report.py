"""The figures that describe a model at one moment."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ClassReport:
    label: str
    labels_learned: float
    support: int  # Labels in the window.
    precision: float
    recall: float


@dataclass(frozen=True)
class Report:
    """Quality is over the window of recent labels. A figure with nothing to go on is 0."""

    model_version: int
    window: int  # Labels in it now.
    accuracy: dict[str, float]  # "served", then each model. In multi-label mode, of the exact set.
    macro_f1: float
    micro_f1: float
    log_loss: float
    calibration_error: float
    coverage: float  # The share that got an answer other than null.
    answered_accuracy: float  # Among those.
    abstain_below: float  # The least confidence that gets an answer now.
    audit_labels: int  # Recent labels of documents that were drawn at random for review.
    audit_accuracy: float  # Among those.
    scored: int  # Labels since the model began.
    scored_right: int
    models: list[str]  # Those that could serve.
    serving: str  # The name of the model whose answers are published.
    classes: list[ClassReport]  # In order of first appearance.
    table_rows: int
    table_capacity: int
    table_bytes: int
    drifts: dict[str, int]  # Verdicts since the model began: "per_class", and "error_rate".
