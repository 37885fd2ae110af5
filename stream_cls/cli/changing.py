"""What the commands that change a model share."""

from pathlib import Path
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from stream_cls.engine.commands import Command


def carry_out(state: Path, command: "Command") -> None:
    from stream_cls.engine import commands
    from stream_cls.state.models import change_model, in_group

    if in_group(state):
        from stream_cls.group.orders import send_command

        learner = send_command(state, command)
    else:
        learner = change_model(state, lambda learner: commands.carry_out(learner, command))
    typer.echo(f"Done. The model's version is now {learner.version}.")
