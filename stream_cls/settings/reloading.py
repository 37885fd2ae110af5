"""What a running worker takes from settings that it reads again."""

import msgspec

from stream_cls.settings.loading import changed, flatten
from stream_cls.settings.root import Settings
from stream_cls.settings.section import Scope
from stream_cls.settings.stored import (
    OF_MODEL,
    SCOPES,
    Configure,
    describe,
    recall,
    settings_from,
    stored_settings,
    to_remember,
    values_in,
    with_values,
)


def with_live_values(present: Settings, configure: Configure) -> tuple[Settings, list[str], list[str]]:
    """Return the settings with the live values that a restart would have, and name those that changed.

    Also name the others that a restart would change.
    """
    wanted = recall(
        to_remember(present), stored_settings({"settings": describe(present)}), configure, quiet=True
    )
    lasting = settings_from(values_in(present, Scope.FIXED, Scope.REMEMBERED))
    settings = with_values(present, changed(lasting, values_in(wanted, Scope.LIVE)), *OF_MODEL)
    return settings, _differences(present, settings), _differences(settings, wanted)


def _differences(one: Settings, other: Settings) -> list[str]:
    first, second = (flatten(msgspec.to_builtins(each)) for each in (one, other))
    keys = [key for key in first | second if first.get(key) != second.get(key)]
    return [name for name in SCOPES if any(key == name or key.startswith(f"{name}.") for key in keys)]
