"""`stream-cls explain`."""

from typing import Annotated

import typer

from stream_cls.cli.document import Fields, Text, Title, document_of
from stream_cls.cli.options import AsJson, State

_SHOWN = 8


def explain(
    state: State,
    text: Text = "",
    title: Title = "",
    fields: Fields = None,
    top: Annotated[int, typer.Option(min=1, max=10_000, help="How many leading classes to explain.")] = 3,
    as_json: AsJson = False,
) -> None:
    """Show the words and phrases that push a text toward and away from each leading class.

    It reads the last checkpoint and changes nothing, so the worker may be running.
    """
    if not (text or title or fields):
        raise typer.BadParameter("give a text to explain")

    import msgspec

    from stream_cls import engine
    from stream_cls.cli.terminal import print_line, print_table
    from stream_cls.state.models import learner_in, read_state

    learner = learner_in(read_state(state))
    explanation = engine.explain(
        learner, document_of(text, title, fields, learner.settings.event_fields), 0, top
    )
    if as_json:
        typer.echo(msgspec.json.encode(explanation))
        return
    if explanation.rule:
        print_line(f"The rule {explanation.rule!r} forces the answer, whatever the scores.")
    if not explanation.classes:
        print_line("The model has learned nothing yet.")
    for each in explanation.classes:
        rows = [(f"{part.value:+.2f}", part.form, part.kind) for part in each.contributions[:_SHOWN]]
        if rest := each.contributions[_SHOWN:]:
            rows.append((f"{sum(part.value for part in rest):+.2f}", f"({len(rest)} more)", ""))
        print_line(f"{each.label}: {each.probability:.1%}, score {each.score:+.2f}")
        print_table(("push", "feature", "kind"), [*rows, (f"{each.bias:+.2f}", "(bias)", "")])
        print_line()
