"""Deals out a stored join whose ids are not yet in their tasks: a seed's, or one in format 1."""

import contextlib
from collections.abc import Iterator

import msgspec
import numpy as np

from stream_cls.batch import Snapshot, Strings
from stream_cls.group.answered import Answered
from stream_cls.group.messages import Forwarded, Handover, Message, tasks_of
from stream_cls.join import DocumentStore
from stream_cls.join.transfer import Contents, contents_of
from stream_cls.spans import packed
from stream_cls.streams.kafka.client import Client, Partition
from stream_cls.streams.kafka.sink import Outbox


def hand_over(client: Client, topic: str, batches: Iterator[list[tuple[int, bytes]]]) -> None:
    """It may be too much for a transaction, and needs none: no task joins until all have sent a watermark.

    So a repeat finds its document there already, or its label waiting.
    """
    with contextlib.closing(Outbox(client)) as outbox:
        for batch in batches:
            outbox.append([(Partition(topic, task), None, value) for task, value in batch])


def handover_of(
    store: DocumentStore, join: Snapshot, tasks: int, width: int, seed: str = ""
) -> Iterator[list[tuple[int, bytes]]]:
    """Return batches of records for the repartition topic, each with its partition."""
    for contents in contents_of(store, join):
        messages = _messages(contents, join["fields"], tasks, width, seed)
        yield [(task, msgspec.msgpack.encode(message)) for task, message in messages]


def _messages(
    contents: Contents, fields: list[str], tasks: int, width: int, seed: str
) -> Iterator[tuple[int, Message]]:
    """A waiting label goes as an event, since another task may have had its document all along."""
    targets = tasks_of(contents.ids, tasks)
    for task in np.unique(targets).tolist():
        yield task, Handover(fields, packed(*contents.documents.take(targets == task)).tobytes(), seed=seed)
    targets = tasks_of(Strings.of([label.id for label in contents.waiting]), tasks)
    for task in np.unique(targets).tolist():
        labels = [contents.waiting[i] for i in np.flatnonzero(targets == task).tolist()]
        yield task, Forwarded.of(Answered.of_labels(labels, width), [], seed)
