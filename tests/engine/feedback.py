"""Made-up streams in which labels come as people give them."""

import random

from sklearn.metrics import f1_score

from tests.engine.streams import text_about, unlabelled


def mail(count, seed=0, shares=(6, 1)):
    """Long-tailed words, and overlapping classes, so that a good model still errs. The first is ham."""
    rng, names = random.Random(seed), ["ham", "spam", "news", "bills"]

    def word(topic):
        own = rng.random() < 0.25
        return f"{f't{topic}' if own else 'c'}w{int(rng.paretovariate(0.25)) % 3000}"

    topics = rng.choices(range(len(shares)), shares, k=count)
    return [{"text": " ".join(word(topic) for _ in range(12)), "label": names[topic]} for topic in topics]


def relabelled(events, mapping):
    return [event | {"label": mapping.get(event["label"], event["label"])} for event in events]


def with_ids(events, prefix=""):
    return [{"id": f"{prefix}{i}", **event} for i, event in enumerate(events)]


def macro_f1(events, predictions):
    true, said = [e["label"] for e in events], [p["label"] or "" for p in predictions]
    return 100 * f1_score(true, said, labels=sorted(set(true)), average="macro")


def complain(send, events, classes, every=20):
    """Have the documents answered, and label only the wrong answers for these classes. Return the labels."""
    labels, events = [], with_ids(events, "complaint-")
    for start in range(0, len(events), every):
        some = events[start : start + every]
        wrong = [e for e, p in zip(some, send(unlabelled(some)), strict=True) if p["label"] != e["label"]]
        own = [{"id": e["id"], "label": e["label"]} for e in wrong if e["label"] in classes]
        send(own)
        labels += own
    return labels


def troubled(seed=0, multi_label=False):
    """Every mishap in turn, with corrections and retractions that reach back across all of them."""
    rng = random.Random(seed)

    def about(topics, swap=None, **more):
        rare = (f"{rng.getrandbits(20):x} {rng.getrandbits(20):x}" for _ in topics)
        texts = (f"{text_about(t, rng, 0.6)} {words}" for t, words in zip(topics, rare, strict=True))
        return [
            {"text": x, "label": f"k{(swap or {}).get(t, t)}", **more}
            for x, t in zip(texts, topics, strict=True)
        ]

    def mixed(count):
        return rng.choices(range(4), k=count)

    campaign = text_about(2, rng, 0.6, words=20)
    events = with_ids(
        about(mixed(300))
        + about([0] * 20, {0: 1})
        + about(mixed(100), weight=2)
        + about(mixed(200), {0: 1, 1: 0})
        + [e | {"label": f"T-{i}"} for i, e in enumerate(about(mixed(10)))]
        + about(mixed(150))
        + about([7] * 5)
        + about([3] * 90)
        + [{"text": f"{campaign} {i}", "label": "k2"} for i in range(150)]
        + about([1], weight=1e5)
        + about(mixed(100))
    )
    for i in sorted(rng.sample(range(1, len(events)), 60), reverse=True):
        change = rng.choice([{"retract": True}, {"label": f"k{rng.randrange(4)}"}])
        events.insert(i, {"id": str(rng.randrange(max(0, i - 400), i)), **change})
    return [tagged(event) for event in events] if multi_label else events


def tagged(event):
    """Turn a label into a list, to which every third length of text adds a second."""
    if "label" not in event:
        return event
    more = ["extra"] if len(event.get("text", "")) % 3 == 0 else []
    return unlabelled([event])[0] | {"labels": [event["label"], *more]}
