"""`stream-cls feed`: a file of events into a topic, or dead letters back to where they came from."""

import logging
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument, BadParameter, Option

from stream_cls.cli.options import Assignments, Config

if TYPE_CHECKING:
    from stream_cls.worker.redrive import Redrive

log = logging.getLogger(__name__)


def feed(
    file: Annotated[
        str,
        Argument(
            metavar="FILE",
            help="JSON Lines, CSV or TSV, plain or gzipped; or -. Dead letters may be a topic.",
        ),
    ],
    topic: Annotated[
        str, Argument(metavar="kafka://HOST:PORT/TOPIC", help="Where to publish. For dead letters, also -.")
    ],
    rate: Annotated[
        float | None, Option(min=0.001, metavar="N", help="Events a second. By default as fast as possible.")
    ] = None,
    dead_letters: Annotated[
        bool, Option("--dead-letters", help="FILE holds dead letters: publish the records that they were.")
    ] = False,
    inputs: Annotated[
        list[str] | None,
        Option("--from", metavar="NAME", help="Take the dead letters of this topic or file. May repeat."),
    ] = None,
    reasons: Annotated[
        list[str] | None,
        Option("--reason", metavar="REASON", help="Take only the dead letters with this reason. May repeat."),
    ] = None,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Publish a file's events to a Kafka topic, keyed by their ids, or feed dead letters again."""
    if (inputs or reasons) and not dead_letters:
        raise BadParameter("--from and --reason apply only with --dead-letters")
    if rate and dead_letters:
        raise BadParameter("--rate does not apply to --dead-letters")

    from stream_cls.cli.logs import errors_logged, start_logging
    from stream_cls.cli.progress import progress_bar
    from stream_cls.settings import load_settings
    from stream_cls.worker.feeder import Feeder
    from stream_cls.worker.redrive import Redrive

    settings = load_settings(config, assignments or ())
    start_logging(settings.log)
    with errors_logged(settings.log):
        if dead_letters:
            published = _feed_again(Redrive(file, settings, inputs or (), reasons or ()), topic)
        else:
            feeder = Feeder(file, topic, settings)
            with progress_bar(feeder.source.progress):
                published = feeder.run(rate)
    log.info("published %s events to %s", f"{published:,}", topic)


def _feed_again(redrive: "Redrive", address: str) -> int:
    from stream_cls.errors import StreamError

    published = redrive.to_lines(sys.stdout.buffer) if address == "-" else redrive.to_topic(address)
    for why, count in redrive.left.items():
        log.warning("%s left out: %s", f"{count:,}", why)
    if redrive.left and not published:
        raise StreamError("no dead letter could be fed again")
    return published
