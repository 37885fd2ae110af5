"""The base of every group of settings, and the scopes that say how long a value lasts."""

from enum import StrEnum

import msgspec


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Give each setting a `Meta(description=...)`: the reference page is made from those."""


class Scope(StrEnum):
    FIXED = "fixed"  # Defines the model. It is remembered, and cannot change once that has learned.
    REMEMBERED = "remembered"  # Of the model, and remembered, but it may change.
    LIVE = "live"  # Steers learning or answers, and is given at each start. A group's workers share it.
    STREAM = "stream"  # How events are read and joined. It is remembered, and may change.
    PROCESS = "process"  # Bears on no result, and may hold a secret. It is never stored with a model.


def scope(value: Scope, *, per_model: bool = False) -> msgspec.Meta:
    """Mark a section, or a setting that differs from its section. A shadow may set what is `per_model`."""
    return msgspec.Meta(extra={"scope": value, "per_model": per_model})
