"""Turns `kafka.start` into offsets."""

import contextlib
from collections.abc import Collection
from typing import NamedTuple

from stream_cls.errors import SettingsError
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.kafka.client import Client, MissingTopic, Partition
from stream_cls.streams.kafka.history import History
from stream_cls.wall_clock import now_ms


class Start(NamedTuple):
    offsets: dict[str, int]  # By partition, where reading begins, unless at the first record.
    topic_ids: dict[str, str]
    history: History
    earlier: int = 0  # How many offsets lie before the start.

    @property
    def topics(self) -> set[str]:
        return {Partition.parse(name).topic for name in self.offsets}

    def described(self, settings: KafkaSettings) -> str:
        if settings.start == "beginning":
            return "from the beginning, so each document that is there gets a prediction; see kafka.start"
        fate = "learned, but not published" if settings.learn_history else "skipped"
        return f"from {settings.start}, so up to {self.earlier:,} earlier records are {fate}"


def find_start(client: Client, topics: Collection[str], settings: KafkaSettings) -> Start:
    """Give only topics that were never read. The answer for `now` changes, so it must be stored."""
    if settings.start == "beginning" or not topics:
        return Start({}, {}, History())
    now, given = now_ms(), settings.start_time
    if given is not None and given > now:
        raise SettingsError(f"kafka.start is {settings.start}, which has not come yet")
    with contextlib.closing(client.consumer(None)) as consumer:
        counts = {topic: consumer.partitions(topic) for topic in topics}
        if missing := [topic for topic, count in counts.items() if not count]:
            raise MissingTopic(missing[0])
        partitions = [Partition(topic, number) for topic, count in counts.items() for number in range(count)]
        # The ends are asked for first, so that a record which arrives meanwhile is not passed over.
        firsts, starts = consumer.first_offsets(partitions), dict(consumer.end_offsets(partitions))
        if given is not None:
            starts |= consumer.offsets_at(partitions, given)
    with contextlib.closing(client.admin()) as admin:
        ids = {topic: id_ for topic in topics if (id_ := admin.topic_id(topic))}
    earlier = sum(starts[partition] - firsts[partition] for partition in partitions)
    offsets = {str(partition): start for partition, start in starts.items()}
    if settings.learn_history and earlier:
        return Start({}, ids, History(offsets, ids, now if given is None else given), earlier)
    return Start(offsets, ids, History(), earlier)
