"""How figures and labels are put to people, in the terminal and in the report."""

import json

from stream_cls.evaluation.summary import ClassFigures, ConfusionCell, Cutoff, Estimate, Summary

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


def shown(value: float | None, figure: str = "") -> str:
    if value is None:
        return "–"
    return f"{value:.3f}" if figure in ("log_loss", "calibration_error") else f"{value:.1%}"


def headline(summary: Summary) -> str:
    return (
        f"{summary.scored:,} of {summary.reading.examples:,} examples scored in {summary.seconds:.2f} s: "
        f"{summary.method}"
    )


def assignments(summary: Summary) -> list[str]:
    return [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in summary.settings.items()]


def about_copies(summary: Summary) -> list[str]:
    copies = summary.copies
    if not copies.examples:
        return []
    share = copies.examples / summary.reading.examples
    lines = [
        f"Copies of another example's text: {copies.examples:,} ({share:.1%}). "
        f"Texts whose copies differ in label: {copies.conflicting_texts:,}."
    ]
    if copies.first_accuracy is None:
        return [*lines, "All copies of a text are on one side of each split."]
    effect = 100 * ((summary.figures["accuracy"] or 0) - copies.first_accuracy)
    return [
        *lines,
        f"They move accuracy by {effect:+.1f} points: it is {shown(copies.first_accuracy)} on new texts, "
        f"and {shown(copies.later_accuracy)} on copies.",
    ]


def worst_first(summary: Summary) -> list[ClassFigures]:
    return sorted(summary.classes, key=lambda each: each.f1)


def cutoff_table(summary: Summary) -> list[list[str]]:
    return [_cutoff_headings(summary), *map(_cutoff_cells, summary.cutoffs)]


def target_table(summary: Summary) -> list[list[str]]:
    rows = [["Target", "Set", *_cutoff_headings(summary)[1:]]]
    for target in summary.targets:
        cells = ["no confidence reaches it", *"––––"]
        if target.cutoff:
            each_label = f"prediction.thresholds to {target.cutoff.confidence:g} for each label"
            cells = [
                each_label if summary.multi_label else str(target.setting),
                *_cutoff_cells(target.cutoff)[1:],
            ]
        rows.append([f"{target.precision:.0%}", *cells])
    return rows


def _cutoff_headings(summary: Summary) -> list[str]:
    if summary.multi_label:
        return ["From probability", "Labels given", "Recall", "Precision", "At least"]
    return ["From confidence", "Answers", "Coverage", "Precision", "At least"]


def _cutoff_cells(cutoff: Cutoff) -> list[str]:
    shares = cutoff.coverage, cutoff.precision, cutoff.least_precision
    return [f"{cutoff.confidence:g}", f"{cutoff.answers:,}", *map(shown, shares)]


def comparison_table(summary: Summary) -> list[list[str]]:
    """The best comes first."""
    rows = [["Model", "Macro F1", "Points over yours", "Accuracy", "Seconds"]]
    for each in sorted(summary.comparison, key=lambda each: -each.macro_f1.value):
        f1 = f"{shown(each.macro_f1.value)} ± {100 * (each.macro_f1.high - each.macro_f1.value):.1f}"
        lead = "yours" if each is summary.comparison[0] else _points(each.lead)
        rows.append([each.model, f1, lead, shown(each.accuracy), f"{each.seconds:.2f}"])
    return rows


def verdict(summary: Summary) -> str:
    ahead = [each for each in summary.comparison if each.lead.low > 0]
    if not ahead:
        return "No other model is ahead of yours by more than its 95% interval."
    best = max(ahead, key=lambda each: each.lead.value)
    return f"{best.model} is ahead of yours by more than its 95% interval: {_points(best.lead)} points."


def _points(estimate: Estimate) -> str:
    return f"{100 * estimate.value:+.1f} ± {100 * (estimate.high - estimate.value):.1f}"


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
