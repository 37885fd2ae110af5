"""What a text becomes."""

from stream_cls.settings.section import Section


class FeatureSettings(Section, frozen=True):
    """What a text becomes."""

    fields: tuple[str, ...] = ()
