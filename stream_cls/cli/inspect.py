"""`stream-cls inspect`."""

from typing import Annotated

import typer

from stream_cls.cli.options import AsJson, State


def inspect(
    state: State,
    words: Annotated[int, typer.Option(min=0, help="How many words to show for each class.")] = 8,
    as_json: AsJson = False,
) -> None:
    """Show a model's classes, the bias and most telling words of each, and how full its table is.

    It reads the last checkpoint and changes nothing, so the worker may be running.
    """
    import msgspec

    from stream_cls.cli.terminal import print_line, print_table
    from stream_cls.engine import inspection
    from stream_cls.state.models import learner_in, read_state

    found = inspection.inspect(learner_in(read_state(state)), words)
    if as_json:
        typer.echo(msgspec.json.encode(found))
        return
    others = ", ".join(name for name in found.models if name != found.serving)
    print_line(
        f"Version {found.model_version:,}, served by {found.serving}" + f", beside {others}" * bool(others)
    )
    fill = found.table_rows / found.table_capacity
    print_line(f"Table: {found.table_rows:,} of {found.table_capacity:,} rows ({fill:.1%})")
    print_line()
    rows = [(c.label, f"{c.labels_learned:,.0f}", f"{c.bias:+.2f}", " ".join(c.words)) for c in found.classes]
    print_table(("class", "labels", "bias", "most telling words"), rows)
