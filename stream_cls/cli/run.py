"""`stream-cls run`: the worker."""

import contextlib
import gc
import logging
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stream_cls.cli.options import Assignments, Config
from stream_cls.cli.signals import ReloadSignal, StopSignal
from stream_cls.console import counted
from stream_cls.errors import StreamError

if TYPE_CHECKING:
    from stream_cls.settings.stored import Configure
    from stream_cls.teacher.counts import TeacherCounts
    from stream_cls.worker import Worker

log = logging.getLogger(__name__)

_DEFAULT_HTTP = "127.0.0.1:9640"
_MISMATCH = "When the state and Kafka's offsets disagree"


def run(
    inputs: Annotated[
        list[str],
        Option(
            "--input", metavar="SOURCE", help="Where events come from. May repeat for topics of one cluster."
        ),
    ],
    output: Annotated[str, Option(metavar="SINK", help="Where predictions go.")] = "-",
    dead_letter: Annotated[
        str | None,
        Option(
            metavar="SINK",
            help="Where unusable events go. By default a group's topic, the state directory, or the log.",
        ),
    ] = None,
    review: Annotated[
        str | None,
        Option(metavar="SINK", help="Where the documents most worth labelling go; see review.share."),
    ] = None,
    state: Annotated[
        Path | None,
        Option(
            metavar="DIR", help="Keeps what is learned and how far was read. Kafka input has a default one."
        ),
    ] = None,
    follow: Annotated[bool, Option("--follow", help="Wait for more at the end of a file.")] = False,
    group: Annotated[
        str | None,
        Option(metavar="NAME", help="Share the partitions, and one model, with the workers of this name."),
    ] = None,
    change_settings: Annotated[
        bool,
        Option("--change-settings", help="If the group's model settings differ, give it this worker's."),
    ] = False,
    http: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT",
            help=f"Serve metrics, the API and the page here. Kafka and --follow use {_DEFAULT_HTTP}.",
        ),
    ] = None,
    config: Config = None,
    assignments: Assignments = None,
    relearn: Annotated[
        bool,
        Option(
            "--relearn",
            help="Learn silently from the records up to the committed offsets.",
            rich_help_panel=_MISMATCH,
        ),
    ] = False,
    skip_ahead: Annotated[
        bool,
        Option(
            "--skip-ahead",
            help="Go on from the committed offsets, and past deleted records, with the model as it is.",
            rich_help_panel=_MISMATCH,
        ),
    ] = False,
) -> None:
    """Predict a label for each document, and learn from each label.

    A SOURCE or SINK is a file, - for standard input or output, or kafka://HOST:PORT/TOPIC.
    A file is JSON Lines, a JSON array, CSV, TSV, xlsx, Parquet or fastText's lines.

    SIGTERM and Ctrl-C finish the batch, save, and exit with status 0. SIGHUP applies the live
    settings of --config.
    """
    stop, hang_up = StopSignal(), ReloadSignal()

    from stream_cls.cli.logs import errors_logged, start_logging
    from stream_cls.cli.progress import progress_bar
    from stream_cls.settings import load_settings
    from stream_cls.worker import Job, Worker

    job = Job(inputs, output, dead_letter, review, state, follow, relearn, skip_ahead, group, change_settings)
    log_settings = load_settings(config, assignments or ()).log
    start_logging(log_settings)
    with errors_logged(log_settings), contextlib.ExitStack() as stack:
        make: Callable[[Job, Configure], Worker] = Worker
        if group:
            from stream_cls.group import group_worker as make
        worker = make(job, lambda stored: load_settings(config, assignments or (), base=stored))
        stack.callback(worker.close)
        stop.forward_to(worker.stop)
        hang_up.forward_to(worker.reload)
        if address := http or (_DEFAULT_HTTP if job.endless else None):
            from stream_cls.web import serve

            stack.enter_context(serve(worker, address))
        if not job.endless and not (output == "-" and sys.stdout.isatty()):
            stack.enter_context(progress_bar(worker.source.progress))
        gc.freeze()  # Or each full collection would stop the stream to look through all that was imported.
        started = time.monotonic()
        worker.run()
        seconds = time.monotonic() - started
        stack.close()
        _summarise(worker, seconds)


def _summarise(worker: "Worker", seconds: float) -> None:
    from stream_cls.settings.decide import AbstainSettings

    status, report = worker.status, worker.report().model
    rejected, read = status.rejected.total(), status.events + status.skipped
    summary = (
        f"{counted(read, 'event')} in {seconds:.1f} s ({read / seconds:,.0f} a second): "
        f"{counted(status.predictions, 'prediction')}, {counted(status.learned, 'label')} learned, "
        f"{counted(rejected, 'dead letter')}"
    )
    if rejected:
        summary += f" ({', '.join(f'{n:,} {reason}' for reason, n in status.rejected.most_common() if n)})"
    if status.skipped:
        summary += f", {status.skipped:,} skipped"
    if status.events and (accuracy := report.accuracy["served"]) is not None:
        unit = "due answer" if worker.settings.quality.confirm_after_seconds else "label"
        quality = f"accuracy {accuracy:.1%}"
        if worker.settings.abstain != AbstainSettings() and report.answered_accuracy is not None:
            quality = f"accuracy {report.answered_accuracy:.1%} among the {report.coverage:.1%} answered,"
        summary += f"; {quality} over the last {counted(report.window, unit)}"
    log.info("%s", summary)
    if status.teacher:
        log.info("%s", _teachers_summary(status.teacher))
    first, used = (
        worker.status.first_rejection,
        status.predictions or status.learned or status.events > rejected,
    )
    if first and not used and not worker.job.endless:
        raise StreamError(f"no event was usable; at {first.source}: {first.detail}")


def _teachers_summary(counts: "TeacherCounts") -> str:
    calls, documents = counted(counts.calls, "call"), counted(counts.documents, "unlabelled document")
    tokens = counted(counts.prompt_tokens + counts.completion_tokens, "token")
    summary = f"the teacher: {calls} for {documents}, {tokens}"
    if failures := ", ".join(f"{n:,} {reason}" for reason, n in counts.failures.most_common() if n):
        summary += f", {counted(counts.failures.total(), 'failure')} ({failures})"
    if counts.agreement is not None:
        summary += f"; the model already agreed with {counts.agreement:.1%} of its replies"
    return f"{summary}; paused: {counts.paused}" if counts.paused else summary
