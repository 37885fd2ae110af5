"""`stream-cls promote`."""

from typing import Annotated

import typer

from stream_cls.cli.changing import carry_out
from stream_cls.cli.options import State


def promote(
    model: Annotated[str, typer.Argument(help="A shadow's name, or the main model's kind to go back.")],
    state: State,
) -> None:
    """Serve a shadow model's answers from now on. The other models go on learning beside it."""
    from stream_cls.engine.commands import Promote

    carry_out(state, Promote(model))
