"""`stream-cls predict`."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from stream_cls.cli.document import Fields, Text, Title, document_of
from stream_cls.cli.options import Assignments, Config, State

if TYPE_CHECKING:
    from stream_cls.batch import Documents, Strings
    from stream_cls.settings import Settings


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
        batches = iter([(document_of(text, title, fields, settings.event_fields), Strings.of([None]))])
    with contextlib.closing(FileSink(output)) as sink:
        sink.open(None)
        for documents, ids in batches:
            sink.write(writer.lines(learner.predict(documents), np.arange(documents.size), ids))
            sink.flush()


def _documents_in(source: str, settings: "Settings") -> Iterator[tuple["Documents", "Strings"]]:
    from stream_cls.batch import DOCUMENT
    from stream_cls.cli.terminal import printable
    from stream_cls.errors import StreamError
    from stream_cls.events import DeadLetter
    from stream_cls.reading import read_events

    usable = rejected = False
    for item in read_events(source, settings):
        if isinstance(item, DeadLetter):
            rejected = True
            typer.echo(printable(f"skipped {item.source}: {item.detail}"), err=True)
        else:
            usable = True
            yield item.documents.take(item.kinds == DOCUMENT), item.ids.take(item.kinds == DOCUMENT)
    if rejected and not usable:
        raise StreamError("no event was usable")
