"""All settings."""

from typing import Annotated, Any

from msgspec import Meta, structs

from stream_cls.settings.decide import AbstainSettings, PredictionSettings, QualitySettings, ReviewSettings
from stream_cls.settings.features import EncoderSettings, FeatureSettings
from stream_cls.settings.input import InputSettings
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.settings.model import (
    DriftSettings,
    LogisticSettings,
    ModelSettings,
    NaiveBayesSettings,
    WeightingSettings,
)
from stream_cls.settings.process import (
    GroupSettings,
    HttpSettings,
    LogSettings,
    MetricsSettings,
    StateSettings,
)
from stream_cls.settings.retention import ExamplesSettings, JoinSettings
from stream_cls.settings.rules import Rule
from stream_cls.settings.section import Scope, Section, scope

MAX_LABELS_PER_ANSWER = 16


class Settings(Section, frozen=True):
    input: Annotated[InputSettings, scope(Scope.STREAM)] = InputSettings()
    features: Annotated[FeatureSettings, scope(Scope.FIXED, per_model=True)] = FeatureSettings()
    encoder: Annotated[EncoderSettings, scope(Scope.REMEMBERED, per_model=True)] = EncoderSettings()
    rules: Annotated[tuple[Rule, ...], scope(Scope.LIVE)] = ()  # But those that are features are fixed.
    weighting: Annotated[WeightingSettings, scope(Scope.FIXED, per_model=True)] = WeightingSettings()
    model: Annotated[ModelSettings, scope(Scope.LIVE, per_model=True)] = ModelSettings()
    naive_bayes: Annotated[NaiveBayesSettings, scope(Scope.REMEMBERED, per_model=True)] = NaiveBayesSettings()
    logistic: Annotated[LogisticSettings, scope(Scope.REMEMBERED, per_model=True)] = LogisticSettings()
    drift: Annotated[DriftSettings, scope(Scope.LIVE, per_model=True)] = DriftSettings()
    shadows: Annotated[
        dict[str, dict[str, Any] | bool],
        Meta(description="By name, the settings in which a shadow model differs; `false` removes one."),
        scope(Scope.REMEMBERED),
    ] = {}
    prediction: Annotated[PredictionSettings, scope(Scope.LIVE)] = PredictionSettings()
    abstain: Annotated[AbstainSettings, scope(Scope.LIVE)] = AbstainSettings()
    review: Annotated[ReviewSettings, scope(Scope.LIVE)] = ReviewSettings()
    quality: Annotated[QualitySettings, scope(Scope.LIVE)] = QualitySettings()
    join: Annotated[JoinSettings, scope(Scope.STREAM)] = JoinSettings()
    examples: Annotated[ExamplesSettings, scope(Scope.STREAM)] = ExamplesSettings()
    state: Annotated[StateSettings, scope(Scope.PROCESS)] = StateSettings()
    kafka: Annotated[KafkaSettings, scope(Scope.PROCESS)] = KafkaSettings()
    http: Annotated[HttpSettings, scope(Scope.PROCESS)] = HttpSettings()
    group: Annotated[GroupSettings, scope(Scope.PROCESS)] = GroupSettings()
    metrics: Annotated[MetricsSettings, scope(Scope.PROCESS)] = MetricsSettings()
    log: Annotated[LogSettings, scope(Scope.PROCESS)] = LogSettings()

    def __post_init__(self) -> None:
        if self.model.multi_label and self.abstain != AbstainSettings():
            raise ValueError(
                "abstain cannot be set with model.multi_label; raise prediction.thresholds instead"
            )
        if self.model.multi_label and self.naive_bayes.variant == "interpolated":
            raise ValueError("naive_bayes.variant cannot be interpolated with model.multi_label")

    @property
    def event_fields(self) -> tuple[str, ...]:
        """The fields beside title and text that are part of a document, in the order of its parts."""
        in_rules = (field for rule in self.rules for field in rule.event_fields)
        return tuple(sorted({*self.features.fields, *in_rules}))

    @property
    def encodes(self) -> bool:
        """Whether any model has a sentence encoder, so that a document takes milliseconds."""
        shadows = (each for each in self.shadows.values() if isinstance(each, dict))
        own = (each.get("features.encoder") or each.get("features", {}).get("encoder") for each in shadows)
        return bool(self.features.encoder) or any(own)

    @property
    def kafka_for_reading(self) -> KafkaSettings:
        """With an encoder, polls are short, because each must be worked through within one transaction."""
        short = {"max_poll_records": 100} if self.encodes else {}
        return structs.replace(self.kafka, consumer_options=short | self.kafka.consumer_options)

    @property
    def answer_width(self) -> int:
        """The most labels that one prediction gives."""
        return MAX_LABELS_PER_ANSWER if self.model.multi_label else 1
