"""How settings change under a stored model: by SIGHUP, by a rebuild, and by a rollback past one."""

import logging
from typing import Any

import msgspec

from stream_cls.settings.loading import changed, flatten
from stream_cls.settings.root import Settings
from stream_cls.settings.section import Scope
from stream_cls.settings.stored import (
    OF_MODEL,
    SCOPES,
    Configure,
    describe,
    feature_rules,
    recall,
    settings_from,
    stored_settings,
    to_remember,
    values_in,
    with_values,
)

log = logging.getLogger(__name__)

Superseded = dict[str, list[Any]]
"""By key, the values that settings which define the model had before it was rebuilt."""


def with_model_of(settings: Settings, source: Settings) -> Settings:
    """Take from `source` the settings that a model remembers, and keep the live ones and all others."""
    live = values_in(settings, Scope.LIVE)
    if feature_rules(settings) != feature_rules(source):
        live["rules"] = [
            *feature_rules(source),
            *(rule for rule in live["rules"] if rule["label"] is not None),
        ]
    lasting = settings_from(values_in(source, Scope.FIXED, Scope.REMEMBERED))
    return with_values(settings, changed(lasting, live), *OF_MODEL)


def with_live_values(present: Settings, configure: Configure) -> tuple[Settings, list[str], list[str]]:
    """Return the settings with the live values that a restart would have, and name those that changed.

    Also name the others that a restart would change.
    """
    base = stored_settings({"settings": describe(present)})
    wanted = recall(to_remember(present), base, configure, quiet=True)
    settings = with_values(present, with_model_of(wanted, present), *OF_MODEL)
    return settings, differences(present, settings), differences(settings, wanted)


def differences(one: Settings, other: Settings, *scopes: Scope) -> list[str]:
    """Name the settings that differ, among those of some scopes or of all."""
    first, second = (flatten(msgspec.to_builtins(each)) for each in (one, other))
    keys = [key for key in first | second if first.get(key) != second.get(key)]
    names = (name for name, scope in SCOPES.items() if scope in scopes or not scopes)
    return [name for name in names if any(key == name or key.startswith(f"{name}.") for key in keys)]


def differing_values(one: Settings, other: Settings) -> list[tuple[str, str, str]]:
    """Return each key of the model's that differs, with both values as JSON or as "unset"."""
    first, second = (
        {key: msgspec.json.encode(value).decode() for key, value in flatten(describe(each)).items()}
        for each in (one, other)
    )
    keys = sorted(key for key in first.keys() | second.keys() if first.get(key) != second.get(key))
    return [(key, first.get(key, "unset"), second.get(key, "unset")) for key in keys]


def superseded_by(settings: Settings, before: Settings, earlier: Superseded) -> Superseded:
    old, new = (flatten(values_in(each, Scope.FIXED)) for each in (before, settings))
    values = {key: [*earlier.get(key, ()), old[key]] for key in old.keys() & new.keys()}
    return {key: others for key in sorted(values) if (others := [v for v in values[key] if v != new[key]])}


def overruling(configure: Configure, superseded: Superseded, *, quiet: bool = False) -> Configure:
    """A worker is rebuilt as it runs, so its settings file may be out of date when it is next started.

    That must not keep it from starting, as any other conflict with the stored model does.
    """

    def configure_over(base: Settings) -> Settings:
        settings = configure(base)
        given, stored = (flatten(values_in(each, Scope.FIXED)) for each in (settings, base))
        outdated = {key: stored[key] for key, values in superseded.items() if given.get(key) in values}
        if outdated and not quiet:
            log.warning("these are ignored, since the model was rebuilt with others: %s", ", ".join(outdated))
        return changed(settings, outdated) if outdated else settings

    return configure_over if superseded else configure
