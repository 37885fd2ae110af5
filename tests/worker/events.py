"""Seeded events in which the order of learning shows in the predictions."""

import json
import random

LABELS = ("billing", "account", "repair")


def document(i):
    """Return document i and its label. Half of its words hint at the label, and some hints mislead."""
    rng = random.Random(i)
    label = rng.choice(LABELS)
    hints = [f"{rng.choice((label, label, label, *LABELS))[:2]}{rng.randrange(40)}" for _ in range(3)]
    words = [*hints, *(f"w{rng.randrange(200)}" for _ in range(3))]
    return {"id": f"d{i}", "text": " ".join(words)}, {"id": f"d{i}", "label": label}


def labelled(start, stop):
    return [doc | label for doc, label in map(document, range(start, stop))]


def with_late_labels(count, delay=50):
    """Return `count` documents, and for all but the last few a label `delay` documents later."""
    events = []
    for i in range(count):
        events += [document(i)[0], *([document(i - delay)[1]] if i >= delay else [])]
    return events


def as_lines(events):
    return b"".join((e if isinstance(e, bytes) else json.dumps(e).encode()) + b"\n" for e in events)


def read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]
