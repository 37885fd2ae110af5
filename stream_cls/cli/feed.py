"""`stream-cls feed`: a file of events into a topic."""

import logging
from typing import Annotated

from typer import Argument, Option

from stream_cls.cli.options import Assignments, Config


def feed(
    file: Annotated[str, Argument(metavar="FILE", help="JSON Lines, CSV or TSV, plain or gzipped; or -.")],
    topic: Annotated[str, Argument(metavar="kafka://HOST:PORT/TOPIC", help="Where to publish.")],
    rate: Annotated[
        float | None, Option(min=0.001, metavar="N", help="Events a second. By default as fast as possible.")
    ] = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Publish a file's events to a Kafka topic, keyed by their ids."""
    from stream_cls.cli.logs import errors_logged, start_logging
    from stream_cls.cli.progress import progress_bar
    from stream_cls.settings import load_settings
    from stream_cls.worker.feeder import Feeder

    settings = load_settings(config, assignments or ())
    start_logging(settings.log)
    with errors_logged(settings.log):
        feeder = Feeder(file, topic, settings)
        with progress_bar(feeder.source.progress):
            published = feeder.run(rate)
    logging.getLogger(__name__).info("published %s events to %s", f"{published:,}", topic)
