"""What a model loses when labels come as people give them: held-out macro-F1, right after each mishap.

Give it files of labelled documents. Each is shuffled, and its last fifth is held out.
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path

import numpy as np
from labelled import Event, Run, accuracy, load, unlabelled
from sklearn.metrics import f1_score


def mishaps(history: list[Event], more: list[Event], ranked: list[str]) -> Iterator[tuple[str, list[Event]]]:
    """Yield each mishap's whole stream, which is set against the history alone."""
    usual, other = ([event for event in more if event["label"] == label] for label in ranked[:2])
    following = dict(zip(ranked, np.roll(ranked, 1).tolist(), strict=True))
    folders = (sorted(history[i : i + 1000], key=itemgetter("label")) for i in range(0, len(history), 1000))
    shifted = [event | {"label": following[event["label"]]} for event in more[:200]]
    yield "20 slips in a row", history + [event | {"label": ranked[1]} for event in usual[:20]]
    yield "200 wrong labels, then 200 good ones", history + shifted + more[200:400]
    yield "sorted by class", sorted(history, key=itemgetter("label"))
    yield "each 1,000 sorted", [event for folder in folders for event in folder]
    yield "one class only", history + other
    yield "100 ticket numbers", history + [e | {"label": f"#{i}"} for i, e in enumerate(more[:100])]
    yield "2,000 near copies", history + [other[0] | {"text": f"{other[0]['text']} {i}"} for i in range(2000)]
    yield "a slip that weighs a million", [*history, usual[0] | {"label": ranked[1], "weight": 1e6}]


def complain(run: Run, events: list[Event], reported: list[str]) -> None:
    """After every 20 documents, label those of the reported classes that were answered wrongly."""
    for start in range(0, len(events), 20):
        some = [event | {"id": i} for i, event in enumerate(events[start : start + 20], start)]
        pairs = zip(some, run.send(unlabelled(some)), strict=True)
        wrong = [event for event, said in pairs if said["label"] != event["label"] in reported]
        run.send([{"id": event["id"], "label": event["label"]} for event in wrong])


def measure(events: list[Event], settings: list[str]) -> Iterator[str]:
    fifth = len(events) // 5
    history, more, test = events[: 2 * fifth], events[2 * fifth : 4 * fifth], events[4 * fifth :]
    ranked = [label for label, _ in Counter(event["label"] for event in history).most_common()]

    def taught(stream: list[Event]) -> Run:
        run = Run(*settings)
        run.send(stream)
        return run

    def macro_f1(run: Run) -> float:
        said = [each["label"] or "" for each in run.send(unlabelled(test))]
        return 100 * float(f1_score([e["label"] for e in test], said, labels=ranked, average="macro"))

    before = macro_f1(taught(history))
    yield f"{before:6.1f} after the history"
    for name, stream in mishaps(history, more, ranked):
        yield f"{macro_f1(taught(stream)) - before:+6.1f} {name}"
    for name, reported in {"any class": ranked, "the second commonest class": ranked[1:2]}.items():
        complain(run := taught(history), more, reported)
        said = run.send(unlabelled(test))
        excess = 100 * np.mean([each["confidence"] or 0 for each in said]) - accuracy(test, said)
        yield f"{macro_f1(run) - before:+6.1f} complaints for {name}; confidence less accuracy {excess:+.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    for path in arguments.files:
        events = load(path)
        random.Random(0).shuffle(events)
        print(path.name, *measure(events, arguments.set), sep="\n", flush=True)


if __name__ == "__main__":
    main()
