"""`Classifier`, predicting and then learning one text at a time, beside river's TF-IDF and softmax."""

import argparse
import time
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from labelled import load
from river import feature_extraction, linear_model
from timing import name_of

from stream_cls import Classifier


def microseconds(model: Any, examples: list[tuple[str, str]]) -> float:
    """Time the second half, by when the classes have appeared."""
    for part in (examples[: len(examples) // 2], examples[len(examples) // 2 :]):
        started = time.perf_counter()
        for text, label in part:
            model.predict_one(text)
            model.learn_one(text, label)
    return 1e6 * (time.perf_counter() - started) / len(part)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--examples", type=int, default=2000)
    arguments, ratios = parser.parse_args(), []
    print("| Set | Ours, µs | river, µs | Ratio |")
    for path in arguments.files:
        events = load(path)[: arguments.examples]
        examples = [(f"{event.get('title', '')} {event['text']}", event["label"]) for event in events]
        ours = microseconds(Classifier(), examples)
        theirs = microseconds(feature_extraction.TFIDF() | linear_model.SoftmaxRegression(), examples)
        ratios.append(theirs / ours)
        print(f"| {name_of(path)} | {ours:,.0f} | {theirs:,.0f} | {ratios[-1]:.1f} |", flush=True)
    print(f"geometric mean: {geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    main()
