"""`stream-cls train`: a model from history."""

import logging
from pathlib import Path
from typing import Annotated

from typer import Option

from stream_cls.cli.evaluate import File, Passes, Seed
from stream_cls.cli.options import Assignments, Config

log = logging.getLogger(__name__)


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
    from stream_cls.evaluation import training
    from stream_cls.evaluation.validation import GROUPED_WARNING
    from stream_cls.evaluation.wording import printable, shown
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
