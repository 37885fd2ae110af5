"""The models that learn from the stream: the main one, named after its kind, and its shadows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from stream_cls.batch import Documents, Features, Snapshot
from stream_cls.engine.compatibility import check_compatible
from stream_cls.errors import SettingsError
from stream_cls.features import Featuriser
from stream_cls.models.arrays import WORD_HITS
from stream_cls.models.head import Head
from stream_cls.models.model import WordModel
from stream_cls.settings import Settings, changed
from stream_cls.settings.loading import flatten
from stream_cls.settings.stored import PER_MODEL, describe, setting_of, settings_from

MAX_SHADOWS = 16
ENCODER_BIT = 61  # This bit and the next are for the one encoder whose accuracy is reported.
_RESERVED_NAMES = ("served", "blend", "logistic", "naive_bayes", "encoder")

ByModel = dict[str, Features]


@dataclass
class Candidate:
    settings: Settings
    featuriser: Featuriser
    head: Head
    model: WordModel  # The head, or what that wraps.
    bit: int  # Its first bit among a label's `hits`.
    began: int  # The serial of the last label before its time.
    is_late: bool  # It has yet to learn those from the examples log.

    @property
    def encodes(self) -> bool:
        return bool(self.settings.features.encoder)

    def drop_vectors_through(self, serial: int) -> None:
        """An erasure cannot tell whose the vectors are of the labels that the examples log no longer has."""
        if self.encodes:
            from stream_cls.encoder.head import EncoderHead

            if isinstance(self.head, EncoderHead) and self.head.ensemble.neighbours:
                self.head.ensemble.neighbours.drop_through(serial)

    def snapshot(self) -> Snapshot:
        return {
            "settings": describe(self.settings),
            "features": self.featuriser.snapshot(),
            "model": self.head.snapshot(),
            "bit": self.bit,
            "began": self.began,
            "is_late": self.is_late,
        }


def build_candidates(
    settings: Settings, stored: Snapshot, classes: int, serial: int, rank: int, like: Sequence[Candidate]
) -> dict[str, Candidate]:
    """Open the stored models that the settings still name, and start the others blank.

    A blank one takes its word lists and its encoder's revision from a model `like` it, where it has the
    same settings for those: the files that they came from may have changed.
    """
    wanted = {settings.model.kind: settings} | _shadow_settings(settings)
    taken = {stored[name]["bit"] for name in wanted if name in stored}
    free_bits = (bit for bit in range(0, 63, WORD_HITS) if bit not in taken)
    candidates: dict[str, Candidate] = {}
    for name, own in wanted.items():
        kept = stored.get(name)
        if kept:
            check_compatible(
                settings_from(kept["settings"]), own, "" if own is settings else f"shadows.{name}."
            )
        model = WordModel(own, kept and kept["model"])
        sources = kept or _sources(own, like)
        head = _head_over(model, own, sources.get("model"))
        if not kept:
            model.decay.scale(0, rank, 0)
            for _ in range(classes):
                head.add_class(rank)
        twins = (each.featuriser for each in candidates.values() if each.settings.features == own.features)
        featuriser = next(twins, None) or Featuriser(own, sources.get("features"))
        bit, began = (kept["bit"], kept["began"]) if kept else (next(free_bits), serial)
        is_late = kept.get("is_late", False) if kept else serial > 0
        candidates[name] = Candidate(own, featuriser, head, model, bit, began, is_late)
    return candidates


def _sources(settings: Settings, like: Sequence[Candidate]) -> Snapshot:
    sources: Snapshot = {}
    for each in reversed(like):
        theirs = each.settings
        if theirs.features == settings.features:
            sources["features"] = each.featuriser.snapshot()
        if each.encodes and (theirs.features.encoder, theirs.encoder) == (
            settings.features.encoder,
            settings.encoder,
        ):
            sources["model"] = {"encoder": {"identity": each.head.snapshot()["encoder"]["identity"]}}
    return sources


def _head_over(words: WordModel, settings: Settings, stored: Snapshot | None) -> Head:
    """Choose the head that the settings ask for."""
    if settings.features.encoder:
        from stream_cls.encoder.head import EncoderHead

        return EncoderHead(words, settings, stored)
    return words


def described_labels(candidates: dict[str, Candidate], settings: Settings) -> list[str]:
    """Return the labels of `encoder.descriptions`, which are classes before any event names them."""
    encoding = (each.settings for each in candidates.values() if each.encodes)
    return [label.strip() for each in (settings, *encoding) for label in each.encoder.descriptions]


def _shadow_settings(settings: Settings) -> dict[str, Settings]:
    shadows = {name: changes for name, changes in settings.shadows.items() if changes is not False}
    if len(shadows) > MAX_SHADOWS:
        raise SettingsError(f"shadows: there are {len(shadows)}, and the limit is {MAX_SHADOWS}")
    main = msgspec.structs.replace(settings, shadows={})
    return {
        name: _shadow(main, name, {} if changes is True else changes) for name, changes in shadows.items()
    }


def _shadow(main: Settings, name: str, changes: dict[str, Any]) -> Settings:
    if name in _RESERVED_NAMES or not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name):
        taken = ", ".join(_RESERVED_NAMES)
        raise SettingsError(
            f"shadows.{name}: a name is up to 40 letters, digits, _ or -, and none of {taken}"
        )
    try:
        own = changed(main, changes)
    except SettingsError as error:
        raise SettingsError(f"shadows.{name}: {error}") from None
    for key in flatten(changes):
        if setting_of(key) not in PER_MODEL:
            raise SettingsError(f"shadows.{name}.{key}: all models share this setting")
    if own.event_fields != main.event_fields:
        raise SettingsError(f"shadows.{name}.features.fields: all models read the same event fields")
    return own


def featurise(
    featurisers: Mapping[str, Featuriser], documents: Documents, *, lasting: bool = False
) -> ByModel:
    """Models with the same features share the work."""
    done = {each: each.transform(documents, lasting=lasting) for each in set(featurisers.values())}
    return {name: done[each] for name, each in featurisers.items()}


class Lookahead:
    """Featurises on another thread: it shares nothing with the models, and its results last."""

    def __init__(self, candidates: Mapping[str, Candidate]) -> None:
        settings = {each.featuriser: each.settings for each in candidates.values()}
        twins = {each: Featuriser(own, each.snapshot()) for each, own in settings.items()}
        self._featurisers = {name: twins[each.featuriser] for name, each in candidates.items()}

    def featurise(self, documents: Documents) -> ByModel:
        return featurise(self._featurisers, documents, lasting=True)
