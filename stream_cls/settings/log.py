"""How the log is written."""

from stream_cls.settings.section import Section


class LogSettings(Section, frozen=True):
    """How the log is written."""
