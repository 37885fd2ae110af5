"""Many workers with one model, on Kafka's consumer groups and transactions."""

from stream_cls.group.worker import GroupWorker

__all__ = ["GroupWorker"]
