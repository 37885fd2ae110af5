"""Macro-F1 after one pass beside a tuned batch SVM, once a file's classes have been made unequal.

The class of rank r keeps 1 / r^POWER of its documents, and at least ten. The last fifth is held out.
"""

import argparse
import random
from pathlib import Path

from accuracy import macro_f1
from labelled import Event, Run, load, unlabelled
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC


def skew(events: list[Event], power: float) -> list[Event]:
    rng, labels, kept = random.Random(0), sorted({event["label"] for event in events}), []
    for rank, label in enumerate(rng.sample(labels, len(labels)), 1):
        own = [event for event in events if event["label"] == label]
        kept += own[: max(10, round(len(own) / rank**power))]
    return rng.sample(kept, len(kept))


def best_svm(train: list[Event], test: list[Event]) -> float:
    """The best of six, chosen on the test set itself, which favours it."""
    scores = []
    for longest in (1, 2):
        words = TfidfVectorizer(ngram_range=(1, longest), sublinear_tf=True)
        x = words.fit_transform(f"{event.get('title', '')} {event['text']}" for event in train)
        asked = words.transform(f"{event.get('title', '')} {event['text']}" for event in test)
        for c in (0.25, 1, 4):
            said = LinearSVC(C=c, random_state=0).fit(x, [event["label"] for event in train]).predict(asked)
            scores.append(macro_f1(test, [{"label": label} for label in said]))
    return max(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--power", type=float, default=0.8)
    arguments = parser.parse_args()
    print("| Set | Documents | Macro-F1 | Batch SVM |")
    for path in arguments.files:
        events, run = skew(load(path), arguments.power), Run()
        train, test = events[: len(events) * 4 // 5], events[len(events) * 4 // 5 :]
        run.send(train)
        ours, theirs = macro_f1(test, run.send(unlabelled(test))), best_svm(train, test)
        print(f"| {path.name.partition('.')[0]} | {len(events):,} | {ours:.1f} | {theirs:.1f} |", flush=True)


if __name__ == "__main__":
    main()
