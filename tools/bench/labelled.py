"""What the benchmarks of accuracy share: a file's labelled documents, and an engine to send them through."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from stream_cls.batch import Records
from stream_cls.decode import Decoder
from stream_cls.engine import Engine
from stream_cls.join import MemoryStore
from stream_cls.reading import read_records
from stream_cls.settings import Settings, load_settings

Event = dict[str, Any]


def load(path: Path) -> list[Event]:
    """Return the title, text and label of each event."""
    batches = (item.values for item in read_records(path, Settings()) if isinstance(item, Records))
    events = (json.loads(value) for values in batches for value in values if value and value.strip())
    return [{key: event[key] for key in ("title", "text", "label") if key in event} for event in events]


def unlabelled(events: list[Event]) -> list[Event]:
    return [{key: value for key, value in event.items() if key != "label"} for event in events]


def accuracy(events: list[Event], said: list[Event]) -> float:
    return 100 * float(np.mean([a["label"] == b["label"] for a, b in zip(events, said, strict=True)]))


class Run:
    def __init__(self, *assignments: str) -> None:
        settings = load_settings(None, assignments)
        self.engine, self._decoder = Engine(settings, MemoryStore()), Decoder(settings)
        self.engine.learner.scorecard.watch.start(settings.drift.detector)
        self.reviews: list[Event] = []

    def send(self, events: list[Event]) -> list[Event]:
        records = Records("events", [json.dumps(event).encode() for event in events], np.arange(len(events)))
        outcome = self.engine.process(self._decoder.decode(records)[0])
        self.reviews = [json.loads(outcome.reviews.raw(i)) for i in range(outcome.reviews.size)]
        return [json.loads(outcome.predictions.raw(i)) for i in range(outcome.predictions.size)]

    def test(self, events: list[Event]) -> float:
        return accuracy(events, self.send(unlabelled(events)))
