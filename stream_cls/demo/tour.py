"""The demo in a terminal: one pass over a file, then the learning curve and a few predictions."""

import collections
import itertools
import threading
from collections.abc import Iterator

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from stream_cls.batch import LEARN, PREDICT, TEXT, TITLE, UNLEARN, Events, Flags
from stream_cls.engine import Outcome
from stream_cls.engine.scoring import score_labels
from stream_cls.errors import StreamError
from stream_cls.labels import unpack_labels
from stream_cls.worker import Worker

LONGEST_SECONDS = 20
_EXAMPLES, _BAR_CELLS, _LONGEST_TEXT = 5, 40, 160


class Tour:
    """Watches a worker's batches."""

    def __init__(self, worker: Worker) -> None:
        self._worker = worker
        self._right: list[Flags] = [np.zeros(0, np.bool_)]
        self._examples: collections.deque[tuple[str, ...]] = collections.deque(maxlen=_EXAMPLES)
        worker.observers.append(self._observe)

    def run(self, console: Console) -> None:
        worker = self._worker
        limit = threading.Timer(LONGEST_SECONDS, worker.stop)
        limit.start()
        try:
            worker.run()
        finally:
            limit.cancel()
        if not self._examples:
            first = worker.status.first_rejection
            raise StreamError(
                f"no event was usable; at {first.source}: {first.detail}" if first else "there were no events"
            )
        right = np.concatenate(self._right)
        console.print(_curve(right) if len(right) else "No event had a label, so nothing was learned.\n")
        console.print(self._example_table())
        status = worker.status
        console.out(
            f"Predictions: {status.predictions:,}. Labels learned: {status.learned:,}. "
            f"Dead letters: {status.rejected.total():,}."
        )
        if not worker.source.finished:
            console.out("The demo stopped before the end of the file. `stream-cls run` reads all of it.")

    def _observe(self, events: Events, outcome: Outcome) -> None:
        decisions, operations, scored = outcome.decisions, outcome.plan.operations, score_labels(outcome)
        self._right.append(scored.right[decisions.actions[scored.rows] & UNLEARN == 0])
        for i in np.flatnonzero(decisions.actions & PREDICT)[-_EXAMPLES:].tolist():
            text = " ".join(operations.documents.part(i, part) for part in (TITLE, TEXT))
            labels = []
            if decisions.actions[i] & LEARN:
                labels = unpack_labels(
                    operations.labels.text(i), multi_label=self._worker.settings.model.multi_label
                )
            known = decisions.labels(i) or decisions.probabilities(i)
            confidence = f"{decisions.answers.confidences[i]:.0%}" if known else "–"
            self._examples.append((text, ", ".join(decisions.labels(i)), confidence, ", ".join(labels)))

    def _example_table(self) -> Table:
        table = _table("The last predictions", "Text", "Predicted", "Confidence", "Label")
        for cells in self._examples:
            table.add_row(*map(_plain, cells))
        return table


def _curve(right: Flags) -> Table:
    table = _table("Each document is predicted before its label is learned", "Labels", "Accuracy", "")
    for start, end in itertools.pairwise([0, *_milestones(len(right))]):
        accuracy = right[start:end].mean()
        bar = Text("━" * round(accuracy * _BAR_CELLS), "cyan")
        table.add_row(f"{start + 1:,} to {end:,}", f"{accuracy:6.1%}", bar)
    return table


def _milestones(last: int) -> Iterator[int]:
    """10, 30, 100, 300 and so on, leaving no short stretch before the last."""
    steps = (digit * 10**power for power in itertools.count(1) for digit in (1, 3))
    yield from itertools.takewhile(lambda step: 1.5 * step <= last, steps)
    yield last


def _table(title: str, *columns: str) -> Table:
    return Table(*columns, title=f" {title}", title_justify="left", title_style="bold", box=box.SIMPLE_HEAD)


def _plain(text: str) -> Text:
    """Keep markup and a terminal's control codes from taking effect."""
    printable = "".join(each if each.isprintable() else " " for each in text[:_LONGEST_TEXT])
    return Text(printable.strip() + ("…" if len(text) > _LONGEST_TEXT else ""))
