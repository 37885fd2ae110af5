"""A group's examples log: an archive of blocks in the examples topic, and then that topic's entries."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from stream_cls.batch import Answers, Records
from stream_cls.examples_log.blocks import HEADER, Block, Examples, decode_block, encode_block
from stream_cls.group.entries import PIECE_KEY, ExamplesEntry, LogExtent, decode_entry
from stream_cls.group.examples_topic import ExamplesTopic
from stream_cls.group.numbering import Numbering
from stream_cls.group.replica import Replica

_BLOCK_MILLISECONDS = 60_000  # The most that one block spans, since the age limit drops whole blocks.


class TopicLog:
    """An `ExampleLog` that ends where a replica stands."""

    def __init__(self, examples: ExamplesTopic, replica: Replica) -> None:
        self._examples, self._replica = examples, replica

    @property
    def start(self) -> int:
        return self._extent().start

    def read(self, end: int | None = None) -> Iterator[Block]:
        """`end` is an offset before the replica's."""
        extent, replica = self._extent(), self._replica
        assert replica.learner
        nothing = Block(extent.start, 0, Examples.none(replica.learner.settings.answer_width))
        if extent.archive:
            for block in _blocks_in(self._examples.pieces(extent.archive), str(self._examples.partition)):
                yield block or nothing
        numbering = replica.numbering.as_at(extent.offset, extent.serial)
        with contextlib.closing(self._examples.reader()) as reader, self._examples.expecting_no_loss():
            reader.seek(extent.offset)
            while reader.offset < (until := replica.reader.offset if end is None else end):
                for records in reader.read_until(until):
                    yield from _blocks_of(records, numbering)
                    yield nothing

    def _extent(self) -> LogExtent:
        """Retention may have deleted more than the group knows of."""
        replica = self._replica
        first, numbering = replica.reader.bounds()[0], replica.numbering
        if first <= replica.extent.offset:
            return replica.extent
        offset, serial = numbering.first_from(first) or (replica.reader.offset, numbering.last)
        return LogExtent(start=serial, offset=offset, serial=serial)


def archive_of(kept: Iterable[Block], extent: LogExtent) -> Iterator[bytes]:
    """Return blocks as an archive's bytes, and count those. An empty one gives none, but still a turn."""
    for after, written, examples in kept:
        data = bytes(encode_block(0, after, written, examples.columns())) if examples.size else b""
        extent.size += len(data)
        yield data


def _blocks_in(pieces: Iterable[bytes], place: str) -> Iterator[Block | None]:
    data = bytearray()
    for piece in pieces:
        data += piece
        while len(data) >= HEADER.size and len(data) >= (size := HEADER.size + HEADER.unpack_from(data)[1]):
            yield decode_block(data[:size], place)
            del data[:size]
        yield None


def _blocks_of(records: Records, numbering: Numbering) -> Iterator[Block]:
    assert records.keys is not None and records.times is not None
    run: list[tuple[int, int, ExamplesEntry]] = []
    columns = records.places.tolist(), records.times.tolist(), records.keys, records.values
    for offset, time, key, value in zip(*columns, strict=True):
        entry = None if key and key.startswith(PIECE_KEY) else decode_entry(value or b"", records.source)
        if isinstance(entry, ExamplesEntry) and entry.examples:
            if run and (entry.fields != run[0][2].fields or time > run[0][1] + _BLOCK_MILLISECONDS):
                yield _block_of(run, numbering)
                run = []
            run.append((offset, time, entry))
    if run:
        yield _block_of(run, numbering)


def _block_of(run: Sequence[tuple[int, int, ExamplesEntry]], numbering: Numbering) -> Block:
    """Each entry comes with its offset and its record's time."""
    after, fields = numbering.last, run[0][2].fields
    operations, ids, labellers = numbering.operations([(offset, entry) for offset, _, entry in run], fields)
    times = [example.time or time for _, time, entry in run for example in entry.examples]
    unanswered = Answers.blank(len(times), operations.recalled.classes.shape[1])
    return Block(
        after, run[0][1], Examples.of(operations, unanswered, ids, labellers, np.array(times), fields)
    )
