"""The `stream-cls` command.

Command modules import the rest of the package inside their functions, so that `--help` stays quick.
"""

import importlib.util
import sys

import typer

from stream_cls.errors import StreamClsError

app = typer.Typer(
    help="Classify a stream of text, and learn from every label as it arrives.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


# Each is a function, or a group of commands, in the module of the same name.
COMMANDS = (
    "run",
    "demo",
    "feed",
    "train",
    "evaluate",
    "tune",
    "features",
    "predict",
    "explain",
    "inspect",
    "classes",
    "promote",
    "rollback",
    "compile",
)

for name in COMMANDS:
    if importlib.util.find_spec(f"{__name__}.{name}"):
        command = getattr(importlib.import_module(f"{__name__}.{name}"), name)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command()(command)


@app.callback()
def _group() -> None:
    pass


def main() -> None:
    try:
        app()
    except StreamClsError as error:
        print(f"stream-cls: {error}", file=sys.stderr)
        sys.exit(1)
