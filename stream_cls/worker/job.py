"""What a worker is to read and write."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from stream_cls.errors import SettingsError
from stream_cls.streams.kafka.cluster import is_topic, parse_topic


@dataclass(frozen=True)
class Job:
    """The flags of `stream-cls run`. An address is a path, `-`, or `kafka://host:port/topic`."""

    inputs: Sequence[str]
    output: str = "-"
    dead_letter: str | None = None
    review: str | None = None
    state: Path | None = None
    follow: bool = False
    relearn: bool = False
    skip_ahead: bool = False
    group: str | None = None
    change_settings: bool = False

    def __post_init__(self) -> None:
        if not self.inputs:
            raise SettingsError("--input is missing")
        if len(self.inputs) > 1 and not all(map(is_topic, self.inputs)):
            raise SettingsError("--input may repeat only for Kafka topics")
        if self.reads_kafka and len({parse_topic(address).servers for address in self.inputs}) > 1:
            raise SettingsError("all inputs must be topics of one cluster, written with the same brokers")
        if self.relearn and self.skip_ahead:
            raise SettingsError("choose either --relearn or --skip-ahead")
        if self.relearn and not (self.reads_kafka and is_topic(self.output)):
            raise SettingsError("--relearn applies only when input and output are Kafka topics")
        if self.skip_ahead and not self.reads_kafka:
            raise SettingsError("--skip-ahead applies only to Kafka input")
        if self.group is not None:
            self._check_group(self.group)
        elif self.change_settings:
            raise SettingsError("--change-settings applies only with --group")
        self.refuse_overlaps(self.dead_letter)

    @property
    def reads_kafka(self) -> bool:
        return is_topic(self.inputs[0])

    @property
    def endless(self) -> bool:
        return self.follow or self.reads_kafka

    @property
    def topics(self) -> list[str]:
        return sorted({parse_topic(address).name for address in self.inputs if is_topic(address)})

    @property
    def sinks(self) -> dict[str, str]:
        """The addresses that were given, by their roles."""
        roles = {"output": self.output, "dead letters": self.dead_letter, "reviews": self.review}
        return {role: address for role, address in roles.items() if address}

    @property
    def name(self) -> str:
        """A name for a job with Kafka input, which does not change when its brokers move."""
        if self.group:
            return self.group
        output = parse_topic(self.output).name if is_topic(self.output) else place_of(self.output)
        return f"{self.topics[0][:100]}-{_digest(*self.topics, output)}"

    @property
    def state_folder(self) -> Path | None:
        if self.state or not self.reads_kafka:
            return self.state
        from platformdirs import user_state_path

        cluster = _digest(*parse_topic(self.inputs[0]).servers)
        return user_state_path("stream-cls") / f"{self.name}-{cluster}"

    def refuse_overlaps(self, dead_letter: str | None) -> None:
        """Check that no sink is an input or another sink, given where the dead letters really go."""
        sinks = {"--output": self.output, "--dead-letter": dead_letter, "--review": self.review}
        taken = [("--input", address) for address in self.inputs]
        for flag, address in sinks.items():
            if address is None:
                continue
            for other_flag, other in taken:
                if _identity(address, written=True) == _identity(other, written=other_flag != "--input"):
                    raise SettingsError(f"{flag} {address} would write over {other_flag} {other}")
            taken.append((flag, address))

    def _check_group(self, name: str) -> None:
        if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,199}", name):
            raise SettingsError("--group names topics too, so it is up to 200 letters, digits, ., _ or -")
        addresses = [*self.inputs, self.output, *filter(None, (self.dead_letter, self.review))]
        if not all(map(is_topic, addresses)) or len({parse_topic(each).servers for each in addresses}) > 1:
            raise SettingsError(
                "a group publishes in transactions, so --input, --output, --dead-letter and --review "
                "must all be topics, written with the same brokers"
            )
        if self.relearn:
            raise SettingsError("--relearn does not apply to a group, whose workers relearn by themselves")


def place_of(address: str) -> str:
    """Name a source or sink in a way that depends on neither the working directory nor the brokers."""
    return "kafka" if is_topic(address) else address if address == "-" else os.path.abspath(address)  # noqa: PTH100


def _identity(address: str, written: bool) -> object:
    """Return a value that two addresses share if writing to one would spoil the other."""
    if is_topic(address):
        return parse_topic(address)
    path = Path(address if address != "-" else "/dev/stdout" if written else "/dev/stdin")
    if path.is_file():
        return path.stat().st_dev, path.stat().st_ino
    return object() if path.exists() else path.resolve()  # Pipes and devices may be shared.


def _digest(*parts: str) -> str:
    return hashlib.sha256("\n".join(parts).encode(errors="surrogateescape")).hexdigest()[:8]
