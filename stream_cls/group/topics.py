"""A group's own topics: their names, their making, and what must be true of them."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from stream_cls.errors import StreamError
from stream_cls.settings.process import GroupSettings
from stream_cls.streams.kafka.client import Client, MissingTopic, TopicLayout

PIECE_BYTES = 512 << 10  # What is larger is cut into records of about this size.
_LARGEST_RECORD = 4 << 20  # A piece, plus a document and a label of 1 MiB each, with room to spare.
_LIMITS = ("retention.ms", "retention.bytes")
_CONFIGS = {
    "cleanup.policy": "delete",
    "max.message.bytes": str(_LARGEST_RECORD),
    **dict.fromkeys(_LIMITS, "-1"),
}


class Topics(NamedTuple):
    examples: str
    documents: str
    repartition: str
    dead_letters: str

    @staticmethod
    def of(group: str) -> "Topics":
        return Topics(
            f"{group}-examples", f"{group}-documents", f"{group}-repartition", f"{group}-dead-letters"
        )


def prepare_topics(
    client: Client, group: str, inputs: Sequence[str], settings: GroupSettings, *, dead_letters: bool
) -> int:
    """Create or check the topics, and return the number of tasks. Partitions added later join those."""
    topics = Topics.of(group)
    with contextlib.closing(client.admin()) as admin:
        shapes = {topic: admin.replicas(topic) for topic in inputs}
        if missing := [topic for topic, shape in shapes.items() if not shape]:
            raise MissingTopic(missing[0])
        replicas = settings.replication_factor or max(map(min, shapes.values()))
        most = max(map(len, shapes.values()))  # A task commits input offsets, for that is what fences it.
        tasks = min(most, len(admin.replicas(topics.repartition) or admin.replicas(topics.documents)) or most)
        for topic, count in {topics.examples: 1, topics.documents: tasks, topics.repartition: tasks}.items():
            may_expire = topic == topics.examples and bool(settings.checkpoints)
            if (found := admin.layout(topic)) is None:
                admin.create(topic, TopicLayout(count, _CONFIGS), replicas)
                continue
            if topic == topics.documents:  # Partitions cannot be removed, and further ones do no harm.
                count = max(count, found.partitions)
            if faults := _faults(found, count, may_expire):
                raise StreamError(f"the topic {topic} cannot serve the group {group}: {'; '.join(faults)}")
        if dead_letters and not admin.replicas(topics.dead_letters):
            admin.create(
                topics.dead_letters, TopicLayout(1, {"max.message.bytes": str(_LARGEST_RECORD)}), replicas
            )
    return tasks


def _faults(layout: TopicLayout, partitions: int, may_expire: bool) -> list[str]:
    configs, faults = layout.configs, []
    if layout.partitions != partitions:
        faults.append(f"its number of partitions is {layout.partitions} and must be {partitions}")
    if configs["cleanup.policy"] != "delete":
        faults.append(f"cleanup.policy is {configs['cleanup.policy']} and must be delete")
    if int(configs["max.message.bytes"]) < _LARGEST_RECORD:
        faults.append(
            f"max.message.bytes is {configs['max.message.bytes']} and must be {_LARGEST_RECORD} or more"
        )
    if not may_expire:
        faults += [f"{key} is {configs[key]} and must be -1" for key in _LIMITS if int(configs[key]) >= 0]
    return faults
