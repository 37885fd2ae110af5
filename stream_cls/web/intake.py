"""What the page says of a worker's inputs: what it reads, how much, and what it rejects."""

import threading

import msgspec

from stream_cls.events import Reason
from stream_cls.examples_log.erased_letters import ErasedLetters
from stream_cls.streams.kafka.cluster import is_topic, parse_topic
from stream_cls.worker import Worker
from stream_cls.worker.inputs import name_of
from stream_cls.worker.rejections import Rejection

EXCERPT_CHARACTERS = 400


class Input(msgspec.Struct, frozen=True):
    name: str
    brokers: tuple[str, ...]  # Empty for a file. An address cannot hold credentials.
    partitions: list[int]  # Those that this worker reads.
    unread: int | None


class Example(msgspec.Struct, frozen=True):
    """A dead letter, cut short. Its record's key and headers are left out."""

    source: str
    detail: str
    payload: str


class Rejected(msgspec.Struct, frozen=True):
    reason: Reason
    count: int
    time: float  # Of the latest, which is the example.
    example: Example | None


class Intake(msgspec.Struct, frozen=True):
    """The counts are of this process."""

    inputs: list[Input]
    group: str | None
    started: float
    events: int
    documents: int
    labels: int
    skipped: int
    recent_events: int
    recent_rejected: int
    rejected: list[Rejected]  # The commonest first.


class RejectedExamples:
    """Holds the latest dead letter of each reason to the promise of erasure."""

    def __init__(self, worker: Worker) -> None:
        self._worker, self._lock = worker, threading.Lock()
        self._cleared: tuple[object, dict[Reason, Rejection]] = None, {}  # Which erased ids, which letters.

    def forget_erased(self) -> dict[Reason, Rejection]:
        """Drop each letter that may be about an erased id. Return the rejections that were looked at."""
        with self._lock:
            latest, erased = (
                self._worker.status.rejections.latest,
                self._worker.runtime.learner.removed.erased,
            )
            members, (cleared_of, cleared) = erased.members, self._cleared
            for reason, each in latest.items() if erased else ():
                is_cleared = members is cleared_of and each is cleared.get(reason)
                if (
                    each.letter
                    and not is_cleared
                    and ErasedLetters(self._worker.settings, erased).has(each.letter)
                ):
                    each.letter = None
            self._cleared = members, latest
            return latest


def intake_of(worker: Worker, examples: RejectedExamples) -> Intake:
    status = worker.status
    knows_erasures = status.up_to_date  # An older model may not have heard of them.
    rejected = [
        Rejected(reason, status.rejected[reason], each.time, _example(each) if knows_erasures else None)
        for reason, each in examples.forget_erased().items()
    ]
    return Intake(
        [_input(address, status.lag) for address in worker.job.inputs],
        worker.job.group,
        status.started,
        status.events,
        status.predictions,
        status.learned,
        status.skipped,
        *status.rejections.recent,
        sorted(rejected, key=lambda each: -each.count),
    )


def _input(address: str, lag: dict[tuple[str, int], int]) -> Input:
    name = name_of(address)
    if not is_topic(address):
        return Input(name.encode(errors="replace").decode(), (), [], None)  # A path need not be UTF-8.
    own = {partition: records for (topic, partition), records in lag.items() if topic == name}
    return Input(name, parse_topic(address).servers, sorted(own), sum(own.values()) if own else None)


def _example(rejection: Rejection) -> Example | None:
    letter = rejection.letter
    return Example(letter.source, _excerpt(letter.detail), _excerpt(letter.payload)) if letter else None


def _excerpt(text: str) -> str:
    return text[:EXCERPT_CHARACTERS] + "…" * (len(text) > EXCERPT_CHARACTERS)
