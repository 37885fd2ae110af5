"""Compiles the kernels, or loads them from the cache, before time matters."""

import msgspec
import numpy as np

from stream_cls.batch import DOCUMENT, LABEL, Documents, Events, Strings
from stream_cls.engine.compatibility import describe, settings_from
from stream_cls.engine.explanation import explain
from stream_cls.engine.pipeline import Engine
from stream_cls.join import MemoryStore
from stream_cls.labels import pack_labels
from stream_cls.settings import Settings, changed


def warm_up(settings: Settings) -> None:
    """Run a throwaway engine through a new class, a late label, a correction and a full table."""
    small = {"model": {"memory_mb": 1, "frozen": False, "max_classes": 10}, "quality": {"window": 1}}
    settings = changed(msgspec.structs.replace(settings_from(describe(settings)), shadows={}), small)
    engine = Engine(settings, MemoryStore())
    labels = [pack_labels([label]) if settings.model.multi_label else label for label in "abcb"]
    texts = ["one", "two", "three", None]
    events = Events(
        "warm-up",
        np.arange(4),
        np.arange(4),
        np.array([DOCUMENT, DOCUMENT, DOCUMENT, LABEL], np.uint8),
        Strings.of(["1", "2", "3", "1"]),
        Documents.of(*[texts] * (2 + len(settings.event_fields))),
        Strings.of(labels),
        np.zeros(4, np.float32),
        np.zeros(4, np.int64),
    )
    engine.process(events)
    explain(engine.learner, events.documents, 0)
    table = engine.learner.served_by.model.table
    table.vocabulary.grow(table.capacity)
    table.prune(3)
