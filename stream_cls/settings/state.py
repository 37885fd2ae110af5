"""How state is stored."""

from stream_cls.settings.section import Section


class StateSettings(Section, frozen=True):
    """How state is stored."""
