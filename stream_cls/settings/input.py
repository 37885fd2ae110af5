"""How events are read."""

from stream_cls.settings.section import Section


class InputSettings(Section, frozen=True):
    """How events are read."""
