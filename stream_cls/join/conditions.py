"""The revision of a document, by which a conditional label names the text that its labeller saw.

revision = hash(title) · k² + hash(text) · k + Σ hash(field), over the fields that are not empty. So the
order in which records hold the fields does not matter.
"""

import numpy as np

from stream_cls.batch import FIRST_FIELD, TEXT, TITLE, Documents, Events, Ints
from stream_cls.compiled import inlined
from stream_cls.compiled.hashing import hash_bytes
from stream_cls.join.records import FIRST_PART, Buffer, string_span
from stream_cls.labels.condition import Condition
from stream_cls.spans import hashes

_K = 0x2545F4914F6CDD1D


def conditions_of(events: Events) -> dict[int, Condition]:
    """Return those that there are, by event."""
    if not (texts := events.conditions):
        return {}
    return {e: Condition.of(texts.text(e)) for e in np.flatnonzero(texts.ends > texts.starts).tolist()}


def revisions(documents: Documents) -> Ints:
    parts = hashes(*documents)
    fields = (parts * (documents.ends > documents.starts))[:, FIRST_FIELD:]
    return np.asarray((parts[:, TITLE] * _K + parts[:, TEXT]) * _K + fields.sum(axis=1))


@inlined
def revision_of(buffer: Buffer, record: int, parts: int) -> np.int64:
    revision = np.uint64(0)
    for p in range(parts):
        start, end = string_span(buffer, record, FIRST_PART + p)
        if p < FIRST_FIELD:
            revision = (revision + hash_bytes(buffer.data, start, end)) * np.uint64(_K)
        elif end > start:
            revision += hash_bytes(buffer.data, start, end)
    return np.int64(revision)
