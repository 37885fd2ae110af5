"""What the commands that change a model share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from stream_cls.engine import Learner
    from stream_cls.engine.commands import Command


def carry_out(state: Path, command: "Command", check: Callable[["Learner"], None] = lambda _: None) -> None:
    """`check` is shown the present model first, and may raise."""
    from stream_cls.engine import commands
    from stream_cls.state.models import change_model, in_group

    def change(learner: "Learner") -> None:
        check(learner)
        commands.execute(learner, command)

    if in_group(state):
        from stream_cls.group.orders import send_command

        learner = send_command(state, command, check)
    else:
        learner = change_model(state, change)
    typer.echo(f"Done. The model's version is now {learner.version}.")
