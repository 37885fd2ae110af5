"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[Path | None, typer.Option("--config", metavar="FILE.toml", help="A settings file.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="One setting, which overrides the file. May repeat."),
]
State = Annotated[Path, typer.Option("--state", metavar="DIR", help="The worker's state directory.")]
AsJson = Annotated[bool, typer.Option("--json", help="Write JSON, for programs.")]
