import json

import pytest

from stream_cls.settings import Settings
from stream_cls.worker.shortening import shorten_review

ID, REVIEW = "i" * 200, {"reason": "random", "probabilities": {"l" * 100: 1.0}, "model_version": 3}


@pytest.mark.parametrize("character", ["a", "\x01", "語", "🙂"])
@pytest.mark.parametrize("room", [600, 5000])
def test_a_review_loses_only_the_ends_of_its_longest_fields(character, room):
    ticket = {"id": ID, "body": character * 9000, "subject": "Hi"}
    line = json.dumps({"ticket": ticket, "review": character * 9000, "_review": REVIEW}).encode()
    short = shorten_review(Settings(inputs={"labels": {"id_field": "ticket.id"}}), line, room)
    assert room - 12 < len(short) <= room  # One more character in both would not fit.
    kept = character * len(json.loads(short)["review"])
    expected = {"ticket": ticket | {"body": kept}, "review": kept, "_review": REVIEW | {"cut": True}}
    assert json.loads(short) == expected
