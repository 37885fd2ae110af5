"""The streams of events that the demo plays. Each is the same every time."""

import heapq
import itertools
import random
from collections.abc import Iterator

from stream_cls.demo.tickets import LATE_TOPIC, TOPICS, ticket

Event = dict[str, str]

NEW_CLASS_AT, SWAP_EVERY = 1200, 2400  # In tickets.
SWAPPED = ("billing", "returns")
_LABELLED_SHARE, _LABEL_DELAYS = 0.8, (20, 120)


def labelled_tickets(count: int) -> Iterator[Event]:
    chance = random.Random(1)
    for number in range(1, count + 1):
        topic = chance.choice(TOPICS)
        yield {"id": f"T-{number}", "text": ticket(chance, topic), "label": topic}


def eventful_tickets() -> Iterator[Event]:
    """Without end: most labels come late and some never, a class appears, and two keep trading meanings."""
    chance = random.Random(1)
    late: list[tuple[int, str, str]] = []
    for number in itertools.count(1):
        topic = chance.choice(TOPICS if number < NEW_CLASS_AT else (*TOPICS, LATE_TOPIC))
        yield {"id": f"T-{number}", "text": ticket(chance, topic)}
        if topic in SWAPPED and number // SWAP_EVERY % 2:
            topic = SWAPPED[1 - SWAPPED.index(topic)]
        if chance.random() < _LABELLED_SHARE:
            heapq.heappush(late, (number + chance.randint(*_LABEL_DELAYS), f"T-{number}", topic))
        while late and late[0][0] <= number:
            _, id_, label = heapq.heappop(late)
            yield {"id": id_, "label": label}
