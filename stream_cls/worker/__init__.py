"""The loop that reads, classifies, publishes and saves."""

from stream_cls.worker.job import Job
from stream_cls.worker.worker import Reports, Unavailable, Worker

__all__ = ["Job", "Reports", "Unavailable", "Worker"]
