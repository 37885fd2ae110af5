#!/usr/bin/env python3
"""Compare stream-cls with Quix Streams: CPU an event from topic to topic, exactly once.

Every event has an id, a text and a label. Each program predicts it, learns it, and publishes the id with
the label and its probability. Quix Streams runs with no model, with Vowpal Wabbit and with river's Naive
Bayes, none of which it saves. stream-cls runs with its defaults, so it also remembers each document and
saves its state.

    python -m venv peers && peers/bin/pip install quixstreams vowpalwabbit river
    python tools/bench/peers.py FILE --peers peers/bin/python

The file is as for kafka.py, and is repeated in two ways. As it is, every word is soon known, and stream-cls
takes many labels for copies that it need not learn. With its letters permuted each time, the words keep
being new. A real stream lies between them. CPU is that of the measured process alone, with all its threads,
as it works through a backlog after a warm-up. The figure is the median of the rounds.
"""

import argparse
import contextlib
import json
import random
import statistics
import string
import subprocess
import sys
import time
from pathlib import Path

sys.path.pop(0)  # The file beside this one would hide the library `kafka`.
sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import confluent_kafka

from tools.bench.kafka import WARM_UP, Bench, bench_for, cpu_of, held, labelled_in, row, table

PEER = Path(__file__).resolve().with_name("quix_app.py")
OURS = "stream-cls"
# The options of each, and its share of the events, so that all take about as long.
PROGRAMS = {
    OURS: ((), 1),
    "stream-cls with kafka-python": (("--set=kafka.client=kafka-python",), 0.3),
    "Quix Streams, no model": (("none",), 0.5),
    "Quix Streams with Vowpal Wabbit": (("vw",), 0.2),
    "Quix Streams with river's Naive Bayes": (("river",), 0.03),
}


class Output:
    """Reads what a program has committed."""

    def __init__(self, address, topic):
        options = {"group.id": "bench", "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
        self._consumer = confluent_kafka.Consumer({"bootstrap.servers": address, **options})
        self._topic, self._offset = topic, 0
        self.values = []

    def until(self, count, process):
        """Read only once nearly all are there. A reader beside it would slow a fast program the most."""
        deadline = time.monotonic() + 600

        def check():
            assert process.poll() is None and time.monotonic() < deadline, "predictions are missing"

        while self._consumer.get_watermark_offsets(confluent_kafka.TopicPartition(self._topic, 0))[1] < count:
            check()
            time.sleep(0.1)
        self._consumer.assign([confluent_kafka.TopicPartition(self._topic, 0, self._offset)])
        while len(self.values) < count:
            check()
            for record in self._consumer.consume(count - len(self.values), 0.1):
                self.values.append(record.value())
                self._offset = record.offset() + 1
        self._consumer.unassign()

    def close(self):
        self._consumer.close()


@contextlib.contextmanager
def started(bench, name, source, sink, given):
    options, _ = PROGRAMS[name]
    if name.startswith(OURS):
        with bench.workers(1, source, sink, *options) as [worker]:
            yield worker
        return
    arguments = [bench.broker.address, source, sink, *options, json.dumps(given.labels)]
    # -P keeps kafka.py from hiding a library.
    with subprocess.Popen([given.peers, "-P", "-Wignore", PEER, *arguments], cwd=bench.folder) as process:
        try:
            yield process
        finally:
            process.kill()


def measure(bench, name, events, given):
    """Return the CPU microseconds an event, and the share of right answers while the file was new."""
    count = max(1, int(given.events * PROGRAMS[name][1]))
    source, sink, costs = bench.broker.topic(), bench.broker.topic(), []
    with (
        started(bench, name, source, sink, given) as process,
        contextlib.closing(Output(bench.broker.address, sink)) as output,
    ):
        bench.publish(source, events[:WARM_UP])
        output.until(WARM_UP, process)
        for start in range(WARM_UP, WARM_UP + given.rounds * count, count):
            with cpu_of(process, count=count) as cost:
                with held(process):
                    bench.publish(source, events[start : start + count])
                output.until(start + count, process)
            costs += cost
    answers = [json.loads(value) for value in output.values]
    assert [each["id"] for each in answers] == [id_ for id_, _ in events[: len(answers)]]
    pairs = zip(answers[: min(given.in_file, 3 * WARM_UP)], events, strict=False)
    right = [answer["label"] == str(json.loads(value)["label"]) for answer, (_, value) in pairs]
    return statistics.median(costs), statistics.mean(right)


def permuted(events, count):
    result = []
    while len(result) < count:
        letters = "".join(random.Random(len(result)).sample(string.ascii_lowercase, 26))
        cipher = str.maketrans(string.ascii_letters, letters + letters.upper())
        result += [
            event
            | {name: str(event[name]).translate(cipher) for name in ("title", "text") if event.get(name)}
            for event in events
        ]
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--peers", default=sys.executable, help="a Python that has the other programs")
    parser.add_argument("--events", type=int, default=100_000, help="in a round; slower programs get fewer")
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    labelled = labelled_in(given.file) or parser.error("no event has a text and a label")
    given.labels, given.in_file = sorted({str(event["label"]) for event in labelled}), len(labelled)
    count = WARM_UP + given.rounds * given.events
    with bench_for(labelled) as bench:
        for title, repeated in {"as it is": labelled, "with new words": permuted(labelled, count)}.items():
            events = Bench(bench.broker, bench.folder, repeated).events(count)
            print(f"\nThe file repeated {title}\n")
            table("Program", "CPU µs an event", "Times that of stream-cls", "Early accuracy")
            costs = {}
            for name in PROGRAMS:
                costs[name], accuracy = measure(bench, name, events, given)
                row(name, f"{costs[name]:.1f}", f"{costs[name] / costs[OURS]:.1f}", f"{accuracy:.1%}")


if __name__ == "__main__":
    main()
