"""What Prometheus is shown."""

from stream_cls.settings.section import Section


class MetricsSettings(Section, frozen=True):
    """What Prometheus is shown."""
