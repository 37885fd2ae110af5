"""Cuts a batch into slices, each of which is featurised, scored and decided in one go."""

from collections.abc import Collection

from stream_cls.batch import Documents
from stream_cls.compiled import kernel

_SLICE_SCORES = 1 << 21  # Operations × classes in one slice, so that its scores stay in the last cache.
_LEAST_SLICE = 512  # Operations. Fewer cost more in calls than the cache saves.
_SLICE_BYTES = 1 << 20  # Of text, which bounds its features.


def slice_end(documents: Documents, start: int, classes: int, replies: Collection[int] = ()) -> int:
    """An operation with a reply of the teacher's is alone, to be weighed by the model as that then is."""
    end = min(documents.size, start + max(_SLICE_SCORES // max(classes, 8), _LEAST_SLICE))
    end = _end_within_bytes(documents, start, end, _SLICE_BYTES)
    return max(min((end, *(i for i in replies if i >= start))), start + 1)


@kernel
def _end_within_bytes(documents: Documents, start: int, end: int, budget: int) -> int:
    for i in range(start, end):
        for p in range(documents.starts.shape[1]):
            budget -= documents.ends[i, p] - documents.starts[i, p]
        if budget < 0:
            return i + 1
    return end
