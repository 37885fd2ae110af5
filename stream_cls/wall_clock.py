"""The time of day, in the unit of events and of Kafka's records. The engine never reads it."""

import time


def now_ms() -> int:
    """Return the milliseconds since 1970."""
    return time.time_ns() // 10**6
