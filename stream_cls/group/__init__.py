"""Many workers with one model, on Kafka's consumer groups and transactions."""

from stream_cls.group.runtime import group_worker

__all__ = ["group_worker"]
