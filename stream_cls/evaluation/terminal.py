"""Prints results as tables. Users' labels are never read as markup, and never reach the terminal raw."""

from collections.abc import Iterable, Sequence

from rich.table import Table

from stream_cls.console import plain_console, printable
from stream_cls.evaluation import wording
from stream_cls.evaluation.summary import Summary
from stream_cls.evaluation.wording import NO_LABEL, shown

_LARGEST_MATRIX = 10


def print_lines(lines: Iterable[str]) -> None:
    for line in lines:
        plain_console().print(printable(line), soft_wrap=True)


def print_table(rows: Sequence[Sequence[str]], *, text_columns: int = 1) -> None:
    """The first row holds the headings. Numbers follow the columns of text."""
    table = Table(box=None, pad_edge=False)
    for k, heading in enumerate(rows[0]):
        table.add_column(printable(heading), justify="left" if k < text_columns else "right", overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(printable, row))
    plain_console().print("", table)


def print_summary(summary: Summary) -> None:
    print_lines([f"{summary.source}: {wording.headline(summary)}", *summary.reading.remarks()])
    print_lines([f"Settings: {', '.join(wording.assignments(summary)) or 'the defaults'}"])
    print_table(_classes(summary))
    if len(summary.classes) <= _LARGEST_MATRIX and not summary.multi_label:
        print_table(_matrix(summary))
    elif confusions := wording.commonest_confusions(summary):
        rows = [[c.true or NO_LABEL, c.predicted or NO_LABEL, f"{c.count:,}"] for c in confusions]
        print_table([["True", "Mistaken for", "Times"], *rows], text_columns=2)
    bins = [[shown(b.confidence), shown(b.accuracy), f"{b.answers:,}"] for b in summary.calibration]
    print_table([["Confidence", "Right", "Answers"], *bins], text_columns=0)
    print_table(wording.cutoff_table(summary), text_columns=0)
    print_table(wording.target_table(summary), text_columns=2)
    print_table(wording.overall_table(summary))
    majority = ", ".join(summary.baseline.labels) or NO_LABEL
    warnings = (f"Warning: {warning}." for warning in summary.warnings)
    print_lines(["", f"The majority baseline always answers: {majority}", *wording.about_copies(summary)])
    if summary.comparison:
        print_table(wording.comparison_table(summary))
        print_lines(["", wording.verdict(summary)])
    print_lines(warnings)


def _classes(summary: Summary) -> list[list[str]]:
    return [["Class", "True", "Predicted", "Precision", "Recall", "F1", "Area under PR"]] + [
        [
            *(each.label, f"{each.support:,}", f"{each.predicted:,}"),
            *map(shown, (each.precision, each.recall, each.f1, each.average_precision)),
        ]
        for each in wording.worst_first(summary)
    ]


def _matrix(summary: Summary) -> list[list[str]]:
    """Columns are numbered, so that long labels do not make them wide."""
    counts = {(cell.true, cell.predicted): cell.count for cell in summary.confusion}
    labels = [each.label for each in summary.classes]
    columns: dict[str | None, str] = {label: str(k) for k, label in enumerate(labels, 1)}
    if any(predicted is None for _, predicted in counts):
        columns[None] = NO_LABEL
    return [["True \\ predicted", *columns.values()]] + [
        [f"{columns[true]} {true}", *(f"{counts.get((true, said), 0):,}" for said in columns)]
        for true in labels
    ]
