"""A group's own topics: their names, their making, and what must be true of them."""

import contextlib
import dataclasses
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from stream_cls.errors import SettingsError, StreamError
from stream_cls.settings.process import GroupSettings
from stream_cls.streams.kafka.client import Admin, Client, MissingTopic, TopicLayout
from stream_cls.streams.kafka.cluster import parse_topic
from stream_cls.streams.kafka.refusals import ConfigRefused
from stream_cls.worker import Job

PIECE_BYTES = 512 << 10  # What is larger is cut into records of about this size.
LARGEST_RECORD = 4 << 20  # A piece, plus a document and a label of 1 MiB each, with room to spare.
LEAST_RECORD_LIMIT = 1_000_000
DAY_MILLISECONDS = 86_400_000

# What to ask for, best first. A managed service may refuse the first.
_SIZES = (LARGEST_RECORD, 2 << 20, 1 << 20, LEAST_RECORD_LIMIT)
_RETENTIONS = (-1, *(days * DAY_MILLISECONDS for days in (365, 90, 60, 30, 14, 7, 3, 1)))
_LOOKS, _LOOK_SECONDS = 20, 0.05  # For a new topic to reach the brokers.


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

    @property
    def internal(self) -> tuple[str, str, str]:
        return self.examples, self.documents, self.repartition


def with_own_topics(job: Job) -> Job:
    """Give a group's job its default topic for dead letters, and keep it out of the internal ones."""
    topics = Topics.of(job.name)
    own_dead_letters = str(parse_topic(job.inputs[0])._replace(name=topics.dead_letters))
    job = dataclasses.replace(job, dead_letter=job.dead_letter or own_dead_letters)
    for address in (*job.inputs, *job.sinks.values()):
        if (topic := parse_topic(address).name) in topics.internal:
            raise SettingsError(f"the topic {topic} is the group's own, and cannot be an input or a sink")
    return job


class TopicPlan(NamedTuple):
    tasks: int
    replicas: int
    layouts: dict[str, TopicLayout]  # Of the internal topics, as they are or as they can be created.
    missing: list[str]


def prepare_topics(
    client: Client, group: str, inputs: Sequence[str], settings: GroupSettings, *, dead_letters: bool
) -> int:
    """Create or check the topics, and return the number of tasks. Partitions added later join those."""
    topics = Topics.of(group)
    with contextlib.closing(client.admin()) as admin:
        plan = plan_topics(admin, group, inputs, settings)
        for topic in plan.missing:
            admin.create(topic, plan.layouts[topic], plan.replicas)
        if dead_letters and not admin.replicas(topics.dead_letters):
            size = _best(admin, topics.dead_letters, plan.replicas, {}, "max.message.bytes", _SIZES)
            admin.create(topics.dead_letters, TopicLayout(1, size), plan.replicas)
        for topic in plan.missing:  # A service may take a request, and apply limits of its own.
            _require_fit(group, topic, layout_of(admin, topic), plan.layouts[topic].partitions, settings)
    return plan.tasks


def plan_topics(admin: Admin, group: str, inputs: Sequence[str], settings: GroupSettings) -> TopicPlan:
    """Change nothing, but raise whatever would keep the topics from serving."""
    topics = Topics.of(group)
    shapes = {topic: admin.replicas(topic) for topic in inputs}
    if missing := [topic for topic, shape in shapes.items() if not shape]:
        raise MissingTopic(missing[0])
    replicas = settings.replication_factor or max(map(min, shapes.values()))
    most = max(map(len, shapes.values()))  # A task commits input offsets, for that is what fences it.
    tasks = min(most, len(admin.replicas(topics.repartition) or admin.replicas(topics.documents)) or most)
    plan = TopicPlan(tasks, replicas, {}, [])
    for topic, count in zip(topics.internal, (1, tasks, tasks), strict=True):
        if (layout := admin.layout(topic)) is None:
            configs = {"cleanup.policy": "delete", "retention.bytes": "-1"}
            configs = _best(admin, topic, replicas, configs, "max.message.bytes", _SIZES)
            layout = TopicLayout(count, _best(admin, topic, replicas, configs, "retention.ms", _RETENTIONS))
            plan.missing.append(topic)
        elif topic == topics.documents:  # Partitions cannot be removed, and further ones do no harm.
            count = max(count, layout.partitions)
        _require_fit(group, topic, layout, count, settings)
        plan.layouts[topic] = layout
    return plan


def layout_of(admin: Admin, topic: str) -> TopicLayout:
    """Describe a topic that may have just been created."""
    for _ in range(_LOOKS):
        if layout := admin.layout(topic):
            return layout
        time.sleep(_LOOK_SECONDS)
    raise MissingTopic(topic)


def _best(
    admin: Admin, topic: str, replicas: int, configs: Mapping[str, str], key: str, values: Iterable[int]
) -> dict[str, str]:
    """Add the first value that the brokers would take. The partitions do not bear on that."""
    for value in values:
        wanted = {**configs, key: str(value)}
        try:
            admin.create(topic, TopicLayout(1, wanted), replicas, trial=True)
        except ConfigRefused as error:
            refusal = error
        else:
            return wanted
    raise StreamError(
        f"{refusal}; the group asked for {', '.join(map('='.join, wanted.items()))} at the least"
    )


def _require_fit(
    group: str, topic: str, layout: TopicLayout, partitions: int, settings: GroupSettings
) -> None:
    """How long documents must be kept is known only with the group's settings: see `TopicLimits`."""
    configs, faults = layout.configs, []
    if layout.partitions != partitions:
        faults.append(f"its number of partitions is {layout.partitions} and must be {partitions}")
    if (policy := configs.get("cleanup.policy", "delete")) != "delete":
        faults.append(f"cleanup.policy is {policy} and must be delete")
    if (size := int(configs.get("max.message.bytes", LEAST_RECORD_LIMIT))) < LEAST_RECORD_LIMIT:
        faults.append(f"max.message.bytes is {size} and must be {LEAST_RECORD_LIMIT} or more")
    if topic != Topics.of(group).examples:
        faults += _limited(configs, "retention.bytes")
    elif not settings.checkpoints and (limits := _limited(configs, "retention.ms", "retention.bytes")):
        faults.append(f"{', and '.join(limits)}, unless group.checkpoints keeps the model elsewhere")
    if faults:
        raise StreamError(f"the topic {topic} cannot serve the group {group}: {'; '.join(faults)}")


def _limited(configs: Mapping[str, str], *keys: str) -> list[str]:
    return [f"{key} is {configs[key]} and must be -1" for key in keys if int(configs.get(key, -1)) >= 0]
