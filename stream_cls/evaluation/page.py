"""An evaluation as one page of HTML, which loads nothing and runs nothing. The template escapes all text."""

from collections import Counter
from collections.abc import Iterable
from importlib.resources import files
from typing import NamedTuple

import jinja2
import numpy as np

from stream_cls.console import printable
from stream_cls.evaluation import wording
from stream_cls.evaluation.metrics import Curve
from stream_cls.evaluation.summary import Summary
from stream_cls.evaluation.validation import Evaluation

_CURVES = 6  # Classes that share the large chart.
_LARGEST_MATRIX = 80


class Cell(NamedTuple):
    row: int
    column: int
    times: int
    share: float  # Of its row.


class Matrix(NamedTuple):
    labels: list[str | None]
    cells: list[Cell]
    left_out: int


def render_page(evaluation: Evaluation) -> str:
    summary = evaluation.summary
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {
        "shown": wording.shown,
        "label": lambda label: wording.NO_LABEL if label is None else printable(label),
        "count": "{:,}".format,
        "points": _points,
        "outline": _outline,
    }
    template = environment.from_string(files(__package__).joinpath("page.html").read_text(encoding="utf-8"))
    return template.render(
        summary=summary,
        wording=wording,
        curves=evaluation.curves,
        micro_curve=evaluation.micro_curve,
        charted=[each for each in summary.classes[:_CURVES] if each.support],
        matrix=_matrix(summary),
    )


def _points(points: Iterable[tuple[float, float]], width: float, height: float) -> str:
    """Place points of the unit square in a box whose origin is at the top left."""
    return " ".join(f"{x * width:.1f},{(1 - y) * height:.1f}" for x, y in points)


def _outline(curve: Curve, steps: int) -> list[tuple[float, float]]:
    """Return (recall, precision) at even steps of recall."""
    recalls = np.linspace(0, 1, steps + 1)
    places = np.minimum(np.searchsorted(curve.recall, recalls), len(curve.recall) - 1)
    return list(zip(recalls.tolist(), curve.precision[places].tolist(), strict=True))


def _matrix(summary: Summary) -> Matrix:
    """Keep the classes with the most mistakes if there are too many, the commonest first."""
    totals, mistakes = Counter[str | None](), Counter[str | None]()
    for cell in summary.confusion:
        totals[cell.true] += cell.count
        for label in (cell.true, cell.predicted):
            mistakes[label] += cell.count * (cell.true != cell.predicted)
    labels: list[str | None] = [each.label for each in summary.classes]
    kept = set(sorted(labels, key=lambda label: -mistakes[label])[:_LARGEST_MATRIX])
    labels = [label for label in labels if label in kept] + [None] * (mistakes[None] > 0)
    places = {label: k for k, label in enumerate(labels)}
    cells = [
        Cell(places[cell.true], places[cell.predicted], cell.count, cell.count / totals[cell.true])
        for cell in summary.confusion
        if cell.true in places and cell.predicted in places
    ]
    return Matrix(labels, cells, len(summary.classes) - len(kept))
