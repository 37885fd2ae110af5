"""Measures what a sentence encoder gains and costs, on files of labelled JSON Lines, plain or gzipped.

    python tools/bench/encoder.py accuracy trec.jsonl mr.jsonl --set features.encoder=intfloat/e5-small-v2
    python tools/bench/encoder.py cascade trec.jsonl mr.jsonl --plot budgets.svg
    python tools/bench/encoder.py few-labels banking77.jsonl

Each text is encoded once. The CPU time that this took is charged again wherever its vector is used again.
"""

import collections
import gzip
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from stream_cls.batch import Documents, Doubles, Flags, Strings
from stream_cls.encoder.head import EncoderHead
from stream_cls.engine import Learner, direct_operations
from stream_cls.settings import Settings, changed, load_settings

Row = dict[str, Any]
Changes = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE")]

DEFAULT_ENCODER = "features.encoder=Xenova/all-MiniLM-L6-v2"
BUDGETS = (0.1, 0.25, 0.5, 0.75, 1.0)

app = typer.Typer(help=__doc__, add_completion=False)


class Runner:
    def __init__(self, changes: list[str] | None) -> None:
        self.settings = load_settings(None, [DEFAULT_ENCODER, *(changes or [])])
        self.words_only = changed(self.settings, {"features.encoder": ""})
        self._known: dict[str, tuple[Doubles, float]] = {}
        self._saved_seconds = 0.0
        self.run(self.settings, [{"text": "compile the kernels", "label": label} for label in "aba"], [])

    def run(
        self, settings: Settings, labelled: list[Row], unlabelled: list[Row]
    ) -> tuple[Flags, float, float]:
        """Return which answers were right, the CPU seconds, and the share of labelled documents encoded."""
        learner, rows = Learner(settings), labelled + unlabelled
        head = learner.served_by.head
        model = head if isinstance(head, EncoderHead) else None
        if model:
            model.embedder.text = self._remembering(model.embedder.text)
        documents = Documents.of([row.get("title") for row in rows], [row.get("text") for row in rows])
        labels = Strings.of([str(row["label"]) for row in labelled] + [None] * len(unlabelled))
        self._saved_seconds, began = 0.0, time.process_time()
        said = learner.apply(direct_operations(learner.serial, documents, labels)).ranked[:, 0]
        seconds = time.process_time() - began + self._saved_seconds
        truths = np.array([learner.classes.column(str(row["label"])) for row in rows])
        share = model.labelled_budget.admitted / max(len(labelled), 1) if model else 0.0
        return (said == truths) & (said >= 0), seconds, share

    def _remembering(self, embed: Callable[[str], Doubles]) -> Callable[[str], Doubles]:
        def recall(text: str) -> Doubles:
            if text in self._known:
                self._saved_seconds += self._known[text][1]
            else:
                began = time.process_time()
                self._known[text] = embed(text), time.process_time() - began
            return self._known[text][0]

        return recall


def read(path: Path) -> list[Row]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as lines:
        return [json.loads(line) for line in lines if line.strip()]


@app.command()
def accuracy(files: list[Path], documents: int = 1500, changes: Changes = None) -> None:
    """Online accuracy over the first `documents` of each file, without the encoder and with it."""
    runner = Runner(changes)
    print(f"{'set':16}   words encoder ms/document")
    for path in files:
        rows = read(path)[:documents]
        alone, _, _ = runner.run(runner.words_only, rows, [])
        right, seconds, _ = runner.run(runner.settings, rows, [])
        figures = 100 * alone.mean(), 100 * right.mean(), 1000 * seconds / len(rows)
        print(f"{path.name.partition('.')[0]:16}", *(f"{each:7.1f}" for each in figures), flush=True)


@app.command()
def cascade(files: list[Path], plot: Path | None = None, share: float = 0.8, changes: Changes = None) -> None:
    """Online accuracy and documents a CPU second at each budget, over the first `share` of each file."""
    runner, curves = Runner(changes), {}
    variants = [runner.words_only, *(changed(runner.settings, {"encoder.budget": b}) for b in BUDGETS)]
    print(f"{'set':16} budget encoded accuracy documents/s")
    for path in files:
        rows, name = read(path), path.name.partition(".")[0]
        rows, curves[name] = rows[: int(len(rows) * share)], []
        for budget, settings in zip((0, *BUDGETS), variants, strict=True):
            right, seconds, encoded = runner.run(settings, rows, [])
            speed, accuracy = len(rows) / seconds, 100 * right.mean()
            curves[name].append((speed, accuracy))
            print(f"{name:16} {budget:6.2f} {encoded:7.3f} {accuracy:8.2f} {speed:11.0f}")
    summed = np.sum(list(curves.values()), axis=0)[:, 1]
    for budget, gain in zip(BUDGETS, summed[1:] - summed[0], strict=True):
        print(f"budget {budget:.2f} keeps {gain / (summed[-1] - summed[0]):.0%} of the summed gain")
    if plot:
        draw(curves, plot)


@app.command()
def few_labels(file: Path, changes: Changes = None) -> None:
    """Accuracy on the rows whose `split` is `test`, after the first few labels of each class.

    A class's name serves as its description. The words alone are given it as one more labelled document.
    """
    runner, rows = Runner(changes), read(file)
    test, train = ([row for row in rows if (row["split"] == "test") == side] for side in (True, False))
    names = {row["label"]: row["label"].replace("_", " ") for row in train}
    as_examples = [{"text": text, "label": label} for label, text in names.items()]
    described = changed(runner.settings, {"encoder": {"descriptions": names}})
    variants = (
        (runner.words_only, []),
        (runner.words_only, as_examples),
        (runner.settings, []),
        (described, []),
    )
    print("labels a class    words   +names  encoder   +names")
    for count in (0, 1, 3, 10):
        seen: collections.Counter[str] = collections.Counter()
        few = []
        for row in train:
            seen[row["label"]] += 1
            few += [row] * (seen[row["label"]] <= count)
        results = (runner.run(settings, first + few, test)[0][-len(test) :] for settings, first in variants)
        print(f"{count:14}", *(f"{100 * right.mean():8.1f}" for right in results))


def draw(curves: dict[str, list[tuple[float, float]]], path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    for name, ((_, of_words), *points) in curves.items():
        speeds, accuracies = np.transpose(points)
        axes.plot(speeds, accuracies - of_words, marker="o", label=f"{name} (words alone: {of_words:.1f}%)")
    highest = max(curves.values(), key=lambda points: points[-1][1] - points[0][1])
    for budget, (speed, accuracy) in zip(BUDGETS, highest[1:], strict=True):
        place = speed, accuracy - highest[0][1]
        axes.annotate(f"budget {budget:g}", place, xytext=(5, 5), textcoords="offset points", fontsize=8)
    axes.set(
        xscale="log", xlabel="Documents a CPU second", ylabel="Online accuracy over words alone (points)"
    )
    axes.margins(0.1)
    axes.set_ylim(bottom=min(0, axes.get_ylim()[0]))
    axes.set_xticks(ticks := [t for t in (20, 50, 100, 200, 500, 1000, 2000, 5000) if _shown(axes, t)], ticks)
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend(fontsize=8)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "stream-cls"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def _shown(axes: Any, x: float) -> bool:
    low, high = axes.get_xlim()
    return bool(low <= x <= high)


if __name__ == "__main__":
    app()
