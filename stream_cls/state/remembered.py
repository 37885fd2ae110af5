"""The settings that a state remembers beside its model's: how events are read, and how long they wait.

Were they forgotten, a restart would reject events, pass over labels or expire documents.
"""

import logging
from collections.abc import Callable

import msgspec

from stream_cls.batch import Snapshot
from stream_cls.engine.compatibility import describe, settings_from
from stream_cls.settings import Settings
from stream_cls.settings.loading import flatten

log = logging.getLogger(__name__)

_SECTIONS = ("input", "join")


def to_remember(settings: Settings) -> Snapshot:
    return {name: msgspec.to_builtins(getattr(settings, name)) for name in _SECTIONS}


def remembered_in(checkpoint: Snapshot) -> Snapshot:
    """Return whole sections, with the defaults for whatever the checkpoint does not say."""
    stored = checkpoint.get("settings", {})
    return to_remember(settings_from({name: stored[name] for name in _SECTIONS if name in stored}))


def recall(
    remembered: Snapshot, base: Settings, configure: Callable[[Settings], Settings], *, quiet: bool = False
) -> Settings:
    """Lay the user's settings over a model's and the remembered ones, and log which of those now apply."""
    settings = configure(settings_from(describe(base) | remembered))
    given = flatten(to_remember(configure(base)))
    used = [
        f"{key}={msgspec.json.encode(value).decode()}"
        for key, value in flatten(to_remember(settings)).items()
        if value != given[key]
    ]
    if used and not quiet:
        log.info("using remembered settings: %s", ", ".join(used))
    return settings
