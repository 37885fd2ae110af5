"""How many bytes to take on at once."""

from stream_cls.batch import Ints

MOST_BYTES = 4 << 20


def count_within(sizes: Ints, room: int) -> int:
    """Count the leading items that fit. The first always does, or nothing would get past it."""
    return max(1, int(sizes.cumsum().searchsorted(room, "right")))


class Budget:
    """Shrinks when a batch fails, as under a quota, and grows back while batches go through quickly."""

    def __init__(self, quick_seconds: float) -> None:
        self.bytes = MOST_BYTES
        self._quick_seconds = quick_seconds

    @property
    def is_reduced(self) -> bool:
        return self.bytes < MOST_BYTES

    def failed(self, size: int) -> None:
        self.bytes = max(1, min(self.bytes, size) // 4)

    def succeeded(self, size: int, seconds: float) -> None:
        """A batch that was far from full says nothing about a larger one."""
        if seconds < self._quick_seconds and 2 * size > self.bytes:
            self.bytes = min(MOST_BYTES, max(self.bytes, size) * 5 // 4)
