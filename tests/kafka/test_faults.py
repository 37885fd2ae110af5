"""Real faults of the broker and its topics."""

import contextlib
import functools
import signal
import subprocess
import threading

import pytest
from kafka import OffsetAndMetadata, TopicPartition

from stream_cls.errors import StreamError
from stream_cls.worker import Job
from tests.kafka.broker import LIBRARIES, PRODUCERS, QUICK, Broker, wait_until
from tests.kafka.pipeline import Pipeline
from tests.worker.events import labelled
from tests.worker.running import Running, checkpoint, injected, process, settings

pytestmark = pytest.mark.kafka


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    """A broker of its own, which may be killed, and which makes no topics unasked.

    A lone broker that restarts has no leaders for a moment, and leaves hanging any transaction that it ends
    then. So this one leaves it to the worker to end them.
    """
    options = (
        "--set=auto.create.topics.enable=false",
        "--set=transaction.abort.timed.out.transaction.cleanup.interval.ms=600000",
    )
    with Broker(tmp_path_factory.mktemp("faulty"), *options, *QUICK) as running:
        yield running


@pytest.fixture
def pipeline(broker, tmp_path):
    return Pipeline(broker, tmp_path, kafka__timeout_seconds=2)


@pytest.fixture
def pipelines(broker, tmp_path_factory):
    """One for each library, so that both wait out one fault."""
    return {
        each: Pipeline(broker, tmp_path_factory.mktemp(each), kafka__timeout_seconds=2, kafka__client=each)
        for each in LIBRARIES
    }


def until_outage(running, reason="Kafka at"):
    running.until(lambda: reason in (running.status.unready or ""))


@pytest.mark.parametrize(
    ("library", "target"),
    [
        *(
            ("kafka-python", f"kafka:KafkaProducer.{call}")
            for call in ("flush", "send_offsets_to_transaction", "commit_transaction")
        ),
        ("librdkafka", f"{PRODUCERS['librdkafka']}.flush"),
    ],
)
def test_a_broker_paused_inside_a_transaction(pipeline, broker, monkeypatch, library, target):
    pipeline.changes["kafka__client"] = library
    pipeline.publish(200)
    with contextlib.ExitStack() as pause:
        paused = threading.Event()
        with (
            injected(
                monkeypatch,
                target,
                call=3,
                before=lambda: (pause.enter_context(broker.paused()), paused.set()),
            ),
            pipeline.running() as running,
        ):
            running.until(paused.is_set)
            until_outage(running)
            assert running.status.events <= running.status.predictions + 20  # Only the batch in hand.
            pause.close()
            pipeline.wait_for_end(running)
    pipeline.assert_exactly_once()


def test_a_broker_killed_inside_a_transaction_and_restarted(pipelines, broker, monkeypatch, caplog):
    workers, threads = {}, set(threading.enumerate())

    def kill():
        # A commit returns before its markers are written. Records get in only after that.
        for each, pipeline in pipelines.items():
            sent = functools.partial(broker.records, pipeline.output, "read_uncommitted")
            wait_until(lambda sent=sent, each=each: len(sent()) > workers[each].status.predictions)
        broker.kill()

    both_inside = threading.Barrier(len(pipelines), kill, timeout=120)
    with contextlib.ExitStack() as stack:
        for each, pipeline in pipelines.items():
            pipeline.publish(200)
            stack.enter_context(
                injected(monkeypatch, f"{PRODUCERS[each]}.commit", call=3, before=both_inside.wait)
            )
            workers[each] = pipeline.running()
        for running in workers.values():
            stack.enter_context(running)
        until_outage(workers["kafka-python"], "ECONNREFUSED")
        until_outage(workers["librdkafka"], "refused")
        broker.start()
        for each, running in workers.items():
            running.until_events(200)
            pipelines[each].wait_for_end(running)
    assert "does not answer" in caplog.text
    for pipeline in pipelines.values():
        pipeline.assert_exactly_once()
    wait_until(lambda: not [t for t in set(threading.enumerate()) - threads if "kafka" in t.name.lower()], 30)


def test_a_transaction_that_holds_the_offsets_is_named_and_waited_for(pipelines, broker):
    with broker.producer(transactional_id="other") as other, contextlib.ExitStack() as stack:
        other.init_transactions()
        other.begin_transaction()
        workers = []
        for pipeline in pipelines.values():
            pipeline.publish(20)
            offsets = {TopicPartition(pipeline.input, 0): OffsetAndMetadata(1, "", -1)}
            other.send_offsets_to_transaction(offsets, pipeline.input)
            workers.append((pipeline, stack.enter_context(pipeline.running(kafka__name=pipeline.input))))
        for pipeline, running in workers:
            until_outage(running, f"withholds the offsets of the group {pipeline.input}")
        other.abort_transaction()
        for pipeline, running in workers:
            pipeline.wait_for_end(running)
    for pipeline in pipelines.values():
        pipeline.assert_exactly_once()


def test_an_idle_worker_notices_an_outage_and_sigterm_still_saves(pipelines, broker, quick_processes):
    with contextlib.ExitStack() as stack:
        workers = []
        for each, pipeline in pipelines.items():
            pipeline.publish(20)
            job, flags = pipeline.job(), [f"--set=kafka.client={each}", "--set=kafka.timeout_seconds=2"]
            flags += [
                "--input",
                *job.inputs,
                "--output",
                job.output,
                "--state",
                job.state,
                "--http=127.0.0.1:0",
            ]
            workers.append(stack.enter_context(process("run", *flags, stderr=subprocess.PIPE)))
        for pipeline in pipelines.values():
            pipeline.predictions()
        with broker.paused():
            for worker in workers:
                assert any(b"does not answer" in line for line in worker.stderr)
                worker.send_signal(signal.SIGTERM)
            assert [worker.wait(30) for worker in workers] == [0, 0]
        assert not any(b"Traceback" in worker.stderr.read() for worker in workers)
    assert all(checkpoint(pipeline.state)["clean"] for pipeline in pipelines.values())


def test_a_stop_with_a_batch_in_hand_leaves_it_for_the_next_start(pipeline, broker, monkeypatch):
    pipeline.changes["kafka__client"] = "kafka-python"
    pipeline.publish(100)
    with contextlib.ExitStack() as pause:
        target, paused = "kafka:KafkaProducer.commit_transaction", threading.Event()
        with (
            injected(
                monkeypatch,
                target,
                call=2,
                before=lambda: (pause.enter_context(broker.paused()), paused.set()),
            ),
            pipeline.running() as running,
        ):
            running.until(paused.is_set)
    assert not checkpoint(pipeline.state)["clean"]
    pipeline.run_to_end()
    pipeline.assert_exactly_once()


def test_missing_topics_are_named_and_waited_for(broker, tmp_path, library):
    source, sink = f"{library}-in", f"{library}-out"
    job = Job([broker.url(source)], broker.url(sink), state=tmp_path)
    with Running(job, settings(kafka__timeout_seconds=2, kafka__client=library)) as running:
        for topic in (source, sink):
            until_outage(running, f"the topic {topic} does not exist")
            broker.topic(name=topic)
        broker.publish(source, labelled(0, 5))
        running.until(lambda: running.status.predictions == 5)
    assert len(broker.values(sink, at_least=5)) == 5


def test_added_partitions_are_read_from_their_beginning(pipelines, broker):
    with contextlib.ExitStack() as stack, broker.admin() as admin:
        workers = [(each, stack.enter_context(each.running())) for each in pipelines.values()]
        for pipeline, running in workers:
            pipeline.publish(50)
            pipeline.wait_for_end(running)
            admin.create_partitions({pipeline.input: 5})
            wait_until(lambda topic=pipeline.input: len(admin.describe_topics([topic])[0]["partitions"]) == 5)
            pipeline.publish(50, partition=4)
        for pipeline, running in workers:
            pipeline.wait_for_end(running)
    for pipeline in pipelines.values():
        pipeline.assert_exactly_once()


def test_deleted_records_are_never_skipped_unasked(broker, tmp_path, library):
    pipeline = Pipeline(broker, tmp_path, partitions=1, kafka__client=library)
    pipeline.publish(10)
    pipeline.run_to_end()
    pipeline.publish(20)
    with broker.admin() as admin:
        admin.delete_records({TopicPartition(pipeline.input, 0): 25})
    with pytest.raises(StreamError, match=r"is 10, but it holds 25 to 30.*--skip-ahead"):
        pipeline.run_to_end()
    pipeline.run_to_end(pipeline.job(skip_ahead=True))
    served = [prediction["id"] for prediction in broker.values(pipeline.output, at_least=15)]
    assert served == [f"d{i}" for i in (*range(10), *range(25, 30))]
