"""The loop that reads, classifies, publishes and saves."""

from stream_cls.worker.answering import Answering, Unavailable
from stream_cls.worker.job import Job
from stream_cls.worker.worker import Reports, Worker

__all__ = ["Answering", "Job", "Reports", "Unavailable", "Worker"]
