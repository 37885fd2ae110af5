"""Writes again what must stay of the examples topic, so that all before that can be deleted.

It is how a group erases from that topic, and keeps it within the budget and the age limit:

1. The labels that stay go into an archive at the topic's end.
2. A `Replacement` gives every worker the model to go on with, and says where the log now begins.
3. A `Base` tells new workers to start from that model, and the topic is truncated.
"""

import contextlib
from collections.abc import Iterator

from stream_cls.engine.removed import IntSet
from stream_cls.examples_log.blocks import Block
from stream_cls.examples_log.erased_letters import ErasedLetters
from stream_cls.examples_log.erasure import copy_of, is_purged, purged
from stream_cls.examples_log.work import Work
from stream_cls.group.entries import LogExtent, Replacement
from stream_cls.group.examples_topic import ExamplesTopic, Reader
from stream_cls.group.log import TopicLog, archive_of
from stream_cls.group.replica import Replica
from stream_cls.settings import Settings
from stream_cls.settings.retention import examples_age_ms
from stream_cls.streams.kafka.client import Client, Partition
from stream_cls.streams.kafka.sink import Outbox
from stream_cls.wall_clock import now_ms
from stream_cls.worker.retry import Retry

Record = tuple[Partition, bytes | None, bytes]

LEAST_BYTES = 4 << 20  # A smaller topic is not worth a model's upload.
_KEPT_OF_BUDGET, _KEPT_OF_AGE = 3 / 4, 7 / 8  # The rest is room until the next time.


def is_past_limits(extent: LogExtent, settings: Settings) -> bool:
    max_age = examples_age_ms(settings.examples, settings.join)
    too_old = bool(max_age and 0 < extent.oldest < now_ms() - max_age)
    return too_old or max(extent.size, extent.spent) > max(settings.examples.max_mib * 2**20, LEAST_BYTES)


def compacted(examples: ExamplesTopic, replica: Replica, settings: Settings) -> Work[Replacement]:
    """Do step 1, and return the entry of step 2. It also completes a purge that has begun."""
    present, log = replica.learner, TopicLog(examples, replica)
    assert present
    old, removed, max_age = replica.extent, present.removed, examples_age_ms(settings.examples, settings.join)
    new = LogExtent(start=present.serial, offset=replica.reader.offset, serial=present.serial)
    size_before, budget, start = old.size, settings.examples.max_mib * 2**20, log.start
    dropped = 1 - _KEPT_OF_BUDGET * budget / old.size if old.size > budget else 0
    first_kept = start + dropped * (new.serial - start)
    too_old = now_ms() - _KEPT_OF_AGE * max_age if max_age else 0

    def kept() -> Iterator[Block]:
        """They are a whole run at the log's end, even if its times do not rise."""
        for after, written, own in log.read(new.offset):
            if own.size and not new.oldest and own.serials[-1] > first_kept and written >= too_old:
                own = own.take(own.serials > first_kept)
                new.start, new.oldest = max(after, int(first_kept)), written
            own = own.take(~is_purged(removed, own) & bool(new.oldest))
            yield Block(max(after, new.start), written, own)

    is_purging = bool(removed.purging)
    new.archive = yield from examples.upload(archive_of(kept(), new))
    if not (dropped or too_old > old.oldest):
        new.start = start  # Its first labels may all have been erased.
    successor = (yield from purged(present, log)) if is_purging else copy_of(present)
    if is_purging:
        successor.removed.purging = IntSet()
    new.size += replica.extent.size - size_before
    new.oldest = new.oldest or (now_ms() if replica.extent.size > size_before else 0)
    return (yield from replica.proposal(successor, new))


def erase_letters(client: Client, topic: str, erased: ErasedLetters, retry: Retry) -> Work[None]:
    """Do the same to the group's own topic of dead letters, if it has any about erased ids."""

    def blanked(record: Record) -> Record:
        blank = erased.blank_for(record[2])
        return (record[0], None, blank) if blank else record

    with contextlib.closing(client.admin()) as admin:
        partitions = [Partition(topic, number) for number in range(len(admin.replicas(topic)))]
    for partition in partitions:
        with contextlib.closing(Reader(client, topic, retry)) as reader:
            first, end = reader.bounds(partition.number)
            found = False
            for records in _letters(reader, partition, first, end):
                found = found or any(erased.blank_for(value) for _, _, value in records)
                yield None
            if not found:
                continue
            with contextlib.closing(Outbox(client)) as outbox:
                for records in _letters(reader, partition, first, end):
                    outbox.append(list(map(blanked, records)))
                    yield None
        with contextlib.closing(client.admin()) as admin:
            admin.delete_before({partition: end})


def _letters(reader: Reader, partition: Partition, first: int, end: int) -> Iterator[list[Record]]:
    reader.seek(first, partition.number)
    for records in reader.read_until(end):
        pairs = zip(records.keys or (), records.values, strict=True)
        yield [(partition, key, value or b"") for key, value in pairs]
