"""Crashes at each step of the commit order, and state that does not match the offsets."""

import shutil

import pytest
from kafka import OffsetAndMetadata, TopicPartition

from stream_cls.errors import StateError
from stream_cls.streams.interface import Outage
from stream_cls.worker import Job, Worker
from tests.kafka.broker import PRODUCER, PRODUCERS
from tests.kafka.pipeline import Pipeline
from tests.worker.events import as_lines, document, labelled, read_lines
from tests.worker.running import Crash, checkpoint, crash, injected, settings

pytestmark = pytest.mark.kafka

INSIDE_A_COMMIT = {
    "kafka-python": [
        f"kafka:KafkaProducer.{call}" for call in ("send_offsets_to_transaction", "commit_transaction")
    ],
    "librdkafka": [f"{PRODUCERS['librdkafka']}.{call}" for call in ("flush", "commit")],
}
JOURNAL = "stream_cls.state.journal:Journal"
SAVE = "stream_cls.state.directory:StateDirectory.save"


@pytest.fixture
def pipeline(broker, tmp_path):
    return Pipeline(broker, tmp_path)


def crash_at(pipeline, monkeypatch, step, when="after", call=3, job=None, **changes):
    with (
        injected(monkeypatch, step, call=call, **{when: crash}),
        pytest.raises(Crash),
        pipeline.running(job, **changes) as running,
    ):
        running.until(lambda: False)


def lose_the_answer():
    raise Outage("the answer was lost")


@pytest.mark.parametrize(
    ("library", "checkpoint_seconds"), [("kafka-python", 0.001), ("kafka-python", 600), ("librdkafka", 600)]
)
def test_a_crash_before_or_after_any_step_loses_and_repeats_nothing(
    pipeline, monkeypatch, library, checkpoint_seconds
):
    pipeline.changes["kafka__client"] = library
    steps = ["stream_cls.worker.local:LocalRuntime._process", f"{JOURNAL}.append"]
    steps += INSIDE_A_COMMIT[library]
    checkpoint_steps = [SAVE, "stream_cls.join:Join.release", f"{JOURNAL}.keep"]
    for step in steps + (checkpoint_steps if checkpoint_seconds < 1 else []):
        for when in ("before", "after"):
            pipeline.publish(100)
            crash_at(pipeline, monkeypatch, step, when, 2, state__checkpoint_seconds=checkpoint_seconds)
    pipeline.run_to_end()
    pipeline.assert_exactly_once()
    assert len(pipeline.broker.records(pipeline.output, "read_uncommitted")) > len(pipeline.events)


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_crash_around_the_very_first_commit(pipeline, monkeypatch, when):
    pipeline.publish(100)
    crash_at(pipeline, monkeypatch, f"{PRODUCER}.commit", when, call=1)
    pipeline.run_to_end()
    pipeline.assert_exactly_once()


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_commit_in_doubt_is_repeated_only_if_it_did_not_happen(pipeline, monkeypatch, library, when):
    pipeline.publish(100)
    with injected(monkeypatch, f"{PRODUCERS[library]}.commit", call=2, **{when: lose_the_answer}):
        assert pipeline.run_to_end(kafka__client=library).status.predictions == 100
    pipeline.assert_exactly_once()


def test_replay_is_silent_to_topics_and_rewrites_files(pipeline, monkeypatch, broker):
    reviews = broker.topic()
    job = pipeline.job(review=broker.url(reviews))
    broker.publish(pipeline.input, [b"{oops"], partition=0)
    broker.publish(pipeline.input, [document(i)[0] for i in range(200)], partition=0)
    crash_at(pipeline, monkeypatch, f"{PRODUCER}.commit", call=8, job=job, review__share=1)
    assert pipeline.run_to_end(job, review__share=1).status.predictions < 100
    assert [letter["payload"] for letter in read_lines(pipeline.state / "dead-letters.jsonl")] == ["{oops"]
    for topic in (pipeline.output, reviews):
        assert [line["id"] for line in broker.values(topic, at_least=200)] == [f"d{i}" for i in range(200)]


def test_replay_uses_the_settings_that_were_served_with(broker, tmp_path, monkeypatch):
    pipeline = Pipeline(broker, tmp_path, partitions=1)
    pipeline.publish(60)
    crash_at(pipeline, monkeypatch, f"{PRODUCER}.commit")
    broker.publish(pipeline.input, [{"words": "under a new name"}])
    pipeline.run_to_end(input__text_field="words")
    assert broker.values(pipeline.output, at_least=61)[-1]["model_version"] == 60


def test_the_journal_reaches_back_to_the_checkpoint_before(pipeline, caplog):
    for _ in range(2):
        pipeline.publish(100)
        pipeline.run_to_end()
    max((pipeline.state / "checkpoints").iterdir()).write_bytes(b"cut")
    pipeline.publish(100)
    pipeline.run_to_end()
    assert "using the checkpoint before it" in caplog.text
    pipeline.assert_exactly_once()


def test_the_journal_does_not_grow(pipeline):
    for _ in range(3):
        pipeline.publish(20, partition=0)
        pipeline.run_to_end()
    assert (pipeline.state / "journal").read_bytes().count(b"\n") == 1


@pytest.mark.parametrize(("flag", "version"), [("relearn", 60), ("skip_ahead", 0)])
def test_a_lost_state_is_refused_until_a_flag_says_what_to_do(pipeline, flag, version):
    pipeline.publish(60)
    pipeline.run_to_end()
    shutil.rmtree(pipeline.state)
    with pytest.raises(StateError, match=r"another state directory.*--relearn.*--skip-ahead"):
        pipeline.run_to_end()
    pipeline.run_to_end(pipeline.job(**{flag: True}))
    pipeline.publish(1)
    pipeline.run_to_end()
    served = {prediction["id"]: prediction for prediction in pipeline.predictions()}
    assert (len(pipeline.predictions()), served["d60"]["model_version"]) == (61, version)


def test_a_restored_backup_is_refused_and_can_relearn_the_gap(broker, tmp_path):
    pipeline, backup = Pipeline(broker, tmp_path, partitions=1), tmp_path / "backup"
    pipeline.publish(40)
    pipeline.run_to_end()
    shutil.copytree(pipeline.state, backup)
    pipeline.publish(40)
    pipeline.run_to_end()
    pipeline.publish(40)
    with pytest.raises(StateError, match="another copy of this state"):
        pipeline.run_to_end(pipeline.job(state=backup))
    pipeline.run_to_end(pipeline.job(state=backup, relearn=True))
    pipeline.assert_exactly_once()


def test_offsets_moved_by_a_tool_are_noticed(pipeline, broker):
    pipeline.publish(30)
    pipeline.run_to_end(kafka__name=pipeline.output)
    with broker.admin() as admin:
        admin.alter_group_offsets(
            pipeline.output, {TopicPartition(pipeline.input, 0): OffsetAndMetadata(0, "", -1)}
        )
    with pytest.raises(StateError, match="or a tool"):
        pipeline.run_to_end()


def test_expired_offsets_give_way_to_the_state(pipeline, broker):
    pipeline.publish(30)
    pipeline.run_to_end()
    with broker.admin() as admin:
        admin.delete_groups([checkpoint(pipeline.state)["commit"]["group"]])
    pipeline.publish(30)
    pipeline.run_to_end()
    pipeline.assert_exactly_once()


def test_a_fenced_twin_stops_and_spoils_nothing(pipeline, monkeypatch, library):
    pipeline.changes["kafka__client"] = library
    pipeline.publish(50)
    pipeline.run_to_end()
    shutil.copytree(pipeline.state, twin := pipeline.folder / "twin")
    pipeline.publish(50)

    def let_the_twin_run():
        pipeline.run_to_end(pipeline.job(state=twin))

    with (
        injected(monkeypatch, f"{PRODUCERS[library]}.commit", before=let_the_twin_run),
        pytest.raises(StateError, match="another worker has taken over"),
    ):
        pipeline.run_to_end()
    pipeline.publish(50)
    pipeline.run_to_end(pipeline.job(state=twin))
    pipeline.assert_exactly_once()


def test_at_least_once_may_repeat_predictions_but_learns_once(broker, tmp_path, monkeypatch, library):
    pipeline = Pipeline(
        broker, tmp_path, partitions=1, kafka__guarantee="at_least_once", kafka__client=library
    )
    for step, when in [
        (f"{JOURNAL}.append", "after"),
        ("stream_cls.streams.kafka.source:KafkaSource.commit", "after"),
        (f"{PRODUCERS[library]}.flush", "before"),
    ]:
        pipeline.publish(40)
        crash_at(pipeline, monkeypatch, step, when, call=1)
    pipeline.run_to_end()
    served = [(p["id"], p["model_version"]) for p in pipeline.predictions()]
    assert len(served) > 120
    assert set(served) == {(f"d{i}", i) for i in range(120)}


def test_a_topic_into_a_file_holds_each_prediction_once(pipeline, monkeypatch, library):
    pipeline.changes["kafka__client"] = library
    job = pipeline.job(output=str(sink := pipeline.folder / "out"))
    pipeline.publish(200)
    crash_at(
        pipeline,
        monkeypatch,
        "stream_cls.streams.files:FileSink.write",
        job=job,
        state__checkpoint_seconds=0.001,
    )
    pipeline.run_to_end(job)
    assert [p["model_version"] for p in read_lines(sink)] == list(range(200))
    assert len({p["id"] for p in read_lines(sink)}) == 200


def test_a_file_into_a_topic_loses_nothing(pipeline, monkeypatch, broker, library):
    (source := pipeline.folder / "in").write_bytes(as_lines(labelled(0, 50)))
    job = Job([str(source)], broker.url(pipeline.output), state=pipeline.state)
    with injected(monkeypatch, f"{PRODUCERS[library]}.flush", before=crash), pytest.raises(Crash):
        Worker(job, settings(kafka__client=library)).run()
    Worker(job, settings(kafka__client=library)).run()
    assert [p["model_version"] for p in broker.values(pipeline.output)][-50:] == list(range(50))
