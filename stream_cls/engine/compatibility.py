"""Which settings are stored with a model, and which of them cannot change once it has learned."""

from typing import Any

import msgspec

from stream_cls.batch import Snapshot
from stream_cls.errors import SettingsError, StateError
from stream_cls.models.recipe import planes_of, recipe_of
from stream_cls.settings import Settings, changed
from stream_cls.settings.loading import flatten

MODEL_SECTIONS = ("features", "encoder", "weighting", "model", "naive_bayes", "logistic", "drift")
_STORED_SECTIONS = (*MODEL_SECTIONS, "rules", "shadows", "prediction", "abstain", "review", "quality")
_INHERITED = ("features", "encoder", "weighting", "naive_bayes", "logistic", "shadows")
_INHERITED_OF_MODEL = ("kind", "multi_label", "memory_mib")
_FIXED = (
    "features.",
    "weighting.",
    "model.kind",
    "model.multi_label",
    "naive_bayes.counts",
    "logistic.optimiser",
)


def describe(settings: Settings) -> dict[str, Any]:
    """Return the settings that bear on predictions. None of them is a secret."""
    tree = msgspec.json.decode(msgspec.json.encode(settings))
    return {section: tree[section] for section in _STORED_SECTIONS}


def settings_from(description: dict[str, Any]) -> Settings:
    try:
        return changed(Settings(), description)
    except SettingsError as error:
        raise StateError(
            f"the stored settings are from another release, so upgrade stream-cls: {error}"
        ) from None


def stored_settings(stored: Snapshot, *, everything: bool = False) -> Settings:
    """Return the settings that define a stored learner's models, as a base for further ones.

    With `everything`, also those that only steer its answers, such as thresholds and abstention.
    """
    whole = settings_from(stored["settings"])
    if everything:
        return whole
    tree = describe(whole)
    inherited = {section: tree[section] for section in _INHERITED}
    inherited["model"] = {key: tree["model"][key] for key in _INHERITED_OF_MODEL}
    inherited["rules"] = [rule for rule in tree["rules"] if rule["label"] is None]
    return settings_from(inherited)


def settings_reset(stored: Snapshot, settings: Settings) -> list[str]:
    """Name the stored settings that were not at their defaults, and now are."""
    before, now, usual = (
        flatten(stored["settings"]),
        flatten(describe(settings)),
        flatten(describe(Settings())),
    )
    return [key for key, value in before.items() if value != now.get(key) == usual.get(key)]


def check_compatible(stored: Settings, wanted: Settings, prefix: str = "") -> None:
    before, after = (_fixed_values(each) for each in (stored, wanted))
    conflicts = [key for key in before if before[key] != after[key]]
    if "logistic.optimiser" not in conflicts and "model.kind" not in conflicts:
        if planes_of(stored) != planes_of(wanted):
            conflicts.append("logistic.batch_size")
        if recipe_of(stored).lazy_penalty != recipe_of(wanted).lazy_penalty:
            conflicts += ["logistic.l1", "logistic.l2"]
    if conflicts:
        old, new = (
            flatten(describe(each)) | {"rules": _fixed_values(each)["rules"]} for each in (stored, wanted)
        )
        listed = "; ".join(
            f"{prefix}{key} is {_show(new[key])} but was {_show(old[key])}" for key in conflicts
        )
        raise SettingsError(
            f"the stored model was learned under other settings: {listed}. "
            "Restore them, try them as a new shadow, or use a new state directory"
        )


def _fixed_values(settings: Settings) -> dict[str, Any]:
    tree = describe(settings)
    fixed = {key: value for key, value in flatten(tree).items() if key.startswith(_FIXED)}
    # An encoder is known by its hash, so that it may move between the Hub and a folder.
    fixed["features.encoder"] = bool(settings.features.encoder)
    return fixed | {"rules": [rule for rule in tree["rules"] if rule["label"] is None]}


def _show(value: Any) -> str:
    return msgspec.json.encode(value).decode()
