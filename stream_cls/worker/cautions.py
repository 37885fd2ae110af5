"""Warns at the start of topics that work, but probably not as their user expects."""

import contextlib
import logging
from collections.abc import Sequence

from stream_cls.errors import StreamError
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.kafka.client import Consumer, Partition, stated_configs
from stream_cls.streams.kafka.cluster import client_for, parse_topic

log = logging.getLogger(__name__)


def warn_of_compaction(inputs: Sequence[str], settings: KafkaSettings) -> None:
    topics = [parse_topic(address) for address in inputs]
    client = client_for(topics[0].servers, settings)
    for topic, policy in stated_configs(client, [each.name for each in topics], "cleanup.policy").items():
        if "compact" in policy:
            log.warning(
                "the input %s is compacted: a label can make Kafka delete the document with the same key "
                "before it is read or replayed; prefer cleanup.policy=delete",
                topic,
            )


def warn_of_earlier_output(output: str, settings: KafkaSettings) -> None:
    """For a start at the beginning of the input. A warning is not worth failing for."""
    servers, topic = parse_topic(output)
    client = client_for(servers, settings)
    with contextlib.suppress(StreamError), contextlib.closing(client.consumer(None)) as consumer:
        if _has_records(consumer, topic):
            log.warning(
                "the output %s already has records, but this worker has no place in its input; if it has "
                "run before, check --state and --group, or its predictions may be repeated",
                topic,
            )


def _has_records(consumer: Consumer, topic: str) -> bool:
    partitions = (Partition(topic, number) for number in range(consumer.partitions(topic)))
    return any(consumer.first_offsets([each]) != consumer.end_offsets([each]) for each in partitions)
