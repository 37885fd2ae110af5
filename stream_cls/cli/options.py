"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

Config = Annotated[Path | None, typer.Option("--config", metavar="FILE.toml", help="A settings file.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting, which overrides the file. May repeat."),
]
State = Annotated[Path, typer.Option("--state", metavar="DIR", help="The worker's state directory.")]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON, for programs.")]


class Commands(TyperGroup):
    """Typer's help shows a switch as `--follow <bool>`, though it takes no value. This leaves that out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _untype_switches(self, ctx)
        return super().parse_args(ctx, args)


def _untype_switches(command: Any, ctx: Any) -> None:
    for parameter in command.get_params(ctx):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for each in getattr(command, "commands", {}).values():
        _untype_switches(each, ctx)
