"""Seeded streams of events, and ways to put them through an engine."""

import json
import random

import numpy as np

from stream_cls.batch import Documents, Records
from stream_cls.decode import Decoder
from stream_cls.engine import Engine
from stream_cls.join import MemoryStore
from stream_cls.join.conditions import revisions
from stream_cls.join.gather import label_key
from stream_cls.labels.condition import Condition
from stream_cls.settings import Settings, changed
from stream_cls.state.checkpoint_file import read_checkpoint, write_checkpoint


def settings_with(**changes):
    """`model__kind="logistic"` sets model.kind."""
    flat = {key.replace("__", "."): value for key, value in changes.items()}
    return changed(Settings(), {"model.memory_mib": 8} | flat)


def text_about(topic, rng, clarity=0.4, words=8):
    own = (f"t{topic}w{rng.randrange(12)}" for _ in range(words))
    return " ".join(word if rng.random() < clarity else f"c{rng.randrange(60)}" for word in own)


def labelled(count, classes=4, seed=0, clarity=0.4, shares=None):
    rng = random.Random(seed)
    topics = rng.choices(range(classes), shares, k=count)
    return [{"text": text_about(topic, rng, clarity), "label": f"k{topic}"} for topic in topics]


def unlabelled(events):
    return [{key: value for key, value in event.items() if not key.startswith("label")} for event in events]


def messy(count, seed=0, multi_label=False):
    """Every kind of event: late, early, corrected and retracted labels, weights, and ever-new words."""
    rng, events = random.Random(seed), []
    for i in range(count):
        topic, other = (rng.randrange(2 + i * 10 // count) for _ in range(2))
        label = (
            {"labels": [f"k{topic}", f"k{other}"][: rng.randrange(3)]}
            if multi_label
            else {"label": f"k{topic}"}
        )
        text = " ".join([text_about(topic, rng), *(f"{rng.getrandbits(24):x}" for _ in range(12))])
        near = str(max(0, i + rng.randrange(-60, 5)))
        events += rng.choice([[], [], [], [{"id": near, **label}], [{"id": near, "retract": True}]])
        events.append({"id": str(i), "text": text if i % 97 else " ", "weight": rng.choice([1, 1, 0.5, 3])})
        events[-1] |= label if rng.random() < 0.7 else {}
    return events


def condition(text, label=None):
    """What the review queue would put in `if_unchanged`."""
    revision = revisions(Documents.of([""], [text])).item()
    return Condition(revision, label_key(label or "", multi_label=False), 0).text


def accuracy(events, predictions):
    return np.mean([e["label"] == p["label"] for e, p in zip(events, predictions, strict=True)])


class Harness:
    def __init__(self, settings=None, **changes):
        self.settings, self.store = settings or settings_with(**changes), MemoryStore()
        self.engine = Engine(self.settings, self.store)
        self.dead_letters, self.reviews, self.notices, self.seen = [], [], [], 0

    @property
    def learner(self):
        return self.engine.learner

    @property
    def model(self):
        return self.learner.served_by.model

    @property
    def head(self):
        return self.learner.served_by.head

    @property
    def drifts(self):
        return [notice for notice in self.notices if notice.startswith("drift:")]

    def raw(self, events):
        places = np.arange(self.seen, self.seen + len(events)) + 1
        self.seen += len(events)
        records = Records("test", [json.dumps(event).encode() for event in events], places)
        decoded, rejected = Decoder(self.settings).decode(records)
        outcome = self.engine.process(decoded)
        self.dead_letters += rejected + outcome.dead_letters
        self.reviews += [json.loads(outcome.reviews.raw(i)) for i in range(outcome.reviews.size)]
        self.notices += outcome.notices
        return outcome.predictions.data.tobytes()

    def send(self, events):
        return [json.loads(line) for line in self.raw(events).split(b"\n")[:-1]]

    def ask(self, text):
        return self.send([{"text": text}])[0]

    def test(self, events):
        return accuracy(events, self.send(unlabelled(events)))

    def install(self, learner):
        self.engine.learner = learner

    def restart(self, folder, settings=None):
        write_checkpoint(folder / "checkpoint", self.engine.snapshot())
        self.settings = settings or self.settings
        self.engine = Engine(self.settings, self.store, read_checkpoint(folder / "checkpoint"))


def frozen(snapshot):
    """A snapshot as a value that can be kept and compared."""
    if isinstance(snapshot, dict):
        return {key: frozen(value) for key, value in snapshot.items()}
    return (snapshot.shape, snapshot.tobytes()) if isinstance(snapshot, np.ndarray) else snapshot
