"""What the join counts."""

from collections.abc import Sequence

import msgspec

from stream_cls.batch import RETRACTION, Ints
from stream_cls.compiled import inlined
from stream_cls.join.rules import LEARNED, UNLABELLED, WAITING

_DAY = 86_400
DELAY_BOUNDS_SECONDS = (1, 10, 60, 300, 1800, 3600, 6 * 3600, _DAY, 3 * _DAY, 7 * _DAY, 30 * _DAY)
_IMPLAUSIBLE_DELAY_MILLISECONDS = 3650 * _DAY * 1000

# The places in the array of counts. Snapshots store it.
SEEN, LABELLED, CORRECTIONS, RETRACTIONS, REPEATS, UNMATCHED, DELAY_MILLISECONDS, FIRST_DELAY = range(8)
COUNTS = FIRST_DELAY + len(DELAY_BOUNDS_SECONDS) + 1


class JoinReport(msgspec.Struct, frozen=True):
    """The first three figures are of the present. The others count from the start of the state."""

    documents_remembered: int
    store_bytes: int  # What counts against the budget.
    labels_waiting: int
    documents_seen: int  # One that comes again counts once, here and in the next.
    documents_labelled: int
    corrections: int
    retractions: int
    repeats: int  # Labels and retractions that changed nothing.
    unmatched: int  # Labels and retractions that became dead letters.
    delay_counts: tuple[int, ...]  # Up to each of DELAY_BOUNDS_SECONDS, then beyond. Not cumulative.
    delay_seconds: float  # The sum.

    @staticmethod
    def of(held: Sequence[int], store_bytes: int, counts: Sequence[int]) -> "JoinReport":
        """`held` says how many ids are in each state."""
        return JoinReport(
            documents_remembered=sum(held[UNLABELLED:]),
            store_bytes=store_bytes,
            labels_waiting=held[WAITING],
            documents_seen=counts[SEEN],
            documents_labelled=counts[LABELLED],
            corrections=counts[CORRECTIONS],
            retractions=counts[RETRACTIONS],
            repeats=counts[REPEATS],
            unmatched=counts[UNMATCHED],
            delay_counts=tuple(counts[FIRST_DELAY:]),
            delay_seconds=counts[DELAY_MILLISECONDS] / 1000,
        )


@inlined
def count_event(
    counts: Ints, kind: int, state: int, next_state: int, labelled: bool, same_label: bool
) -> None:
    """Count an event that is more than a repeat, given what `rules.transition` took and gave."""
    counts[SEEN] += state < UNLABELLED <= next_state
    counts[LABELLED] += state < LEARNED == next_state
    counts[CORRECTIONS] += labelled and not same_label and state in (WAITING, LEARNED)
    counts[RETRACTIONS] += kind == RETRACTION and next_state != state
    counts[REPEATS] += same_label or (kind == RETRACTION and next_state == state)


@inlined
def count_delay(counts: Ints, document_time: int, label_time: int) -> None:
    """Count how long a document waited for its first label, if both have a time."""
    delay = max(label_time - document_time, 0)
    if document_time <= 0 or label_time <= 0 or delay > _IMPLAUSIBLE_DELAY_MILLISECONDS:
        return
    bucket = FIRST_DELAY
    for bound in DELAY_BOUNDS_SECONDS:
        bucket += delay > 1000 * bound
    counts[bucket] += 1
    counts[DELAY_MILLISECONDS] += delay
