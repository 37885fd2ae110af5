"""How figures and labels are put to people, in the terminal and in the report."""

from stream_cls.evaluation.summary import ConfusionCell, Summary

TITLES = {
    "accuracy": "Accuracy",
    "macro_precision": "Macro precision",
    "macro_recall": "Macro recall",
    "macro_f1": "Macro F1",
    "micro_precision": "Micro precision",
    "micro_recall": "Micro recall",
    "micro_f1": "Micro F1",
    "macro_average_precision": "Macro area under PR",
    "micro_average_precision": "Micro area under PR",
    "log_loss": "Log loss",
    "calibration_error": "Calibration error",
    "coverage": "Coverage",
}
NO_LABEL = "(none)"


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey, or that nobody would see."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shown(value: float | None, figure: str = "") -> str:
    if value is None:
        return "–"
    return f"{value:.3f}" if figure in ("log_loss", "calibration_error") else f"{value:.1%}"


def headline(summary: Summary) -> str:
    return (
        f"{summary.scored:,} of {summary.reading.examples:,} examples scored in {summary.seconds:.2f} s: "
        f"{summary.method}"
    )


def overall_table(summary: Summary) -> list[list[str]]:
    """Return a row of headings, and then one for each figure."""
    rows = [["Figure", "Model", "Majority", "Folds, 95% interval"]]
    for name, value in summary.figures.items():
        rows.append([TITLES[name], shown(value, name), shown(summary.baseline.figures.get(name)), "–"])
        if folds := summary.intervals.get(name):
            rows[-1][3] = f"{shown(folds.mean, name)} ± {shown(folds.high - folds.mean, name)}"
    return [row if summary.intervals else row[:3] for row in rows]


def commonest_confusions(summary: Summary, count: int = 10) -> list[ConfusionCell]:
    return [cell for cell in summary.confusion if cell.true != cell.predicted][:count]
