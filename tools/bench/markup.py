"""Accuracy and speed when a file's texts are wrapped in styled HTML, and what cleaning costs plain text."""

import argparse
import html
import time
from pathlib import Path

from labelled import Event, Run, load
from timing import name_of

from stream_cls.batch import Documents
from stream_cls.features import Featuriser
from stream_cls.settings import Settings, changed
from stream_cls.settings.stored import FEATURES_BEFORE

STYLE = "".join(f".column-{n} td {{ padding: 0 {n}px; color: #333; }}\n" for n in range(220))
PAGE = (
    f'<!doctype html><html><head><meta charset="utf-8"><style>{STYLE}</style></head><body>'
    '<table width="100%"><tr><td style="font-family: Arial"><p>BODY</p></td></tr></table></body></html>'
)
OFF = [f"features.{name}=false" for name in FEATURES_BEFORE]


def wrapped(events: list[Event]) -> list[Event]:
    """A text that has entities already is not escaped a second time."""
    return [e | {"text": PAGE.replace("BODY", html.escape(html.unescape(e["text"])))} for e in events]


def accuracy(learned: list[Event], tested: list[Event], *assignments: str) -> float:
    run = Run(*assignments)
    run.send(learned)
    return run.test(tested)


def microseconds(events: list[Event], features: dict[str, bool]) -> float:
    """To featurise a document, in the best of seven turns."""
    featuriser, turns = Featuriser(changed(Settings(), {"features": features})), []
    documents = Documents.of([e.get("title") for e in events], [e["text"] for e in events])
    for _ in range(7):
        started = time.perf_counter()
        for start in range(0, len(events), 1024):
            featuriser.transform(documents.take(slice(start, start + 1024)))
        turns.append(time.perf_counter() - started)
    return 1e6 * min(turns) / len(events)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--most", type=int, default=6000, help="events to take from each file")
    arguments = parser.parse_args()
    print("| Set | Plain | HTML | Plain, then HTML | The same, cleaning off | µs plain | off | µs HTML |")
    for path in arguments.files:
        plain = load(path)[: arguments.most]
        marked, cut = wrapped(plain), len(plain) * 4 // 5
        scores = [accuracy(a[:cut], b[cut:]) for a, b in ((plain, plain), (marked, marked), (plain, marked))]
        scores.append(accuracy(plain[:cut], marked[cut:], *OFF))
        costs = [microseconds(*each) for each in ((plain, {}), (plain, FEATURES_BEFORE), (marked, {}))]
        print(f"| {name_of(path)} |", " | ".join(f"{value:.2f}" for value in [*scores, *costs]), "|")


if __name__ == "__main__":
    main()
