#!/usr/bin/env python3
"""CPU an event in each format, from topic to topic exactly once, on a real one-node Kafka.

The file holds JSON Lines, plain or gzipped, with `text` and `label`, and is repeated as needed under new
ids. confluent-kafka's serialisers write the records. CPU is that of the worker alone, after it has warmed
up, and is the median of several rounds. It fails if Avro takes more than twice what JSON does.
"""

import argparse
import gzip
import json
import statistics
import sys
import tempfile
from pathlib import Path

sys.path.pop(0)  # The file beside this one would hide the library `kafka`.
sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from tests.decode.registry import Registry
from tests.decode.serialisers import serialiser
from tests.kafka.broker import LIBRARIES, Broker
from tools.bench.kafka import WARM_UP, Bench, cpu_of, held

MOST_FOR_AVRO = 2.0
CASES = {  # The input's format, and the predictions'.
    "JSON": (None, "json"),
    "Avro": ("avro", "json"),
    "Avro, in and out": ("avro", "avro"),
    "Protobuf": ("protobuf", "json"),
    "JSON Schema": ("json", "json"),
}


def cost(bench, client, records, *assignments):
    source, sink = bench.broker.topic(), bench.broker.topic()
    flags = [f"--set={each}" for each in (f"kafka.client={client}", *assignments)]
    with bench.workers(1, source, sink, *flags) as [worker]:
        bench.publish(source, records[:WARM_UP])
        worker.until("predictions_total", WARM_UP)
        with cpu_of(worker, count=len(records) - WARM_UP) as costs:
            with held(worker):
                bench.publish(source, records[WARM_UP:])
            worker.until("predictions_total", len(records))
    return costs[0]


def measure(bench, registry, given):
    """Print each client's table, and return the highest ratio for Avro."""
    records = {None: bench.events(WARM_UP + given.events)}
    for kind in filter(None, dict(CASES.values())):
        serialise = serialiser(registry, kind, 1, topic=kind)
        records[kind] = [(id_, serialise(json.loads(value))) for id_, value in records[None]]
    ratios = []
    for client in given.client or LIBRARIES:
        costs = {name: [] for name in CASES}
        for _ in range(given.rounds):
            for name, (kind, output) in CASES.items():
                own = ["input.format=registry", f"registry.url={registry.url}"] if kind else []
                costs[name].append(cost(bench, client, records[kind], *own, f"prediction.format={output}"))
        medians = {name: statistics.median(each) for name, each in costs.items()}
        print(f"\n| {client} | µs an event | Over JSON |\n| --- | --: | --: |")
        for name, median in medians.items():
            print(f"| {name} | {median:.1f} | {median / medians['JSON']:.2f} |", flush=True)
        ratios.append(medians["Avro"] / medians["JSON"])
    return max(ratios)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--client", action="append", choices=LIBRARIES, help="by default, both")
    parser.add_argument("--events", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    with (gzip.open if given.file.suffix == ".gz" else open)(given.file, "rt", encoding="utf-8-sig") as file:
        found = (json.loads(line) for line in file if line.strip())
        events = [
            {"text": e["text"], "label": str(e["label"])} for e in found if e.get("text") and "label" in e
        ]
    if not events:
        parser.error("the file has no event with a text and a label")
    with (
        tempfile.TemporaryDirectory() as folder,
        Broker(Path(folder, "broker")) as broker,
        Registry() as registry,
    ):
        ratio = measure(Bench(broker, Path(folder), events), registry, given)
    if ratio > MOST_FOR_AVRO:
        sys.exit(f"Avro takes {ratio:.2f} times the CPU of JSON")


if __name__ == "__main__":
    main()
