"""The commands that work on a file of history: `evaluate`, `tune` and `train`."""

import importlib.util
import logging
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, BadParameter, Option

from stream_cls.cli.options import AsJson, Assignments, Config
from stream_cls.errors import StreamClsError

File = Annotated[str, Argument(metavar="FILE", help="Labelled events, in any format that run reads; or -.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Fixes every random choice.")]
Passes = Annotated[int, Option(min=1, metavar="N", help="Go over the examples this many times.")]

if TYPE_CHECKING:
    from stream_cls.evaluation.tuning import Tuning

log = logging.getLogger(__name__)


def evaluate(
    file: File,
    holdout: Annotated[
        float | None,
        Option(metavar="SHARE", help="Test on this share, such as 0.2, after learning the rest."),
    ] = None,
    folds: Annotated[
        int | None, Option(min=2, metavar="K", help="Cross-validate, with confidence intervals.")
    ] = None,
    passes: Passes = 1,
    shuffle: Annotated[
        bool | None, Option(help="By default --holdout and --folds shuffle, and progressive validation not.")
    ] = None,
    seed: Seed = 0,
    delay: Annotated[int, Option(min=0, metavar="N", help="Learn each label N documents late.")] = 0,
    withhold: Annotated[
        float, Option(metavar="SHARE", help="Never learn this share of the labels, but score them.")
    ] = 0.0,
    compare: Annotated[
        bool, Option("--compare", help="Run other models on the same splits, which by default are 5 folds.")
    ] = False,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page of charts.")] = None,
    as_json: AsJson = False,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Measure how well the settings do on a file of labelled events.

    By default each document is predicted and then learned, in the file's order, as `run` would.
    """
    import msgspec

    from stream_cls.cli.logs import start_logging
    from stream_cls.evaluation import validation
    from stream_cls.evaluation.output import check_destination, write_text
    from stream_cls.evaluation.reading import read_examples
    from stream_cls.evaluation.summary import Method
    from stream_cls.evaluation.terminal import print_summary
    from stream_cls.settings import load_settings

    if compare and (delay or withhold):
        raise BadParameter("--compare needs splits, so it cannot have --delay or --withhold")
    if compare and holdout is None:
        folds = folds or 5
    _check_flags(holdout, folds, passes, delay, withhold)
    if compare and not importlib.util.find_spec("sklearn"):
        raise StreamClsError(
            "--compare needs scikit-learn; run pip install '.[compare]' in a clone of stream-cls"
        )
    shuffle = bool(holdout or folds) if shuffle is None else shuffle
    method = Method(holdout, folds, passes, shuffle, seed, delay, withhold)
    settings = load_settings(config, assignments or ())
    start_logging(settings.log)
    if report:
        check_destination(report, file)
    examples, reading = read_examples(file, settings)
    evaluation = validation.evaluate(examples, reading, settings, method, compare=compare)
    if report:
        from stream_cls.evaluation.page import render_page

        write_text(report, render_page(evaluation))
    if as_json:
        typer.echo(msgspec.json.encode(evaluation.summary))
    else:
        print_summary(evaluation.summary)


def _check_flags(holdout: float | None, folds: int | None, passes: int, delay: int, withhold: float) -> None:
    if holdout is not None and not 0 < holdout < 1:
        raise BadParameter("a share lies between 0 and 1, such as 0.2", param_hint="--holdout")
    if not 0 <= withhold < 1:
        raise BadParameter("a share is at least 0 and below 1, such as 0.9", param_hint="--withhold")
    if holdout and folds:
        raise BadParameter("choose either --holdout or --folds")
    if (holdout or folds) and (delay or withhold):
        raise BadParameter("--delay and --withhold apply only to progressive validation")
    if passes > 1 and not (holdout or folds):
        raise BadParameter("--passes needs --holdout or --folds, or it would score what it has learned")


class Metric(StrEnum):
    MACRO_F1 = "macro_f1"
    MICRO_F1 = "micro_f1"
    ACCURACY = "accuracy"
    LOG_LOSS = "log_loss"


def tune(
    file: File,
    output: Annotated[Path, Option(metavar="FILE.toml", help="Where the settings go.")] = Path("tuned.toml"),
    seconds: Annotated[float, Option(metavar="N", help="The time budget.")] = 60,
    trials: Annotated[int | None, Option(min=1, metavar="N", help="Stop after this many trials.")] = None,
    metric: Annotated[Metric, Option(help="The figure to improve.")] = Metric.MACRO_F1,
    shuffle: Annotated[bool, Option(help="Without shuffling, the test split is the file's end.")] = True,
    seed: Seed = 0,
    as_json: AsJson = False,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Search for better settings and thresholds, test them once, and write them for `run --config`.

    Settings that you change yourself are kept.
    """
    if not importlib.util.find_spec("optuna"):
        raise StreamClsError("tune needs Optuna; run pip install '.[tune]' in a clone of stream-cls")
    import msgspec

    from stream_cls.cli.logs import start_logging
    from stream_cls.console import printable
    from stream_cls.evaluation import tuning
    from stream_cls.evaluation.output import check_destination, settings_toml, write_text
    from stream_cls.evaluation.reading import read_examples
    from stream_cls.evaluation.validation import GROUPED_WARNING
    from stream_cls.evaluation.wording import shown
    from stream_cls.settings import load_settings

    if not seconds > 0:
        raise BadParameter("the budget must be above 0", param_hint="--seconds")
    start = load_settings(config, assignments or ())
    start_logging(start.log)
    check_destination(output, file)
    examples, reading = read_examples(file, start)
    for line in reading.remarks():
        log.log(logging.WARNING if reading.rejected else logging.INFO, "%s", printable(line))
    if examples.grouped_by_label and not shuffle:
        log.warning("%s; unless your stream does that too, leave out --no-shuffle", GROUPED_WARNING)
    best, result = tuning.tune(
        examples,
        start,
        metric=metric.value,
        seconds=seconds,
        trials=trials,
        shuffle=shuffle,
        seed=seed,
        on_better=lambda trial, score: log.info("trial %d: %s %s", trial, metric, shown(score, metric)),
    )
    write_text(output, settings_toml(best))
    if as_json:
        typer.echo(msgspec.json.encode(result))
    else:
        _show(result, output)


def _show(result: "Tuning", output: Path) -> None:
    import json

    from stream_cls.evaluation.terminal import print_lines, print_table
    from stream_cls.evaluation.wording import TITLES, shown

    metric = result.metric
    before, after = (shown(score, metric) for score in result.development)
    searched = f"{result.trials:,} trials in {result.seconds:.0f} s"
    print_lines([f"{searched}. {TITLES[metric]} on the development split went from {before} to {after}."])
    if result.changes:
        changes = [[key, json.dumps(value)] for key, value in result.changes.items()]
        print_table([["Setting", "Tuned value"], *changes], text_columns=2)
    rows = [[TITLES[name], *(shown(value, name) for value in pair)] for name, pair in result.test.items()]
    print_table([[f"Test split of {result.test_examples:,}", "Untuned", "Tuned"], *rows])
    advice = (
        "Use it with --config." if result.improved else "It did not beat the untuned settings in the test."
    )
    print_lines(["", f"Wrote {output}. {advice}"])


def train(
    file: File,
    state: Annotated[Path, Option(metavar="DIR", help="A new state directory, or a stopped worker's.")],
    passes: Passes = 1,
    shuffle: Annotated[
        bool, Option(help="Keep the file's order only if later labels should prevail.")
    ] = True,
    seed: Seed = 0,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Learn from a file of labelled events, for `run --state DIR` to carry on from."""
    from stream_cls.cli.logs import errors_logged, start_logging
    from stream_cls.console import printable
    from stream_cls.evaluation import training
    from stream_cls.evaluation.validation import GROUPED_WARNING
    from stream_cls.evaluation.wording import shown
    from stream_cls.settings import load_settings

    log_settings = load_settings(config, assignments or ()).log
    start_logging(log_settings)
    with errors_logged(log_settings):
        reading, learned, grouped, notices, report, recent = training.train(
            file,
            state,
            lambda stored: load_settings(config, assignments or (), base=stored),
            passes=passes,
            shuffle=shuffle,
            seed=seed,
        )
    for line in reading.remarks():
        log.log(logging.WARNING if reading.rejected else logging.INFO, "%s", printable(line))
    for notice in notices:
        log.warning("%s", printable(notice))
    if grouped and not shuffle:
        log.warning("%s, which gives a poor model; train a new one without --no-shuffle", GROUPED_WARNING)
    log.info(
        "%s",
        f"learned {learned:,} of {reading.examples:,} examples into {state}: "
        f"{len(report.classes):,} classes, "
        f"accuracy {shown(report.accuracy[report.serving])} over the last {recent:,} labels",
    )
