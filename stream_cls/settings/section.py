"""The base of every group of settings."""

import msgspec


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Give each setting a `Meta(description=...)`: the reference page is made from those."""
