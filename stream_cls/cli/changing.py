"""The commands that change a model as it is: `classes`, `promote` and `rollback`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from stream_cls.cli.options import State
from stream_cls.errors import StateError

if TYPE_CHECKING:
    from stream_cls.engine.commands import Command
    from stream_cls.worker.site import Site

classes = typer.Typer(
    help="List, rename, merge or drop classes. The worker may be running.", no_args_is_help=True
)

Label = Annotated[str, typer.Argument(help="A class.")]


@contextlib.contextmanager
def site_of(state: Path, *, changing: bool = False) -> Iterator["Site"]:
    from stream_cls.cli.logs import start_logging
    from stream_cls.settings.process import LogSettings
    from stream_cls.state.models import in_group
    from stream_cls.worker.site import LocalSite

    start_logging(LogSettings())
    site: Site
    if in_group(state):
        from stream_cls.group.site import GroupSite

        site = GroupSite(state, changing=changing)
    else:
        site = LocalSite(state, changing=changing)
    with contextlib.closing(site):
        yield site


def say_done(state: Path, before: int, version: int) -> None:
    from stream_cls.state.models import kept_models

    typer.echo(f"Done. The model's version is now {version}.")
    if any(each.model_version == before for each in kept_models(state)):
        typer.echo(f"To go back, use `stream-cls rollback --to {before}`, which loses the labels since.")


def carry_out(state: Path, command: "Command") -> None:
    with site_of(state, changing=True) as site:
        say_done(state, site.learner.version, site.execute(command))


@classes.command("list")
def list_classes(state: State) -> None:
    """Show each class, with its labels learned and its recent precision and recall."""
    from stream_cls.cli.terminal import percent, print_table
    from stream_cls.engine.reporting import report_of
    from stream_cls.state.models import learner_in, read_state

    rows = [
        (each.label, f"{each.labels_learned:,.0f}", percent(each.precision), percent(each.recall))
        for each in report_of(learner_in(read_state(state))).classes
    ]
    print_table(("class", "labels", "precision", "recall"), rows)


@classes.command()
def rename(label: Label, name: Annotated[str, typer.Argument(help="Its new name.")], state: State) -> None:
    """Give a class another name. Labels under the old name still teach it."""
    from stream_cls.engine.commands import Rename

    carry_out(state, Rename(label, name))


@classes.command()
def merge(
    label: Label, into: Annotated[str, typer.Argument(help="The class that stays.")], state: State
) -> None:
    """Make one class part of another. Labels under either name then teach the one that stays."""
    from stream_cls.engine.commands import Merge

    carry_out(state, Merge(label, into))


@classes.command()
def drop(label: Label, state: State) -> None:
    """Forget a class. A later label of that name starts it afresh, unless model.allowed_labels bars it."""
    from stream_cls.engine.commands import Drop

    carry_out(state, Drop(label))


def promote(
    model: Annotated[str, typer.Argument(help="A shadow's name, or the main model's kind to go back.")],
    state: State,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it has learned little, or scores clearly worse.")
    ] = False,
) -> None:
    """Serve a shadow model's answers from now on. The other models go on learning beside it."""
    from stream_cls.engine.commands import Promote, compare

    with site_of(state, changing=True) as site:
        scores, objection = compare(site.learner, model)
        if objection and not force:
            raise StateError(f"{objection}. {scores} To promote it all the same, add --force")
        typer.echo(scores)
        say_done(state, site.learner.version, site.execute(Promote(model)))


def rollback(
    state: State,
    to: Annotated[
        int | None, typer.Option(metavar="VERSION", help="By default, the latest before the present one.")
    ] = None,
    only_list: Annotated[bool, typer.Option("--list", help="Only show the models that are kept.")] = False,
) -> None:
    """Return to an earlier model, and lose all that was learned since. The worker may be running.

    The place in the input and the remembered documents stay, so the bad labels are not learned again.
    """
    from stream_cls.cli.terminal import print_table
    from stream_cls.state.models import earlier_model, kept_models

    if only_list:
        rows = [(str(each.model_version), f"{each.time:%Y-%m-%d %H:%M:%S}") for each in kept_models(state)]
        print_table(("version", "saved (UTC)"), rows)
        return
    with site_of(state) as site:
        site.roll_back(kept := earlier_model(state, site.learner, to))
    typer.echo(
        f"Restored the model of version {kept.model_version}, saved {kept.time:%Y-%m-%d %H:%M:%S} UTC."
    )
