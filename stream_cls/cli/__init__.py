"""The `stream-cls` command.

Command modules import the rest of the package inside their functions, so that `--help` stays quick.
"""

import sys
from typing import Annotated

import typer

from stream_cls.cli import changing, check, compile, demo, feed, offline, querying, remaking, run, serve
from stream_cls.cli.options import Commands
from stream_cls.cli.process import set_up
from stream_cls.compiled import first_start
from stream_cls.errors import StreamClsError

app = typer.Typer(
    cls=Commands,
    help="Classify a stream of text, and learn from every label as it arrives.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"stream-cls {version('stream-cls')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the release.")] = False,
) -> None:
    pass


for command in (
    run.run,
    check.check,
    serve.serve,
    demo.demo,
    feed.feed,
    offline.train,
    offline.evaluate,
    offline.tune,
    querying.features,
    querying.predict,
    querying.explain,
    querying.inspect,
    changing.promote,
    changing.rollback,
    remaking.labellers,
    remaking.undo,
    remaking.rebuild,
    remaking.erase,
    remaking.export,
    compile.compile,
):
    app.command()(command)
app.add_typer(changing.classes, name="classes")


def main() -> None:
    set_up()
    first_start.hooks.append(compile.compile_in_parallel)
    try:
        app()
    except StreamClsError as error:
        print(f"stream-cls: {error}", file=sys.stderr)
        sys.exit(1)
