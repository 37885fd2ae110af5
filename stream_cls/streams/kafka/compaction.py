"""A compacted topic takes no record without a key, and keeps only the latest of each key."""

import hashlib
from collections.abc import Collection, Sequence

import msgspec

from stream_cls.streams.kafka.client import Client, stated_configs


class _Identified(msgspec.Struct):
    id: str


class Compaction:
    """Reading a topic's policy takes a permission that writing does not. Without it, a refusal tells."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._compacted: dict[str, bool] = {}  # Of the topics that were to get a record without a key.

    def keys_for(
        self, topic: str, keys: Sequence[bytes | None], values: Sequence[bytes | None]
    ) -> Sequence[bytes | None]:
        if None not in keys:
            return keys
        if topic not in self._compacted:
            self._look_up([topic], unstated="delete")
        if not self._compacted[topic]:
            return keys
        return [
            _key_of(value or b"") if key is None else key for key, value in zip(keys, values, strict=True)
        ]

    def explains_refusal(self, topics: Collection[str]) -> bool:
        """One of these has refused a record. Return whether that may be for a key that it will now get."""
        suspects = [topic for topic in topics if self._compacted.get(topic) is False]
        self._look_up(suspects, unstated="compact")
        return any(self._compacted[topic] for topic in suspects)

    def _look_up(self, topics: Collection[str], unstated: str) -> None:
        stated = stated_configs(self._client, topics, "cleanup.policy")
        self._compacted |= {topic: "compact" in stated.get(topic, unstated) for topic in topics}


def _key_of(value: bytes) -> bytes:
    """Only a record about the same document, or an equal one, may take this one's place."""
    try:
        return msgspec.json.decode(value, type=_Identified).id.encode()
    except msgspec.DecodeError:
        return hashlib.sha256(value).hexdigest().encode()
