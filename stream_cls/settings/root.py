"""All settings."""

import re
from collections.abc import Sequence
from pathlib import PurePath
from typing import Annotated, Any

import msgspec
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
from stream_cls.settings.registry import RegistrySettings
from stream_cls.settings.retention import ExamplesSettings, JoinSettings
from stream_cls.settings.rules import Rule
from stream_cls.settings.section import Scope, Section, scope
from stream_cls.settings.teacher import TeacherSettings

MAX_LABELS_PER_ANSWER = 16
ALL_FIELDS = "*"

_PARTITION = re.compile(r"([\w.-]+)/(\d+)")


def partition_of(source: str) -> tuple[str, int] | None:
    """Return the topic and the partition that a source of records is, or None for a file."""
    found = _PARTITION.fullmatch(source)
    return (found[1], int(found[2])) if found else None


class Settings(Section, frozen=True):
    input: Annotated[InputSettings, scope(Scope.STREAM)] = InputSettings()
    inputs: Annotated[
        dict[str, dict[str, Any] | bool],
        Meta(
            description="For a named topic or file, keys that override `[input]`. Set a name to `false` to "
            "remove it."
        ),
        scope(Scope.STREAM),
    ] = {}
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
        Meta(
            description="For each named shadow model, the settings that differ. Set a name to `false` to "
            "remove it."
        ),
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
    registry: Annotated[RegistrySettings, scope(Scope.PROCESS)] = RegistrySettings()
    teacher: Annotated[TeacherSettings, scope(Scope.PROCESS)] = TeacherSettings()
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
        for name in self.inputs:
            self._mapping_of(name)

    def entry_for(self, source: str) -> str | None:
        """Return the name in `inputs` for a topic, a `topic/partition`, or a file by its path or its name."""
        partition = partition_of(source)
        names = source, partition[0] if partition else PurePath(source).name
        return next((name for name in names if self.inputs.get(name)), None)

    def for_input(self, source: str) -> "Settings":
        """Return the settings whose `input` is that of one source."""
        if not self.inputs:
            return self
        return structs.replace(self, input=self._mapping_of(self.entry_for(source)), inputs={})

    def narrowed_to(self, source: str) -> "Settings":
        """As `for_input`, but `inputs` keeps the source's entry, so that advice can name it."""
        entry = self.entry_for(source)
        return structs.replace(self.for_input(source), inputs={entry: self.inputs[entry]} if entry else {})

    def for_labels(self, sources: Sequence[str] = ()) -> "Settings":
        """Return the settings by which a label for the documents of these sources is written.

        They are those of the input that takes labels or, if none does, `[input]` in its plain form.
        """
        name = self.label_input([*sources, *(name for name, own in self._entries if own.get("writable"))])
        if name is not None:
            return self.for_input(name)
        plain = structs.replace(self.input, envelope="", skip_when="", retract_when="", erase_when="")
        return structs.replace(self, input=plain, inputs={})

    def label_input(self, sources: Sequence[str]) -> str | None:
        """Return the first source that is marked as writable, or else the first that can take labels."""
        mappings = {source: self._mapping_of(self.entry_for(source)) for source in sources}
        able = [source for source, mapping in mappings.items() if mapping.takes_labels]
        return min(able, key=lambda source: not mappings[source].writable, default=None)

    @property
    def _entries(self) -> list[tuple[str, dict[str, Any]]]:
        return [(name, own) for name, own in self.inputs.items() if isinstance(own, dict)]

    def _mapping_of(self, name: str | None) -> InputSettings:
        own = name is not None and self.inputs[name]
        if own is True:
            raise ValueError(f'inputs."{name}" must be a table of settings, or false')
        if not own:
            return self.input
        try:
            return msgspec.convert(structs.asdict(self.input) | own, InputSettings, strict=False)
        except msgspec.ValidationError as error:
            raise ValueError(f'inputs."{name}": {error}') from None

    @property
    def fields_read(self) -> tuple[str, ...]:
        """Every field that is read under `input`, named from the top of the record."""
        further = (*self.event_fields, *(name for name in self.prediction.keep_fields if name != ALL_FIELDS))
        own = (*self.input.text_fields, *self.input.field_names.values())
        return tuple(dict.fromkeys((*self.input.condition_fields, *map(self.input.within, further), *own)))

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
