"""An examples topic in memory, which any number of replicas can read and append to."""

import msgspec
import numpy as np

from stream_cls.batch import Records
from stream_cls.group.entries import PIECE_KEY, Upload
from stream_cls.group.examples_topic import ExamplesTopic


class StoredTopic(ExamplesTopic):
    """Each record is an offset, a time, a key and a value. Those before `first` count as deleted."""

    def __init__(self, records=(), end=0, first=0):
        super().__init__(None, "tickets-examples", None)
        self.records, self.first, self.end, self.reader = list(records), first, end, lambda: _Reader(self)

    def append(self, entry):
        return self._add(None, msgspec.json.encode(entry))

    def upload(self, chunks):
        yield
        id_ = f"{self.end:016x}"
        offset = self._add(PIECE_KEY + id_.encode(), b"".join(chunks))
        return Upload(id_, offset, offset + 1)

    def _add(self, key, value):
        self.records.append((self.end, 0, key, value))
        self.end += 1
        return self.end - 1


class _Reader:
    def __init__(self, topic):
        self._topic, self.offset = topic, 0

    def bounds(self):
        return self._topic.first, self._topic.end

    def seek(self, offset):
        assert offset >= self._topic.first
        self.offset = offset

    def read_until(self, end):
        found, self.offset = [each for each in self._topic.records if self.offset <= each[0] < end], end
        if found:
            offsets, times, keys, values = zip(*found, strict=True)
            yield Records(
                str(self._topic.partition), list(values), np.array(offsets), list(keys), np.array(times)
            )

    def close(self):
        pass
