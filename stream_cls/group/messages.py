"""The format of the repartition topic: which task joins an id, and one MessagePack message a record."""

import msgspec
import numpy as np

from stream_cls.batch import FIRST_FIELD, Bytes, Ints, Strings
from stream_cls.compiled import kernel
from stream_cls.errors import StateError
from stream_cls.group.answered import FIRST_PART, Answered, facts_type
from stream_cls.group.entries import FORMAT, refuse_if_newer, require_known_format

_MASK, _SEED, _FACTOR = 0xFFFFFFFF, 0x9747B28C, 0x5BD1E995


class _Message(msgspec.Struct, kw_only=True, tag=str.lower):
    format: int = FORMAT
    seed: str = ""  # Marks those from a seed. Of several workers that offer one, only the founder's count.


class Forwarded(_Message):
    """`Answered` events, sorted by their merge times."""

    fields: list[str]
    width: int
    facts: bytes
    lengths: bytes  # Little-endian int32.
    data: bytes

    @staticmethod
    def of(events: Answered, fields: list[str], seed: str = "") -> "Forwarded":
        arrays = events.facts.tobytes(), events.lengths.astype("<i4").tobytes(), events.data.tobytes()
        return Forwarded(fields, events.facts["classes"].shape[1], *arrays, seed=seed)

    def events(self) -> Answered:
        facts = np.frombuffer(self.facts, facts_type(self.width)).copy()
        strings = FIRST_PART + FIRST_FIELD + len(self.fields)
        lengths = np.frombuffer(self.lengths, "<i4").astype(np.int64).reshape(len(facts), strings)
        if (lengths < 0).any() or lengths.sum() != len(self.data):
            raise ValueError("its strings do not match their lengths")
        return Answered(facts, lengths, np.frombuffer(self.data, np.uint8).copy())


class Watermark(_Message):
    """These tasks have forwarded every event before this record time."""

    tasks: list[int]
    time: int
    asks: bool  # For the watermarks of the others.


class Handover(_Message):
    """Records of a join's log, for the task that their ids belong to."""

    fields: list[str]
    records: bytes


Message = Forwarded | Watermark | Handover

_decoder: msgspec.msgpack.Decoder[Message] = msgspec.msgpack.Decoder(Message)


def decode_message(value: bytes, place: str) -> Message:
    try:
        message = _decoder.decode(value)
    except ValueError as error:
        refuse_if_newer(value, msgspec.msgpack.decode, place)
        raise StateError(f"{place} was not written by this group: {error}") from None
    require_known_format(message.format, place)
    return message


def tasks_of(ids: Strings, tasks: int) -> Ints:
    """As Java's producer partitions keys, so that input which it keyed by id need not move."""
    hashes = np.empty(ids.size, np.int64)
    _murmur2(*ids, hashes)
    return (hashes & 0x7FFFFFFF) % tasks


@kernel
def _murmur2(data: Bytes, starts: Ints, ends: Ints, hashes: Ints) -> None:
    """Each product is below 2**63."""
    for i in range(len(starts)):
        at, end = starts[i], ends[i]
        value = _SEED ^ (end - at)
        while at < end:
            size, word = min(4, end - at), 0
            for byte in range(size):
                word |= int(np.int64(data[at + byte])) << 8 * byte
            if size == 4:
                word = word * _FACTOR & _MASK
                value = (value * _FACTOR & _MASK) ^ ((word ^ word >> 24) * _FACTOR & _MASK)
            else:
                value = (value ^ word) * _FACTOR & _MASK
            at += size
        value = (value ^ value >> 13) * _FACTOR & _MASK
        hashes[i] = value ^ value >> 15
