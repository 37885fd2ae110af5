"""One pass over each file: online accuracy on the first 80%, macro-F1 on the rest, and drift alarms."""

import argparse
import random
from collections import Counter
from pathlib import Path

import numpy as np
from labelled import Event, Run, accuracy, load, unlabelled

from stream_cls.engine.reporting import report_of


def macro_f1(events: list[Event], said: list[Event]) -> float:
    """Over the classes that occur among the events."""
    true, given = Counter(each["label"] for each in events), Counter(each["label"] for each in said)
    right = Counter(a["label"] for a, b in zip(events, said, strict=True) if a["label"] == b["label"])
    return 100 * float(np.mean([2 * right[label] / (count + given[label]) for label, count in true.items()]))


def calibration_error(events: list[Event], said: list[Event]) -> float:
    confidences = np.array([each["confidence"] for each in said])
    right = [a["label"] == b["label"] for a, b in zip(events, said, strict=True)]
    excess = np.bincount(np.minimum(confidences * 10, 9).astype(int), confidences - right)
    return float(np.abs(excess).sum() / len(events))


def with_noise(events: list[Event], share: float) -> list[Event]:
    rng, labels = random.Random(0), sorted({event["label"] for event in events})

    def wrong(event: Event) -> Event:
        return event | {"label": rng.choice([label for label in labels if label != event["label"]])}

    return [wrong(event) if rng.random() < share else event for event in events]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--noise", type=float, default=0, help="teach a wrong label for this share")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    arguments, rows = parser.parse_args(), []
    print("| Set | Online accuracy | Macro-F1 | Calibration error | Changes of meaning | Error alarms |")
    for path in arguments.files:
        events, run = load(path), Run(*arguments.set)
        cut = len(events) * 4 // 5
        learned, held = events[:cut], events[cut:]
        online, frozen = run.send(with_noise(learned, arguments.noise)), run.send(unlabelled(held))
        figures = accuracy(learned, online), macro_f1(held, frozen), calibration_error(learned, online)
        rows.append((*figures, *report_of(run.engine.learner).drifts.values()))
        print("| {} | {:.1f} | {:.1f} | {:.3f} | {} | {} |".format(path.name.partition(".")[0], *rows[-1]))
    print("| mean | {:.1f} | {:.1f} | {:.3f} | {:.1f} | {:.1f} |".format(*np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
