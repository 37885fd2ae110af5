"""Matches labels with their documents, and turns events into operations on the model."""

from stream_cls.join.join import Join
from stream_cls.join.plan import Plan
from stream_cls.join.report import DELAY_BOUNDS_SECONDS, JoinReport
from stream_cls.join.store import DocumentStore, MemoryStore

__all__ = ["DELAY_BOUNDS_SECONDS", "DocumentStore", "Join", "JoinReport", "MemoryStore", "Plan"]
