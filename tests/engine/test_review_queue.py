import random

import pytest

from stream_cls.engine.review_queue import Claim, ReviewQueue, key_of
from tests.engine.streams import Harness
from tests.examples_log.desk import Desk

WORDS = "the order for this customer has not come yet and they ask"


def waiting(queue):
    return [(entry.review.id, entry.review.content.text) for entry in queue.waiting.entries.values()]


def random_events(seed):
    rng, events = random.Random(seed), []
    for _ in range(400):
        document = {"id": f"d{rng.randrange(25)}", "text": f"{WORDS} v{rng.randrange(2)}"}
        label = {"label": rng.choice("ab")}
        events += rng.choices(
            [document, {"id": document["id"]} | label, {"id": document["id"], "retract": True},
             document | label | {"if_unchanged": True}],
            [3, 1, 2, 3],
        )  # fmt: skip
    return [{"id": f"d{n}", "text": f"{WORDS} v0"} for n in range(25)] + events


def plain_queue(events):
    """Return the waiting texts by id, in order, and the number of conditional labels that are refused."""
    texts, labels, queue, stale = {}, {}, {}, 0
    for event in events:
        id_, label = event["id"], event.get("label")
        if "if_unchanged" in event and (texts[id_] != event["text"] or labels.get(id_, label) != label):
            stale += 1
        elif label:
            labels[id_] = label
            queue.pop(id_, None)
        elif "retract" in event:
            if labels.pop(id_, None):
                queue[id_] = texts[id_]
        elif id_ not in labels:
            queue[id_] = texts[id_] = event["text"]
    return list(queue.items()), stale


@pytest.mark.parametrize(("seed", "batch"), [(0, 1), (1, 7), (2, 1000)])
def test_the_queue_holds_the_present_text_of_each_document_without_a_label(seed, batch):
    events, harness = random_events(seed), Harness(review__share=1)
    for start in range(0, len(events), batch):
        harness.send(events[start : start + batch])
        harness.engine.reviews = ReviewQueue(harness.engine.reviews.snapshot())
    expected, stale = plain_queue(events)
    assert waiting(harness.engine.reviews) == expected
    assert [letter.reason for letter in harness.dead_letters] == ["stale_label"] * stale and stale > 20


def test_a_full_queue_drops_the_oldest_that_nobody_holds():
    harness, documents = (
        Harness(review__share=1, review__max_mib=0.01),
        [{"id": n, "text": WORDS} for n in range(200)],
    )
    harness.send(documents[:2])
    harness.engine.reviews.claim(Claim("ana", [key_of("1")], 0, 1))
    harness.send(documents[2:])
    queue = harness.engine.reviews
    first, *rest = (int(id_) for id_, _ in waiting(queue))
    assert first == 1 and rest == list(range(200 - len(rest), 200))
    assert 0.009 * 2**20 < queue.waiting.bytes <= 0.01 * 2**20


def test_a_document_that_the_join_will_not_label_is_offered_no_more():
    harness, document = Harness(review__share=1), {"id": "a", "text": WORDS}
    harness.send([document])
    before = harness.engine.reviews.snapshot()
    harness.send([{"id": "a", "label": "x"}])
    harness.engine.reviews = ReviewQueue(before)
    harness.send([document | {"label": "y", "if_unchanged": True}])
    assert waiting(harness.engine.reviews) == []


@pytest.mark.parametrize("missing", ["id", "text", "label"])
def test_a_conditional_label_must_be_whole(missing):
    harness, event = Harness(), {"id": "a", "text": WORDS, "label": "x", "if_unchanged": True}
    assert harness.send([event | {missing: None}]) == []
    assert "if_unchanged needs" in harness.dead_letters[0].detail


def test_an_erasure_leaves_no_trace_of_a_document_that_only_waited(tmp_path):
    desk = Desk(tmp_path, review__share=1)
    desk.run(
        [{"text": "one", "label": "a"}, {"id": "secret", "text": "zarbeck"}, {"id": "other", "text": "kept"}]
    )
    desk.run([{"text": "two", "label": "b"}])
    assert any(name.startswith("checkpoints") for name in desk.files_with("zarbeck"))
    desk("erase", "secret")
    assert desk.files_with("zarbeck") == []
    desk("rollback")
    with desk.running() as running:
        running.until_ready()
        assert waiting(running.worker.runtime.reviews) == [("other", "kept")]


def test_the_queue_keeps_text_no_longer_than_the_log(tmp_path):
    desk = Desk(tmp_path, review__share=1)
    desk.run([{"id": "a", "text": "zarbeck"}])
    with desk.running(examples__max_age_days=1e-9) as running:
        running.until_ready()
        running.until(lambda: not waiting(running.worker.runtime.reviews))
