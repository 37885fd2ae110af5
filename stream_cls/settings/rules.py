"""Hand-written rules."""

from stream_cls.settings.section import Section


class Rule(Section, frozen=True):
    """A condition that forces a label or, without one, becomes a feature."""

    name: str
    label: str | None = None

    @property
    def event_fields(self) -> tuple[str, ...]:
        """The fields beside title and text that the condition reads."""
        return ()
