"""Refuses settings that a stored model cannot work under."""

from typing import Any

import msgspec

from stream_cls.errors import SettingsError
from stream_cls.models.hyperparameters import hyperparameters_of, planes_of
from stream_cls.settings import Settings
from stream_cls.settings.loading import flatten
from stream_cls.settings.section import Scope
from stream_cls.settings.stored import describe, feature_rules, values_in


def check_compatible(stored: Settings, wanted: Settings, prefix: str = "") -> None:
    before, after = (_fixed_values(each) for each in (stored, wanted))
    conflicts = [key for key in before if before[key] != after[key]]
    if "logistic.optimiser" not in conflicts and "model.kind" not in conflicts:
        if planes_of(stored) != planes_of(wanted):
            conflicts.append("logistic.batch_size")
        if hyperparameters_of(stored).lazy_penalty != hyperparameters_of(wanted).lazy_penalty:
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
            "Restore them, make the model again with stream-cls rebuild, or try them as a new shadow"
        )


def _fixed_values(settings: Settings) -> dict[str, Any]:
    # An encoder is known by its hash, so that it may move between the Hub and a folder.
    special = {"features.encoder": bool(settings.features.encoder), "rules": feature_rules(settings)}
    return flatten(values_in(settings, Scope.FIXED)) | special


def _show(value: Any) -> str:
    return msgspec.json.encode(value).decode()
