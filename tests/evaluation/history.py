"""Made-up labelled history, and a way to run commands on it."""

import json
import random

from typer.testing import CliRunner

from stream_cls.cli import app


def made_up(size, classes=4, *, multi_label=False, seed=0):
    """Events whose words hint at their labels. Earlier classes are commoner, and many texts are the same."""
    rng, events = random.Random(seed), []
    for i in range(size):
        count = rng.choice([0, 1, 1, 2]) if multi_label else 1
        topics = sorted(set(rng.choices(range(classes), range(classes + 1, 1, -1), k=count)))
        words = [f"w{rng.randrange(classes)}x{rng.randrange(12)}" for _ in range(3)]
        words += [f"w{topic}x{rng.randrange(12)}" for topic in topics * 2]
        rng.shuffle(words)
        labels = [f"c{topic}" for topic in topics]
        event = {"id": f"{seed}-{i}", "text": " ".join(words) if rng.random() > 0.1 else "the same"}
        events.append(event | ({"labels": labels} if multi_label else {"label": labels[0]}))
    return events


def noise(size):
    """Random words with random labels, on which no honest score is far from a third."""
    rng = random.Random(0)
    return [
        {"text": " ".join(f"w{n}" for n in rng.sample(range(400), 8)), "label": rng.choice("xyz")}
        for _ in range(size)
    ]


def without_copies(events):
    """A word that no other text has makes each distinct, and leaves ties among the answers."""
    return [event | {"text": f"{event['text']} {event['id'].replace('-', 'n')}"} for event in events]


def unlabelled(events):
    return [{"id": event["id"], "text": event["text"]} for event in events]


def write(path, events):
    path.write_text("".join((e if isinstance(e, str) else json.dumps(e)) + "\n" for e in events))
    return path


def invoke(*arguments):
    return CliRunner().invoke(app, [str(each) for each in arguments], catch_exceptions=False)


def evaluated(path, *flags):
    result = invoke("evaluate", path, "--json", *flags)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def served(folder, events, settings=(), state=None):
    """Return a worker's predictions for the events."""
    from stream_cls.settings import load_settings
    from stream_cls.worker import Job, Worker

    number = len(list(folder.iterdir()))
    source, sink = write(folder / f"in-{number}.jsonl", events), folder / f"out-{number}.jsonl"
    job = Job([str(source)], str(sink), state=state)
    Worker(job, lambda stored: load_settings(None, settings, base=stored)).run()
    return [json.loads(line) for line in sink.read_text().splitlines()]


def flags_for(settings):
    return [part for setting in settings for part in ("--set", setting)]
