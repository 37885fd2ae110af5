"""A job's inputs, as the settings know them."""

import logging

from stream_cls.decode.registry import open_registry
from stream_cls.errors import SettingsError
from stream_cls.settings import Settings
from stream_cls.streams.files.formats import STANDARD_STREAM
from stream_cls.streams.kafka.cluster import is_topic, parse_topic
from stream_cls.worker.job import Job

log = logging.getLogger(__name__)


def name_of(address: str) -> str:
    """Name an input as its records' `source` does, but for the partition."""
    return (
        parse_topic(address).name if is_topic(address) else "stdin" if address == STANDARD_STREAM else address
    )


def label_address(job: Job, settings: Settings) -> str | None:
    """Return the input to which labels may be written, if any."""
    addresses = {name_of(address): address for address in job.inputs}
    return addresses.get(settings.label_input(list(addresses)) or "")


def check_formats(job: Job, settings: Settings) -> None:
    """Say at the start what the first record would show, and warn of a mapping that nothing uses."""
    if any(settings.for_input(topic).input.format == "registry" for topic in job.topics):
        open_registry(settings.registry, 'input.format = "registry"')
    if settings.prediction.format == "avro":
        if not is_topic(job.output):
            raise SettingsError('prediction.format = "avro" needs a topic for --output')
        open_registry(settings.registry, 'prediction.format = "avro"')
    used = {settings.entry_for(name_of(address)) for address in job.inputs}
    if None in used and (
        unused := [name for name, own in settings.inputs.items() if own and name not in used]
    ):
        usual = [name for name in map(name_of, job.inputs) if settings.entry_for(name) is None]
        log.warning(
            "[inputs] has %s, which this job does not read; %s is read by [input] alone",
            ", ".join(unused),
            ", ".join(usual),
        )
