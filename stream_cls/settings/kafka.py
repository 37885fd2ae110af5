"""How Kafka is reached."""

from stream_cls.settings.section import Section


class KafkaSettings(Section, frozen=True):
    """How Kafka is reached."""
