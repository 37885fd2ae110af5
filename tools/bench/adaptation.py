"""How the model copes with new classes, drift, wrong labels, abstention and a labelling budget.

Give it a shuffled file of labelled documents.
"""

import argparse
import random
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from labelled import Event, Run, accuracy, load, unlabelled

from stream_cls.engine.reporting import report_of


def new_class(train: list[Event], test: list[Event], settings: list[str]) -> Iterator[str]:
    labels, recalls, costs = sorted({event["label"] for event in train}), [], []
    for label in random.Random(0).sample(labels, min(10, len(labels))):
        own = [event for event in train + test if event["label"] == label]
        run, others = Run(*settings), [event for event in test if event["label"] != label]
        run.send([event for event in train if event["label"] != label])
        before = run.test(others)
        run.send(own[:10])
        recalls.append(run.test(own[10:]))
        costs.append(before - run.test(others))
    yield f"new class, ten labels: recall {np.mean(recalls):.0f}%, cost {np.mean(costs):.2f} points"


def drift(events: list[Event], settings: list[str]) -> Iterator[str]:
    """The two commonest labels swap their meanings; the last 1,000 events are scored."""
    (first, _), (second, _) = Counter(event["label"] for event in events).most_common(2)
    swap, size, rng = {first: second, second: first}, len(events), random.Random(0)
    chances = {
        "none": np.zeros(size),
        "sudden": np.arange(size) >= size - 1000,
        "gradual": np.interp(np.arange(size), [size - 3000, size - 1000], [0, 1]),
        "recurring": (size - 1 - np.arange(size)) // 1000 % 2 == 0,
    }
    streams = {
        name: [
            event | {"label": swap.get(event["label"], event["label"])} if rng.random() < p else event
            for event, p in zip(events, chance, strict=True)
        ]
        for name, chance in chances.items()
    }
    # The first label is rare until it makes up most of the stream.
    rest = [event for event in events if event["label"] != first]
    own = [event for event in events if event["label"] == first]
    early, late = rest[:-300] + own[: len(own) // 10], rest[-300:] + own[len(own) // 10 :][:700]
    streams["class shares"] = rng.sample(early, len(early)) + rng.sample(late, len(late))
    for name, stream in streams.items():
        results = []
        for extra in ([], ["drift.forget=false"], ["drift.forget=false", "model.half_life_labels=500"]):
            run = Run(*settings, *extra)
            results.append(f"{accuracy(stream[-1000:], run.send(stream)[-1000:]):.1f}")
            results += [] if extra else [f"alarms {report_of(run.engine.learner).drifts}"]
        blank = accuracy(stream[-1000:], Run(*settings).send(stream[-1000:]))
        yield "drift, {}: default {} ({}); no forgetting {}; half-life 500 {}; blank model {:.1f}".format(
            name, *results, blank
        )


def corrections(train: list[Event], test: list[Event], settings: list[str]) -> Iterator[str]:
    """A third of the labels are wrong, each class always in the same way, until 500 documents later."""
    labels = sorted({event["label"] for event in train})
    mistaken = {label: labels[i - 1] for i, label in enumerate(labels)}
    wrong = [
        e | {"id": i, "label": e["label"] if i % 3 else mistaken[e["label"]]} for i, e in enumerate(train)
    ]
    mending = [(i + 500.5, {"id": i, "label": event["label"]}) for i, event in enumerate(train) if i % 3 == 0]
    mended = [event for _, event in sorted([*enumerate(wrong), *mending], key=lambda pair: pair[0])]
    for name, stream in {"clean": train, "wrong": wrong, "wrong, then corrected": mended}.items():
        run = Run(*settings)
        run.send(stream)
        yield f"labels {name}: held-out accuracy {run.test(test):.1f}"


def abstention(events: list[Event], settings: list[str]) -> Iterator[str]:
    for target in (0.9, 0.95, 0.98):
        said = Run(*settings, f"abstain.target_precision={target}").send(events)
        coverage = np.mean([each["label"] is not None for each in said])
        precision = accuracy(events, said) / coverage
        yield f"target {target:.0%}: precision {precision:.1f}% at coverage {coverage:.0%}"


def review(train: list[Event], test: list[Event], settings: list[str]) -> Iterator[str]:
    """Only the documents in the review queue are labelled, after every 20. The mean of three orders."""
    for share in (0.1, 0.2):
        for name, random_share in {"queue": 0.1, "random": 1}.items():
            scores, labels = [], []
            for seed in range(3):
                run = Run(*settings, f"review.share={share}", f"review.random_share={random_share}")
                order = random.Random(seed).sample(range(len(train)), len(train))
                for start in range(0, len(order), 20):
                    run.send(unlabelled([train[i] | {"id": i} for i in order[start : start + 20]]))
                    run.send(
                        [{"id": each["id"], "label": train[int(each["id"])]["label"]} for each in run.reviews]
                    )
                labels.append(run.engine.learner.version)
                scores.append(run.test(test))
            yield f"budget {share:.0%}, {name}: {np.mean(labels):.0f} labels, accuracy {np.mean(scores):.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    events, settings = load(arguments.file), arguments.set
    split = events[: len(events) * 4 // 5], events[len(events) * 4 // 5 :]
    for lines in (
        new_class(*split, settings),
        drift(events, settings),
        corrections(*split, settings),
        abstention(events, settings),
        review(*split, settings),
    ):
        print(*lines, sep="\n", flush=True)


if __name__ == "__main__":
    main()
