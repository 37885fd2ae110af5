"""The loop that reads, classifies, publishes and saves."""

from stream_cls.worker.job import Job
from stream_cls.worker.loop import Worker

__all__ = ["Job", "Worker"]
