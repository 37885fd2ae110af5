"""A group's own topics: their names, their making, and what must be true of them."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

from stream_cls.errors import StreamError
from stream_cls.settings.group import GroupSettings
from stream_cls.streams.kafka.client import Admin, Client, Layout, MissingTopic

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
    dead_letters: str

    @staticmethod
    def of(group: str) -> "Topics":
        return Topics(f"{group}-examples", f"{group}-documents", f"{group}-dead-letters")


def prepare_topics(
    client: Client, group: str, inputs: Sequence[str], settings: GroupSettings, *, dead_letters: bool
) -> int:
    """Create or check the topics, and return how many partitions each input has."""
    topics, replicas = Topics.of(group), settings.replication_factor or None
    with contextlib.closing(client.admin()) as admin:
        counts = {topic: _layout(admin, topic).partitions for topic in inputs}
        partitions, *others = set(counts.values())
        if others:
            listed = ", ".join(f"{topic} has {count}" for topic, count in counts.items())
            raise StreamError(
                "a group's inputs need the same number of partitions, so that a label reaches the worker "
                f"that has its document; but {listed}"
            )
        wanted = {topics.examples: Layout(1, _CONFIGS), topics.documents: Layout(partitions, _CONFIGS)}
        if dead_letters:
            wanted[topics.dead_letters] = Layout(1, {"max.message.bytes": str(_LARGEST_RECORD)})
        found = {topic: admin.layout(topic) for topic in wanted}
        for topic in wanted:
            if found[topic] is None:
                admin.create(topic, wanted[topic], replicas)
        for topic in (topics.examples, topics.documents):
            may_expire = topic == topics.examples and bool(settings.checkpoints)
            if faults := _faults(found[topic] or wanted[topic], wanted[topic].partitions, may_expire):
                raise StreamError(f"the topic {topic} cannot serve the group {group}: {'; '.join(faults)}")
    return partitions


def _layout(admin: Admin, topic: str) -> Layout:
    if layout := admin.layout(topic):
        return layout
    raise MissingTopic(topic)


def _faults(layout: Layout, partitions: int, may_expire: bool) -> list[str]:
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
