"""How much each topic takes at once. Kafka applies `max.message.bytes` to a whole batch of records."""

from collections.abc import Collection

from stream_cls.streams.kafka.client import Client, stated_configs

_KAFKAS_DEFAULT = 1_048_588
_FRAMING_BYTES = 128  # A batch's header takes 61, and a record's at most 32.


class Limits:
    """Reading a limit takes a permission that writing does not. Without it, refusals show the way down."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._bytes: dict[str, int] = {}

    def room(self, topic: str) -> int:
        """Return the most that a key and its value may take together."""
        return max(1, self._bytes.get(topic, _KAFKAS_DEFAULT) - _FRAMING_BYTES)

    def batch_bytes(self, topics: Collection[str]) -> int | None:
        """A producer has one batch size for all its topics."""
        return min(map(self.room, topics), default=None)

    def unknown(self, topics: set[str]) -> set[str]:
        return topics - self._bytes.keys()

    def look_up(self, topics: Collection[str]) -> None:
        """Ask the brokers. A limit that was once lower stays so."""
        stated = stated_configs(self._client, topics, "max.message.bytes")
        for topic in topics:
            limits = (self._bytes.get(topic), int(stated.get(topic, 0)))
            self._bytes[topic] = min(filter(None, limits), default=_KAFKAS_DEFAULT)

    def lower(self, topics: Collection[str]) -> None:
        """One of these has refused what was thought to fit."""
        before = [self.room(topic) for topic in topics]
        self.look_up(topics)
        if before == [self.room(topic) for topic in topics]:
            self._bytes |= {topic: self._bytes[topic] // 2 for topic in topics}
