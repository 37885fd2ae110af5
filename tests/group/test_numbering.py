"""Places in the log become serials without gaps, in bounded memory."""

import random

from stream_cls.group import numbering
from stream_cls.group.entries import Example, ExamplesEntry, first_place


def entry(*previous):
    return ExamplesEntry("", [], [Example(4, "", [], "", 1, "", 0, place, [], 0, 0) for place in previous])


def test_recent_places_are_exact_and_old_ones_close(monkeypatch):
    monkeypatch.setattr(numbering, "EXACT_ENTRIES", 64)
    rng, numbers, places = random.Random(0), numbering.Numbering(10), []
    for offset in range(2, 10_000, 2):
        size = rng.randint(1, 5)
        assert numbers.number(offset, entry(*[0] * size)) == 11 + len(places)
        places += [first_place(offset) + i for i in range(size)]
        if offset % 1000 == 0:
            numbers = numbering.Numbering(0, numbers.snapshot())
    assert len(numbers.snapshot()["offsets"]) < 3 * 64
    asked = entry(*places, -1)
    first = numbers.number(10_000, asked)
    *errors, _ = [11 + i - example.previous for i, example in enumerate(asked.examples)]
    assert set(errors[-64:]) == {0} and 0 <= min(errors) < max(errors) < 4 * len(places) / 64
    assert asked.examples[-1].previous == first + len(places) - 1
