"""`stream-cls promote`."""

from typing import Annotated

import typer

from stream_cls.cli.changing import carry_out
from stream_cls.cli.options import State
from stream_cls.errors import StateError


def promote(
    model: Annotated[str, typer.Argument(help="A shadow's name, or the main model's kind to go back.")],
    state: State,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it has learned little, or scores clearly worse.")
    ] = False,
) -> None:
    """Serve a shadow model's answers from now on. The other models go on learning beside it."""
    from stream_cls.engine import Learner
    from stream_cls.engine.commands import Promote
    from stream_cls.engine.promotion import compare

    def check(learner: Learner) -> None:
        scores, objection = compare(learner, model)
        if objection and not force:
            raise StateError(f"{objection}. {scores} To promote it all the same, add --force")
        typer.echo(scores)

    carry_out(state, Promote(model), check)
