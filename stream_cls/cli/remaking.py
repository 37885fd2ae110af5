"""The commands that use the examples log: `export`, `labellers`, `undo`, `rebuild` and `erase`."""

import contextlib
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_cls.cli.changing import say_done, site_of
from stream_cls.cli.options import AsJson, Assignments, Config, State
from stream_cls.errors import StateError, StreamError

if TYPE_CHECKING:
    from stream_cls.engine import Learner
    from stream_cls.examples_log.replay import Choose, Selection
    from stream_cls.settings import Settings
    from stream_cls.worker.site import Site

Force = Annotated[bool, typer.Option("--force", help="Even if the log lacks labels, which are then lost.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show what would come of it, and change nothing.")]
Yes = Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation on a terminal.")]
_TIME = "An ISO 8601 time, in UTC unless it has a zone"


def export(state: State) -> None:
    """Write each document with the label that stands, as JSON Lines that `train` reads."""
    import msgspec

    from stream_cls.examples_log.reports import exported_events

    with site_of(state) as site:
        _warn_of_missing(site)
        try:
            for events in exported_events(site.learner, site.log):
                sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(events))
            sys.stdout.buffer.flush()
        except OSError as error:
            raise StreamError(f"cannot write to standard output: {error.strerror}") from None


def labellers(state: State, as_json: AsJson = False) -> None:
    """Show each labeller's labels, and how often they agreed with the model. The lowest come first."""
    import msgspec

    from stream_cls.cli.terminal import percent, print_table
    from stream_cls.examples_log import reports

    with site_of(state) as site:
        _warn_of_missing(site)
        found = reports.labellers(site.learner, site.log)
    if as_json:
        names = "name", "labels", "agreement", "first", "last"
        typer.echo(msgspec.json.encode([{name: getattr(each, name) for name in names} for each in found]))
        return
    rows = [
        (
            each.name or "(none)",
            f"{each.labels:,}",
            percent(each.agreement),
            *(f"{at:%Y-%m-%d %H:%M}" for at in (each.first, each.last)),
        )
        for each in found
    ]
    print_table(("labeller", "labels", "agreement", "first (UTC)", "last (UTC)"), rows)


def undo(
    state: State,
    names: Annotated[
        list[str] | None,
        typer.Option(
            "--labeller", metavar="NAME", help="Only this labeller's, or '' for nobody's. May repeat."
        ),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help=f"{_TIME}. Only labels from then on.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="TIME", help="Only labels from before then.")] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    force: Force = False,
) -> None:
    """Make the model again as if some labels had never come. The worker may be running.

    They stay undone if they are sent again. A label that they had corrected stands again.
    """
    if not (names or since or until):
        raise typer.BadParameter("say which labels, with --labeller, --since or --until")
    from stream_cls.examples_log.replay import Selection

    selection = Selection(frozenset(names or ()), _time(since, "--since"), _time(until, "--until"))
    if selection.since and selection.until and selection.since >= selection.until:
        raise typer.BadParameter("--since must be earlier than --until")
    with site_of(state, changing=not dry_run) as site:
        chosen, total = _count(site, selection.matches)
        typer.echo(f"This removes {chosen:,} of the {total:,} labels in the log.")
        _require_whole_log(site, force or dry_run)
        for name in names or ():
            if len(selection.labellers) > 1 and not _count(site, Selection(frozenset([name])).matches)[0]:
                raise StateError(
                    f"the log has no label from {name!r}; `stream-cls labellers` shows who gave labels"
                )
        if not (chosen or dry_run):
            raise StateError("no label matches; `stream-cls labellers` shows who gave labels, and when")
        if not dry_run:
            _confirm("Undo them?", yes)
            say_done(
                state, site.learner.version, site.replace(_remade(site, site.learner.settings, selection))
            )


def rebuild(
    state: State,
    config: Config = None,
    assignments: Assignments = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    force: Force = False,
) -> None:
    """Make the model again from the log, under the stored settings with any changes.

    The worker may be running. The place in the input and the remembered documents stay.
    """
    from stream_cls.cli.terminal import print_line
    from stream_cls.examples_log.reports import changed_settings, compared
    from stream_cls.settings import load_settings

    with site_of(state, changing=not dry_run) as site:
        present = site.learner
        settings = load_settings(config, assignments or (), base=present.settings)
        for line in changed_settings(present.settings, settings):
            print_line(line)
        _require_whole_log(site, force or dry_run)
        successor = _remade(site, settings, None)
        print_line(compared(present, successor))
        if not dry_run:
            _confirm("Serve the new model?", yes)
            say_done(state, present.version, site.replace(successor))


def erase(
    state: State,
    ids: Annotated[list[str] | None, typer.Argument(metavar="ID...", help="The documents' ids.")] = None,
    file: Annotated[
        Path | None,
        typer.Option("--ids-from", metavar="FILE", help="More ids, one a line, or - for standard input."),
    ] = None,
    yes: Yes = False,
) -> None:
    """Remove documents from the model and from every store of the worker's, for good. It may be running.

    A later document with such an id is answered, and neither remembered nor learned.
    """
    wanted = list(dict.fromkeys(filter(None, [*(ids or ()), *(_lines_of(file) if file else ())])))
    if not wanted:
        raise typer.BadParameter("give at least one id")
    try:
        "".join(wanted).encode()
    except UnicodeEncodeError:
        raise typer.BadParameter("an id must be valid UTF-8") from None
    import numpy as np

    from stream_cls.batch import Strings
    from stream_cls.engine.removed import IntSet
    from stream_cls.examples_log.blocks import DamagedLog
    from stream_cls.examples_log.erasure import describe_erasure
    from stream_cls.spans import hashes

    with site_of(state) as site:
        keys, labelled = hashes(*Strings.of(wanted)), IntSet()
        with contextlib.suppress(DamagedLog):  # An erasure never waits for the log.
            for *_, examples in site.log.read():
                labelled.add(np.intersect1d(keys, hashes(*examples.ids)))
            typer.echo(f"The log has labels for {len(labelled):,} of the {len(wanted):,}.")
        _confirm(f"Erase {len(wanted):,} for good?", yes)
        typer.echo(f"Done: {describe_erasure(len(wanted), site.erase(wanted))}.")


def _count(site: "Site", choose: "Choose") -> tuple[int, int]:
    """Count the log's labels that are chosen, and all of them. Those that were undone count for neither."""
    chosen = total = 0
    for *_, examples in site.log.read():
        counted = ~site.learner.removed.serials.has(examples.serials)
        chosen += int((counted & choose(examples)).sum())
        total += int(counted.sum())
    return chosen, total


def _remade(site: "Site", settings: "Settings", removing: "Selection | None") -> "Learner":
    from stream_cls.examples_log.blocks import DamagedLog
    from stream_cls.examples_log.replay import remade
    from stream_cls.examples_log.work import finished

    try:
        return finished(remade(site.learner, site.log, settings, removing.matches if removing else None))
    except DamagedLog as error:
        raise StateError(
            f"{error}; restore that file, or stop the worker and delete it with those before it"
        ) from None


def _missing(site: "Site") -> str | None:
    from stream_cls.examples_log.standing import missing_labels

    count = missing_labels(site.learner, site.log)
    if count and site.log.start == site.learner.serial:
        return f"the examples log is empty, so it lacks all {count:,} labels that the model has learned"
    return f"the examples log lacks the first {count:,} labels that the model has learned" if count else None


def _warn_of_missing(site: "Site") -> None:
    if missing := _missing(site):
        typer.echo(f"Warning: {missing}.", err=True)


def _require_whole_log(site: "Site", forced: bool) -> None:
    if (missing := _missing(site)) and not forced:
        raise StateError(f"{missing}. To make the model again without them, add --force")
    _warn_of_missing(site)


def _confirm(question: str, yes: bool) -> None:
    if not yes and sys.stdin.isatty() and sys.stdout.isatty():
        typer.confirm(question, abort=True)


def _time(text: str | None, flag: str) -> int | None:
    from stream_cls.decode.columns import as_times

    if text is None:
        return None
    if (text.strip().isdigit() and len(text.strip()) < 10) or not (time := int(as_times([text])[0])):
        raise typer.BadParameter(f"{text!r} is not a time such as 2025-03-14T12:00Z", param_hint=flag)
    return time


def _lines_of(file: Path) -> list[str]:
    try:
        text = (sys.stdin.buffer.read() if str(file) == "-" else file.read_bytes()).decode("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise StreamError(f"cannot read the ids in {file} as UTF-8 text: {error}") from None
    if "\0" in text:
        raise StreamError(f"{file} is not UTF-8 text; save it in that encoding")
    # White space around an id is more often a slip than a part of it, so both forms are erased.
    lines = [line for line in text.replace("\r", "\n").split("\n") if line.strip()]
    return [*(line.strip() for line in lines), *lines]
