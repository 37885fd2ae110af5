"""`stream-cls tune`: better settings for one kind of text."""

import importlib.util
import logging
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import BadParameter, Option

from stream_cls.cli.evaluate import File, Seed
from stream_cls.cli.options import AsJson, Assignments, Config
from stream_cls.errors import StreamClsError

if TYPE_CHECKING:
    from stream_cls.evaluation.tuning import Tuning

log = logging.getLogger(__name__)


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
    from stream_cls.evaluation import tuning
    from stream_cls.evaluation.output import check_destination, write_text
    from stream_cls.evaluation.reading import read_examples
    from stream_cls.evaluation.settings_file import settings_toml
    from stream_cls.evaluation.validation import GROUPED_WARNING
    from stream_cls.evaluation.wording import printable, shown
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
