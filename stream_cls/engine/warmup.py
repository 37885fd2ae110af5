"""Compiles the kernels, or loads them from the cache, before time matters."""

from typing import Any

import msgspec
import numpy as np

from stream_cls.batch import DOCUMENT, LABEL, Documents, Events, Strings
from stream_cls.engine.engine import Engine
from stream_cls.engine.explanation import explain
from stream_cls.join import MemoryStore
from stream_cls.join.index import Index
from stream_cls.join.records import Buffer, renumber
from stream_cls.labels import pack_labels
from stream_cls.settings import Settings, changed
from stream_cls.settings.features import EncoderSettings
from stream_cls.settings.stored import describe


def warm_up(settings: Settings) -> None:
    """Run a throwaway engine through a new class, a late label, a correction, probation and a full table."""
    small: dict[str, Any] = {
        "model": {"memory_mib": 1, "frozen": False, "max_classes": 10},
        "quality": {"window": 1},
    }
    if settings.encodes:
        from stream_cls.encoder.ridge import Ridge

        Ridge(1, 1).learn(np.ones(1), np.zeros(1, np.int32), 1.0)
    # Only the real engine opens the encoder, since only it knows the stored revision.
    small["features"] = {"encoder": ""}
    settings = changed(
        msgspec.structs.replace(
            changed(Settings(), describe(settings)), shadows={}, encoder=EncoderSettings()
        ),
        small,
    )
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
    engine.process(events)  # Now the documents come from the store.
    Index.empty().with_room_for(1 << 16)
    renumber(Buffer.over(np.zeros(0, np.uint8)), 0, 0, 0, np.zeros(0, np.int64))  # Only a group calls it.
    explain(engine.learner, events.documents, 0)
    model = engine.learner.served_by.model
    features = engine.learner.served_by.featuriser.transform(events.documents)
    model.hold(features, 1.0, engine.learner.serial + 1)
    model.admit(engine.learner.serial + 1, [], [0])
    table = model.table
    table.vocabulary.unassign(features.keys[:0], np.zeros(0, np.int32), table.vocabulary.rows)
    table.vocabulary.grow(table.capacity)
    table.prune(3)
    table.scale("counts", 1)
    table.plane("counts", [0])
