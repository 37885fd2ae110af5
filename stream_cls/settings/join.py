"""How documents and labels wait for each other."""

from stream_cls.settings.section import Section


class JoinSettings(Section, frozen=True):
    """How documents and labels wait for each other."""
