"""A real broker from tools/kafka, and plain ways to use it that share no code with the product."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
import uuid
from pathlib import Path

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from kafka.admin import ConfigResource, ConfigResourceType, OffsetSpec

LIBRARIES = ("kafka-python", "librdkafka")
PRODUCERS = {
    "kafka-python": "stream_cls.streams.kafka.python_client:PythonProducer",
    "librdkafka": "stream_cls.streams.kafka.native_client:NativeProducer",
}
PRODUCER = PRODUCERS["librdkafka"]  # Of a test that names no client.
TOOL = [sys.executable, str(Path(__file__).parents[2] / "tools" / "kafka")]

# A broker waits a little for more to write at once. For a test that is only delay.
QUICK = (
    "--set=controller.quorum.append.linger.ms=0",
    "--set=group.coordinator.append.linger.ms=0",
    "--set=add.partitions.to.txn.retry.backoff.ms=2",
    "--set=metadata.max.idle.interval.ms=0",
    "--set=log.index.size.max.bytes=65536",
)


def wait_until(condition, seconds=60):
    """A look that connects anew is dear, so it rests about as long as each took."""
    deadline = (began := time.monotonic()) + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(min(0.02 + time.monotonic() - began, 0.25))
        began = time.monotonic()
    return result


class Broker:
    REPLICAS = 1
    environment = None  # Of the tool, if not this process's.

    def __init__(self, folder, *options):
        self.folder, self._options = folder, (*options, "--set=group.min.session.timeout.ms=1000")

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.address = self._tool("start", self.folder, *self._options).splitlines()[-1]

    def kill(self):
        self._signal(signal.SIGKILL)
        self._tool("stop", self.folder)  # Returns once the process is gone.

    @contextlib.contextmanager
    def paused(self):
        self._signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal(signal.SIGCONT)

    def url(self, topic, listener="PLAINTEXT"):
        return f"kafka://127.0.0.1:{json.loads((self.folder / 'ports.json').read_text())[listener]}/{topic}"

    def admin(self):
        return contextlib.closing(KafkaAdminClient(bootstrap_servers=self.address, retry_backoff_ms=5))

    def producer(self, **options):
        return KafkaProducer(bootstrap_servers=self.address, linger_ms=20, retry_backoff_ms=5, **options)

    def topic(self, partitions=1, name=None, **configs):
        name = name or f"topic-{uuid.uuid4().hex[:8]}"
        layout = {"num_partitions": partitions, "replication_factor": self.REPLICAS, "configs": configs}
        with self.admin() as admin:
            admin.create_topics({name: layout}, wait_for_metadata=True)
        return name

    def configure(self, topic, **configs):
        def applied():
            found = admin.describe_configs([ConfigResource(ConfigResourceType.TOPIC, topic)])["topic"][topic]
            return all(found.get(name, {}).get("value") == value for name, value in configs.items())

        with self.admin() as admin:
            admin.alter_configs([ConfigResource(ConfigResourceType.TOPIC, topic, configs)])
            wait_until(applied)

    def publish(self, topic, events, partition=None, **options):
        """Publish events keyed by their ids, and bytes as they are."""
        with self.producer(**options) as producer:
            sent = [producer.send(topic, *_value_and_key(event), partition=partition) for event in events]
            producer.flush()
            assert all(future.get(30) for future in sent)

    @contextlib.contextmanager
    def reader(self, topic, isolation="read_committed"):
        options = {"isolation_level": isolation, "auto_offset_reset": "earliest", "fetch_max_wait_ms": 20}
        with KafkaConsumer(bootstrap_servers=self.address, retry_backoff_ms=5, **options) as consumer:
            partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            yield consumer, partitions

    def ends(self, topic):
        """Return the offset after each partition's last record."""
        with self.admin() as admin:
            numbers = range(len(admin.describe_topics([topic])[0]["partitions"]))
            found = admin.list_partition_offsets(
                {TopicPartition(topic, n): OffsetSpec.LATEST for n in numbers}
            )
        return {partition: each.offset for partition, each in found.items()}

    def records(self, topic, isolation="read_committed"):
        """Return all that a reader can see now."""
        with self.reader(topic, isolation) as (consumer, partitions):
            ends, found = consumer.end_offsets(partitions), []
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                found += [record for batch in consumer.poll(50, 10_000).values() for record in batch]
        return sorted(found, key=lambda record: (record.partition, record.offset))

    def values(self, topic, at_least=0):
        [records] = wait_until(lambda: [found] if len(found := self.records(topic)) >= at_least else None)
        return [json.loads(record.value) for record in records]

    def console_consumer(self, topic, count):
        """Read with Kafka's own Java client."""
        options = ["--from-beginning", "--isolation-level", "read_committed", "--max-messages", count]
        where = ["--bootstrap-server", self.address, "--topic", topic, "--timeout-ms", 60_000]
        return self._tool("tool", "consumer.ConsoleConsumer", *where, *options).splitlines()

    def _signal(self, number):
        os.kill(int((self.folder / "pid").read_text()), number)

    def _tool(self, *arguments):
        return subprocess.run(
            [*TOOL, *map(str, arguments)], check=True, stdout=subprocess.PIPE, text=True, env=self.environment
        ).stdout


def _value_and_key(event):
    if isinstance(event, bytes):
        return event, None
    return json.dumps(event).encode(), event["id"].encode() if "id" in event else None
