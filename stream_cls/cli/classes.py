"""`stream-cls classes`."""

from typing import Annotated

import typer

from stream_cls.cli.changing import carry_out
from stream_cls.cli.options import State
from stream_cls.engine.reporting import report_of

classes = typer.Typer(
    help="List, rename, merge or drop classes. To change one, first stop a worker that runs alone.",
    no_args_is_help=True,
)

Label = Annotated[str, typer.Argument(help="A class.")]


@classes.command("list")
def list_classes(state: State) -> None:
    """Show each class, with its labels learned and its recent precision and recall."""
    from stream_cls.cli.terminal import percent, print_table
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
