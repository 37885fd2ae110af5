import random

import pytest

from stream_cls.engine.review_queue import Claim, ReviewQueue, key_of
from tests.engine.streams import Harness, condition
from tests.examples_log.desk import Desk

WORDS = "the order for this customer has not come yet and they ask"


def waiting(queue):
    return [(entry.review.id, entry.review.content.text) for entry in queue.waiting.entries.values()]


def random_events(seed):
    """A conditional event says what its labeller saw: a text, and a label or none."""
    rng, events = random.Random(seed), []
    for _ in range(600):
        id_, text, label = {"id": f"d{rng.randrange(25)}"}, f"{WORDS} v{rng.randrange(2)}", rng.choice("ab")
        change = rng.choice([{"label": label}, {"retract": True}])
        before = rng.choice([None, "a", "b"] if "label" in change else ["a", "b"])
        seen = {"saw": (text, before), "if_unchanged": condition(text, before)}
        events += rng.choices([id_ | {"text": text}, id_ | change, id_ | change | seen], [2, 1, 3])
    return [{"id": f"d{n}", "text": f"{WORDS} v0"} for n in range(25)] + events


def plain_queue(events):
    """Return the waiting texts by id, in order, and the number of stale labels."""
    texts, latest, labels, queue, stale = {}, {}, {}, {}, 0
    for event in events:
        id_, label = event["id"], event.get("label")
        if "saw" in event and event["saw"] != (texts[id_], labels.get(id_)):
            stale += event["saw"][0] != texts[id_] or labels.get(id_) != label
        elif label:
            labels[id_] = label
            queue.pop(id_, None)
        elif "retract" in event:
            if labels.pop(id_, None):
                queue[id_] = latest[id_]
        else:
            latest[id_] = event["text"]
            if id_ not in labels:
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
    harness.send([{"id": "a", "label": "y", "if_unchanged": condition(WORDS)}])
    assert waiting(harness.engine.reviews) == []


def test_a_condition_that_the_queue_did_not_write_is_refused():
    harness = Harness()
    assert harness.send([{"id": "a", "label": "x", "if_unchanged": True}]) == []
    assert "if_unchanged is not one" in harness.dead_letters[0].detail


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
