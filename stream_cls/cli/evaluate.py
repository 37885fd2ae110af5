"""`stream-cls evaluate`: how well some settings do on a file."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, BadParameter, Option

from stream_cls.cli.options import AsJson, Assignments, Config

File = Annotated[str, Argument(metavar="FILE", help="JSON Lines, CSV or TSV, plain or gzipped; or -.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Fixes every random choice.")]
Passes = Annotated[int, Option(min=1, metavar="N", help="Go over the examples this many times.")]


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

    _check_flags(holdout, folds, passes, delay, withhold)
    shuffle = bool(holdout or folds) if shuffle is None else shuffle
    method = Method(holdout, folds, passes, shuffle, seed, delay, withhold)
    settings = load_settings(config, assignments or ())
    start_logging(settings.log)
    if report:
        check_destination(report, file)
    evaluation = validation.evaluate(*read_examples(file, settings), settings, method)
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
