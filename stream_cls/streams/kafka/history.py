"""Which records of the input are history."""

from collections.abc import Mapping

import msgspec

from stream_cls.streams.kafka.client import Partition


class History(msgspec.Struct, frozen=True):
    """The records that are learned but not published. It is fixed at the first start, and then stored."""

    ends: dict[str, int] = {}  # By partition, the first offset that is published.
    topic_ids: dict[str, str] = {}  # Those that the offsets belong to.
    time: int = 0  # At which it ends, in milliseconds since 1970.

    def ends_in(self, topic_ids: Mapping[str, str]) -> dict[Partition, int]:
        """A topic that was made anew has no history."""
        remade = {topic for topic, id_ in self.topic_ids.items() if topic_ids.get(topic, id_) != id_}
        ends = {Partition.parse(name): end for name, end in self.ends.items()}
        return {partition: end for partition, end in ends.items() if partition.topic not in remade}

    def merged(self, other: "History") -> "History":
        return History(self.ends | other.ends, self.topic_ids | other.topic_ids, max(self.time, other.time))
