#!/usr/bin/env python3
"""Measure stream-cls on a real one-node Kafka, with each client, on a file of events.

    cpu       CPU an event from topic to topic exactly once, beside a bare transactional loop and file to file
    latency   from produced to visible, exactly once and at least once
    group     CPU of a prediction and of a label in a group, and the capacity that follows from them
    accuracy  online accuracy of three workers on six partitions, beside a single worker's

The file holds JSON Lines, plain or gzipped, with `text` and `label`, and is repeated as needed under new
ids. CPU is that of the measured process alone, with all its threads, after it has started and warmed
up. Run this on a quiet machine, in an environment that has the project's test dependencies.
"""

import argparse
import contextlib
import gzip
import itertools
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
import urllib.request
import uuid
from pathlib import Path

sys.path.pop(0)  # This file would hide the library of the same name.
sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

import confluent_kafka
import kafka
import numpy as np
import psutil

from stream_cls.settings import Settings
from stream_cls.worker import Job, Worker
from tests.kafka.broker import LIBRARIES, Broker, wait_until
from tests.programs import free_address

PARTS = ("cpu", "latency", "group", "accuracy")
WARM_UP = 2000
PREDICTION = b"x" * 150
LATENCY_TARGETS = {"exactly_once": 100, "at_least_once": 20}  # Milliseconds, at the 99th percentile.
BUSY = 0.7  # The share of a core that the plan gives each worker.


class Bench:
    def __init__(self, broker, folder, events):
        self.broker, self.folder, self._events = broker, folder, events
        self.producer = confluent_kafka.Producer(
            {"bootstrap.servers": broker.address, "partitioner": "murmur2_random", "linger.ms": 0}
            | {"log_level": 0, "queue.buffering.max.messages": 0, "socket.nagle.disable": True}
        )

    def events(self, count, start=0, without=()):
        """Return (id, JSON) pairs."""
        chosen = enumerate(itertools.islice(itertools.cycle(self._events), start, start + count), start)
        kept = (({k: v for k, v in event.items() if k not in without}, str(i)) for i, event in chosen)
        return [(id_, json.dumps(event | {"id": id_}).encode()) for event, id_ in kept]

    def publish(self, topic, events):
        for id_, value in events:
            self.producer.produce(topic, value, id_)
        assert self.producer.flush(120) == 0

    def exchange(self, source, sink, events, rate):
        """Publish at a rate, and return each prediction with the seconds until a reader saw it."""
        options = {"group.id": "bench", "enable.auto.commit": False, "fetch.wait.max.ms": 100}
        reader = confluent_kafka.Consumer({"bootstrap.servers": self.broker.address, **options})
        with contextlib.closing(reader):
            partitions = reader.list_topics(sink, 30).topics[sink].partitions
            reader.assign([confluent_kafka.TopicPartition(sink, number, 0) for number in partitions])
            reader.poll(0.5)
            sent, seen, started = [], [], time.monotonic()
            while len(seen) < len(events):
                while len(sent) < min(len(events), (time.monotonic() - started) * rate):
                    self.producer.produce(source, *events[len(sent)][::-1])
                    sent.append(time.monotonic())
                if (message := reader.poll(0.001)) is not None:
                    seen.append((message.value(), time.monotonic()))
                assert time.monotonic() < sent[-1] + 120 if sent else True, "predictions are missing"
        self.producer.flush(120)
        served = ((json.loads(value), at) for value, at in seen)
        return [(prediction, at - sent[int(prediction["id"])]) for prediction, at in served]

    @contextlib.contextmanager
    def workers(self, count, source, sink, *flags):
        with contextlib.ExitStack() as stack:
            started = [stack.enter_context(Process(self, source, sink, flags)) for _ in range(count)]
            for each in started:
                each.until("ready", 1)
            yield started


class Process(subprocess.Popen):
    def __init__(self, bench, source, sink, flags):
        self.address = free_address()
        command = [sys.executable, "-m", "stream_cls", "run", "--http", self.address, "--set=log.level=error"]
        command += [f"--input={bench.broker.url(source)}", f"--output={bench.broker.url(sink)}"]
        super().__init__([*command, f"--state={bench.folder / uuid.uuid4().hex}", *flags])

    def __exit__(self, *_):
        self.terminate()
        self.wait()

    def until(self, metric, value):
        """Scrape seldom, since each scrape costs the worker CPU too."""
        while self._read(metric) < value:
            assert self.poll() is None, "the worker ended"
            time.sleep(0.25)

    def _read(self, metric):
        with contextlib.suppress(OSError), urllib.request.urlopen(f"http://{self.address}/metrics") as page:
            return next(
                float(line.split()[1]) for line in page if line.startswith(f"stream_cls_{metric} ".encode())
            )
        return 0


@contextlib.contextmanager
def cpu_of(*processes, count):
    """Give a list that then holds each process's CPU microseconds for one of `count` events."""
    watched, costs = [psutil.Process(each.pid) for each in processes], []
    before = [sum(each.cpu_times()[:2]) for each in watched]
    yield costs
    costs += [(sum(each.cpu_times()[:2]) - b) * 1e6 / count for each, b in zip(watched, before, strict=True)]


@contextlib.contextmanager
def held(*processes):
    """Let a backlog build up, so that it is read in full batches. A pause must be shorter than a session."""
    for each in processes:
        psutil.Process(each.pid).suspend()
    try:
        yield
    finally:
        for each in processes:
            psutil.Process(each.pid).resume()


def bare_python_loop(address, source, sink, done):
    shared = {"bootstrap_servers": address, "metrics_enabled": False, "retry_backoff_ms": 5}
    reading = {"isolation_level": "read_committed", "enable_auto_commit": False, "max_poll_records": 2000}
    consumer, partition = kafka.KafkaConsumer(**shared, **reading), kafka.TopicPartition(source, 0)
    producer = kafka.KafkaProducer(**shared, transactional_id=sink, linger_ms=20, batch_size=256 << 10)
    producer.init_transactions()
    consumer.assign([partition])
    consumer.seek(partition, 0)
    while True:
        if messages := consumer.poll(100).get(partition):
            producer.begin_transaction()
            for message in messages:
                producer.send(sink, PREDICTION, message.key, partition=0)
            offsets = {partition: kafka.OffsetAndMetadata(messages[-1].offset + 1, "", -1)}
            producer.send_offsets_to_transaction(offsets, sink)
            producer.commit_transaction()
            done.value += len(messages)


def bare_native_loop(address, source, sink, done):
    shared = {"bootstrap.servers": address, "retry.backoff.ms": 5}
    reading = {"group.id": sink, "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    consumer = confluent_kafka.Consumer(shared | reading)
    producer = confluent_kafka.Producer(
        shared | {"transactional.id": sink, "linger.ms": 20, "batch.size": 256 << 10}
    )
    producer.init_transactions()
    consumer.assign([confluent_kafka.TopicPartition(source, 0, 0)])
    while True:
        if messages := consumer.consume(10_000, 0.1):
            producer.begin_transaction()
            for message in messages:
                message.value()
                producer.produce(sink, PREDICTION, message.key(), 0)
            offsets = [confluent_kafka.TopicPartition(source, 0, messages[-1].offset() + 1)]
            producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
            producer.commit_transaction()
            done.value += len(messages)


def bare_cost(bench, client, warm, events):
    source, sink, context = bench.broker.topic(), bench.broker.topic(), multiprocessing.get_context("spawn")
    loop, done = (
        bare_native_loop if client == "librdkafka" else bare_python_loop,
        context.Value("q", 0, lock=False),
    )
    process = context.Process(target=loop, args=(bench.broker.address, source, sink, done))
    process.start()
    try:
        bench.publish(source, warm)
        wait_until(lambda: done.value == len(warm))
        with cpu_of(process, count=len(events)) as costs:
            with held(process):
                bench.publish(source, events)
            wait_until(lambda: done.value == len(warm) + len(events), 600)
    finally:
        process.kill()
    return costs[0]


def file_cost(bench, warm, events):
    """Subtract a run over the warm-up alone, the first of which loads the kernels."""
    seconds = []
    for part in (warm, warm, warm + events):
        (bench.folder / "in").write_bytes(b"".join(value + b"\n" for _, value in part))
        job, started = (
            Job(
                [str(bench.folder / "in")],
                str(bench.folder / uuid.uuid4().hex),
                state=bench.folder / uuid.uuid4().hex,
            ),
            time.process_time(),
        )
        Worker(job, Settings()).run()
        seconds.append(time.process_time() - started)
    return (seconds[2] - seconds[1]) * 1e6 / len(events)


def cpu(bench, given):
    warm, events = bench.events(WARM_UP), bench.events(given.events, WARM_UP)
    on_file = file_cost(bench, warm, events)
    print(f"\nCPU µs an event, over {len(events):,} events with ids\n")
    table("Client", "Topic to topic", "Bare loop", "File to file", "Ratio to their sum (at most 1.25)")
    for client in given.client:
        source, sink = bench.broker.topic(), bench.broker.topic()
        with bench.workers(1, source, sink, f"--set=kafka.client={client}") as [worker]:
            bench.publish(source, warm)
            worker.until("predictions_total", len(warm))
            with cpu_of(worker, count=len(events)) as costs:
                with held(worker):
                    bench.publish(source, events)
                worker.until("predictions_total", len(warm) + len(events))
        bare = bare_cost(bench, client, warm, events)
        row(
            client,
            *(f"{cost:.1f}" for cost in (costs[0], bare, on_file)),
            f"{costs[0] / (bare + on_file):.2f}",
        )


def latency(bench, given):
    warm = given.rate * 2
    events = bench.events(warm + int(given.rate * given.seconds))
    print(f"\nProduced to visible in ms, at {given.rate:,} events a second for {given.seconds:g} s\n")
    table("Client", "Guarantee", "p50", "p90", "p99", "Longest", "Target for p99")
    for client, (guarantee, target) in itertools.product(given.client, LATENCY_TARGETS.items()):
        source, sink = bench.broker.topic(), bench.broker.topic()
        with bench.workers(
            1, source, sink, f"--set=kafka.client={client}", f"--set=kafka.guarantee={guarantee}"
        ):
            served = bench.exchange(source, sink, events, given.rate)
        delays = [1000 * seconds for prediction, seconds in served if int(prediction["id"]) >= warm]
        row(client, guarantee, *(f"{each:.1f}" for each in np.percentile(delays, (50, 90, 99, 100))), target)


def group_costs(bench, client, count):
    """Two workers on one partition: one owns it, and the other only learns."""
    source, sink = bench.broker.topic(), bench.broker.topic()
    flags = f"--set=kafka.client={client}", f"--group={sink}", "--set=group.session_seconds=20"
    with bench.workers(2, source, sink, *flags) as workers:
        bench.publish(source, bench.events(WARM_UP))
        for worker in workers:
            worker.until("model_version", WARM_UP)
        documents, labels = (
            bench.events(count, WARM_UP, without) for without in (["label"], ["title", "text"])
        )
        stages = []
        for events in (documents, labels):
            with cpu_of(*workers, count=count) as costs:
                with held(*workers):
                    bench.publish(source, events)
                while committed(bench, sink) < WARM_UP + (len(stages) + 1) * count:
                    assert all(worker.poll() is None for worker in workers), "a worker ended"
                    time.sleep(0.1)
                for worker in workers if stages else ():
                    worker.until("model_version", WARM_UP + count)
            stages.append(costs)
    owner = int(np.argmax(stages[0]))
    learning = stages[1][1 - owner]
    return stages[0][owner], stages[1][owner] - learning, learning


def committed(bench, group):
    with bench.broker.admin() as admin:
        return sum(commit.offset for commit in admin.list_group_offsets(group)[group].values())


def group(bench, given):
    costs = {client: group_costs(bench, client, given.events) for client in given.client}
    print(f"\nCPU µs in a group, over {given.events:,} documents and then their labels\n")
    table("Client", "P: a prediction", "J: a label, joined and sent", "L: a label, learned")
    for client, own in costs.items():
        row(client, *(f"{cost:.1f}" for cost in own))
    print(f"\nCalculated, not measured: documents a second, with each worker {BUSY:.0%} busy on one core\n")
    shares = (0, 0.01, 0.1, 1)
    table("Client", "Workers", *(f"{share:.0%} labelled" for share in shares), "Ceiling, labels a second")
    for (client, (p, j, each)), workers in itertools.product(costs.items(), (10, 100)):
        rates = (BUSY * 1e6 / ((p + share * j) / workers + share * each) for share in shares)
        row(client, workers, *(f"{float(f'{rate:.2g}'):,.0f}" for rate in (*rates, BUSY * 1e6 / each)))


def accuracy(bench, given):
    events = bench.events(min(given.events, given.in_file))
    truths = [str(json.loads(value)["label"]) for _, value in events]
    print(f"\nOnline accuracy over {len(events):,} labelled documents, at {given.rate:,} a second\n")
    table("Client", "Workers", "Accuracy", "Earlier labels not yet learned, mean")
    for client, count in [(given.client[0], 1), *((client, 3) for client in given.client)]:
        source, sink = bench.broker.topic(6), bench.broker.topic(6)
        flags = [f"--set=kafka.client={client}", *[f"--group={sink}"] * (count > 1)]
        with bench.workers(count, source, sink, *flags):
            served = bench.exchange(source, sink, events, given.rate)
        right = [each["label"] == truths[int(each["id"])] for each, _ in served]
        unlearned = [int(each["id"]) - each["model_version"] for each, _ in served]
        row(client, count, f"{np.mean(right):.2%}", f"{np.mean(unlearned):.0f}")


def table(*heads):
    row(*heads)
    row(*["---"] * len(heads))


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def labelled_in(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        found = (json.loads(line) for line in file if line.strip())
        return [
            event
            for event in found
            if str(event.get("text") or "").strip() and event.get("label") not in (None, "")
        ]


@contextlib.contextmanager
def bench_for(events):
    # As Kafka's own start script has it. The tests' small heap stops the broker for 1% of the time.
    os.environ.setdefault("KAFKA_HEAP_OPTS", "-Xmx1G -Xms1G -XX:+UseG1GC -XX:MaxGCPauseMillis=20")
    with tempfile.TemporaryDirectory() as folder, Broker(Path(folder, "broker")) as broker:
        yield Bench(broker, Path(folder), events)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--part", action="append", choices=PARTS, help="by default, all but accuracy")
    parser.add_argument("--client", action="append", choices=LIBRARIES, help="by default, both")
    parser.add_argument(
        "--events", type=int, default=200_000, help="for CPU; accuracy takes the file at most once"
    )
    parser.add_argument("--rate", type=int, default=1000, help="events a second, for latency and accuracy")
    parser.add_argument("--seconds", type=float, default=30, help="of each run for latency")
    given = parser.parse_args()
    events = labelled_in(given.file) or parser.error("the file has no event with a text and a label")
    given.client, given.in_file = given.client or LIBRARIES, len(events)
    with bench_for(events) as bench:
        for part in given.part or PARTS[:3]:
            {"cpu": cpu, "latency": latency, "group": group, "accuracy": accuracy}[part](bench, given)


if __name__ == "__main__":
    main()
