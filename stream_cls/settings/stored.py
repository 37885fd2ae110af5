"""What a state keeps of the settings, and lays under those of a later start. Their scopes decide."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from msgspec import inspect

from stream_cls.errors import SettingsError, StateError
from stream_cls.settings.loading import changed, flatten
from stream_cls.settings.root import Settings
from stream_cls.settings.section import Scope

log = logging.getLogger(__name__)

Tree = dict[str, Any]
"""Settings as plain values, by section."""

Configure = Callable[[Settings], Settings]
"""Lays what the user has given over some settings."""

OF_MODEL = Scope.FIXED, Scope.REMEMBERED, Scope.LIVE

FEATURES_BEFORE: Tree = {"html": False, "fold_marks": False, "fold_look_alikes": False}
"""How a model was trained if its stored settings lack these keys, which are younger than it is."""


def _declarations() -> Iterator[tuple[str, dict[str, Any]]]:
    root: Any = inspect.type_info(Settings)
    for section in root.fields:
        usual, fields = section.type.extra, getattr(section.type.type, "fields", None)
        if fields is None:
            yield section.name, usual
        for field in fields or ():
            yield f"{section.name}.{field.name}", getattr(field.type, "extra", None) or usual


SCOPES: dict[str, Scope] = {key: declared["scope"] for key, declared in _declarations()}
PER_MODEL = {key for key, declared in _declarations() if declared["per_model"]}


def setting_of(key: str) -> str:
    """Return the setting that a dotted key lies in, which for an entry of a table is the table."""
    section, *rest = key.split(".")
    return section if section in SCOPES else ".".join([section, *rest[:1]])


def values_in(settings: Settings, *scopes: Scope) -> Tree:
    whole, tree = msgspec.json.decode(msgspec.json.encode(settings)), Tree()
    for key, own in SCOPES.items():
        section, _, name = key.partition(".")
        if own in scopes:
            tree[section] = tree.get(section, {}) | {name: whole[section][name]} if name else whole[section]
    return tree


def with_values(settings: Settings, source: Settings, *scopes: Scope) -> Settings:
    """Take from `source` each section that lies wholly in these scopes."""
    others = {key.partition(".")[0] for key, own in SCOPES.items() if own not in scopes}
    sections = {name: getattr(source, name) for name in Settings.__struct_fields__ if name not in others}
    return msgspec.structs.replace(settings, **sections)


def describe(settings: Settings) -> Tree:
    """Return the settings that are stored with a model."""
    return values_in(settings, *OF_MODEL)


def feature_rules(settings: Settings) -> list[Tree]:
    return [rule for rule in describe(settings)["rules"] if rule["label"] is None]


def settings_from(stored: Tree) -> Settings:
    if "features" in stored:
        stored = stored | {"features": FEATURES_BEFORE | stored["features"]}
    try:
        return changed(Settings(), stored)
    except SettingsError as error:
        raise StateError(
            f"the stored settings are from another release, so upgrade stream-cls: {error}"
        ) from None


def stored_settings(stored: Tree, *, everything: bool = False) -> Settings:
    """Return the settings that define a stored learner's models, as a base for further ones.

    With `everything`, also those that only steer its answers, such as thresholds and abstention.
    """
    whole = settings_from(stored["settings"])
    if everything:
        return whole
    return settings_from(values_in(whole, Scope.FIXED, Scope.REMEMBERED) | {"rules": feature_rules(whole)})


def settings_reset(stored: Tree, settings: Settings) -> list[str]:
    """Name the stored settings that were not at their defaults, and now are."""
    before, now, usual = map(flatten, (stored["settings"], describe(settings), describe(Settings())))
    return [key for key, value in before.items() if value != now.get(key) == usual.get(key)]


def to_remember(settings: Settings) -> Tree:
    """Were these forgotten, a restart would reject events, pass over labels or expire documents."""
    return values_in(settings, Scope.STREAM)


def stream_values(stored: Tree) -> Tree:
    """Return the sections that `to_remember` does, with the defaults for whatever is not stored."""
    sections = to_remember(Settings())
    return to_remember(settings_from({name: stored[name] for name in sections if name in stored}))


def recall(remembered: Tree, base: Settings, configure: Configure, *, quiet: bool = False) -> Settings:
    """Lay the user's settings over a model's and the remembered ones, and log which of those now apply."""
    settings = configure(settings_from(describe(base) | remembered))
    given = flatten(to_remember(configure(base)))
    used = [
        f"{key}={msgspec.json.encode(value).decode()}"
        for key, value in flatten(to_remember(settings)).items()
        if value != given.get(key)
    ]
    if used and not quiet:
        log.info("using remembered settings: %s", ", ".join(used))
    return settings
