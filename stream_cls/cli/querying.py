"""The commands that only read a model or a text: `predict`, `explain`, `inspect` and `features`."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from stream_cls.cli.options import AsJson, Assignments, Config, State

if TYPE_CHECKING:
    from stream_cls.batch import Documents, Strings
    from stream_cls.settings import Settings

Text = Annotated[str, typer.Argument(help="The document's text.")]
Title = Annotated[str, typer.Option(help="The document's title.")]
Fields = Annotated[
    list[str] | None,
    typer.Option(
        "--field", metavar="NAME=VALUE", help="A field that `features.fields` or a rule reads. May repeat."
    ),
]

_SHOWN = 8


def document_of(text: str, title: str, fields: list[str] | None, names: tuple[str, ...]) -> "Documents":
    from stream_cls.batch import Documents

    values = dict.fromkeys(names, "")
    for assignment in fields or ():
        name, equals, value = assignment.partition("=")
        if not equals:
            raise typer.BadParameter(f"expected NAME=VALUE, but got {assignment!r}", param_hint="--field")
        if name not in values:
            raise typer.BadParameter(
                f"neither features.fields nor a rule reads {name!r}", param_hint="--field"
            )
        values[name] = value
    try:
        return Documents.of(*([part] for part in (title, text, *values.values())))
    except UnicodeEncodeError:
        raise typer.BadParameter("the text, title and fields must be valid UTF-8") from None


def predict(
    state: State,
    text: Text = "",
    title: Title = "",
    fields: Fields = None,
    source: Annotated[
        str | None, typer.Option("--input", metavar="FILE", help="Events to answer in place of a text, or -.")
    ] = None,
    output: Annotated[str, typer.Option(metavar="FILE", help="Where predictions go.")] = "-",
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Predict for one text, or for each document of a file, and learn nothing.

    It reads the last checkpoint and changes nothing, so the worker may be running.
    """
    if bool(text or title) == bool(source):
        raise typer.BadParameter("give either a text or --input")
    if source and fields:
        raise typer.BadParameter("the events of --input bring their own fields", param_hint="--field")

    import numpy as np

    from stream_cls.batch import Strings
    from stream_cls.cli.logs import start_logging
    from stream_cls.engine import Learner
    from stream_cls.engine.predictions import PredictionWriter
    from stream_cls.settings import load_settings
    from stream_cls.settings.stored import recall
    from stream_cls.state.models import read_state
    from stream_cls.streams.files import FileSink
    from stream_cls.worker import Job

    Job([source or "-"], output)  # Refuses to write over the input.
    checkpoint = read_state(state)
    if source:
        start_logging(load_settings(config, assignments or ()).log)
    settings = recall(
        checkpoint.remembered,
        checkpoint.model_settings(everything=True),
        lambda base: load_settings(config, assignments or (), base=base),
        quiet=not source,
    )
    learner, writer = Learner(settings, checkpoint.learner), PredictionWriter(settings)
    if source:
        batches = _documents_in(source, settings)
    else:
        batches = iter([(document_of(text, title, fields, settings.event_fields), Strings.of([None]), None)])
    with contextlib.closing(FileSink(output)) as sink:
        sink.open(None)
        for documents, ids, kept in batches:
            sink.write(writer.lines(learner.predict(documents), np.arange(documents.size), ids, kept))
            sink.flush()


def _documents_in(
    source: str, settings: "Settings"
) -> Iterator[tuple["Documents", "Strings", "Strings | None"]]:
    import numpy as np

    from stream_cls.batch import DOCUMENT
    from stream_cls.console import printable
    from stream_cls.errors import StreamError
    from stream_cls.events import DeadLetter
    from stream_cls.reading import read_events
    from stream_cls.settings import changed

    usable = rejected = False
    # Frozen, so that the reader does not miss a column of labels.
    for item in read_events(source, changed(settings, {"model.frozen": True})):
        if isinstance(item, DeadLetter):
            rejected = True
            typer.echo(printable(f"skipped {item.source}: {item.detail}"), err=True)
        else:
            usable = True
            events = item.take(np.flatnonzero(item.kinds == DOCUMENT))
            yield events.documents, events.ids, events.kept
    if rejected and not usable:
        raise StreamError("no event was usable")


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
    from stream_cls.engine import explanation
    from stream_cls.state.models import learner_in, read_state

    found = explanation.inspect(learner_in(read_state(state)), words)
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


def features(
    text: Text = "",
    title: Title = "",
    fields: Fields = None,
    config: Config = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Show the features that a text becomes, and the rule that forces its label, if any."""
    import msgspec

    from stream_cls.cli.terminal import print_line, print_table
    from stream_cls.features import Featuriser
    from stream_cls.settings import load_settings

    settings = load_settings(config, assignments or ())
    document, featuriser = document_of(text, title, fields, settings.event_fields), Featuriser(settings)
    described, forced = featuriser.describe(document, 0), featuriser.transform(document).forced.item()
    rule = settings.rules[forced] if forced >= 0 else None
    if as_json:
        # A key is written in hexadecimal, because many JSON readers round a number of 64 bits.
        entries = [msgspec.to_builtins(each) | {"key": f"{each.key:016x}"} for each in described]
        forcing = rule and {"rule": rule.name, "label": rule.label}
        typer.echo(msgspec.json.encode({"features": entries, "forced": forcing}))
        return
    rows = []
    for each in described:
        places = ", ".join(f"{place.part} {place.start}:{place.end}" for place in each.places)
        rows.append((each.kind, each.form, f"{each.count:g}", f"{each.scale:g}", places))
    print_table(("kind", "feature", "count", "scale", "places"), rows)
    if rule:
        print_line(f"The rule {rule.name!r} forces the label {rule.label!r}.")
