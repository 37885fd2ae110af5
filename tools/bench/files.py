"""Events a second from file to file, beside Vowpal Wabbit (`pip install vowpalwabbit`), and start-up times.

Each document is predicted and then learned. We read raw JSON and write full predictions. Vowpal Wabbit
reads words that were split for it, makes bigrams, and writes one number. Start-up is taken off both.
"""

import argparse
import re
import sys
import tempfile
import uuid
from pathlib import Path
from statistics import median

from labelled import load
from timing import STREAM_CLS, Event, cost_of, lengthened, name_of, write_events

TURNS = 3


def commands_for(events: list[Event], labels: list[str], folder: Path) -> dict[str, list[object]]:
    folder.mkdir()
    with (folder / "in.vw").open("w", encoding="utf-8") as file:
        for event in events:
            print(
                labels.index(event["label"]) + 1, "|", *re.findall(r"\w+", event["text"].lower()), file=file
            )
    run = [*STREAM_CLS, "run", "--output", folder / "out", "--input"]
    learner = [
        "--oaa",
        str(len(labels)),
        "--loss_function",
        "logistic",
        "--ngram",
        "2",
        "--bit_precision",
        "24",
    ]
    return {
        "ours": [*run, write_events(folder / "in.jsonl", events)],
        "ours, with ids": [
            *run,
            write_events(folder / "ids.jsonl", (e | {"id": uuid.uuid4().hex} for e in events)),
        ],
        "Vowpal Wabbit": [
            sys.executable,
            "-m",
            "vowpalwabbit",
            *learner,
            "--quiet",
            "-d",
            folder / "in.vw",
            "-p",
            folder / "out",
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--megabytes", type=float, default=30, help="of text to time, for each file")
    arguments = parser.parse_args()
    print("| Set | Program | Events a second | Wall µs | CPU µs | Start-up s |")
    for path in arguments.files:
        events = list(lengthened(load(path), arguments.megabytes))
        labels = sorted({event["label"] for event in events})
        with tempfile.TemporaryDirectory() as folder:
            whole = commands_for(events, labels, Path(folder, "whole"))
            single = commands_for(events[:1], labels, Path(folder, "single"))
            for name in whole:
                turns = [(cost_of(whole[name]), cost_of(single[name])) for _ in range(TURNS)]
                wall = median(a.wall - b.wall for a, b in turns) / len(events)
                cpu = median(a.cpu - b.cpu for a, b in turns) / len(events)
                start_up = median(b.wall for _, b in turns)
                figures = f"{1 / wall:,.0f} | {wall * 1e6:.1f} | {cpu * 1e6:.1f} | {start_up:.2f}"
                print(f"| {name_of(path)} | {name} | {figures} |", flush=True)
    print(f"--help: {median(cost_of([*STREAM_CLS, '--help']).wall for _ in range(5)):.2f} s")


if __name__ == "__main__":
    main()
