"""`kafka.start`, and history that is learned but not published."""

import json
import shutil
import time
from datetime import UTC, datetime

import pytest

from stream_cls.errors import SettingsError
from stream_cls.group import history
from stream_cls.settings import load_settings
from tests.group.team import Team
from tests.kafka.broker import PRODUCER, PRODUCERS
from tests.worker.events import document, labelled, read_lines
from tests.worker.running import Crash, crash, injected

pytestmark = pytest.mark.kafka

ALONE, HOUR = {"group": None}, 3_600_000
SMALL_POLLS = {"max_poll_records": 20}


def publish_at(team, events, moment, topic=0):
    with team.broker.producer() as producer:
        for event in events:
            producer.send(
                team.inputs[topic], json.dumps(event).encode(), event["id"].encode(), timestamp_ms=moment
            )
        producer.flush()


def hours_ago(hours):
    moment = int(1000 * time.time()) - int(hours * HOUR)
    return moment, datetime.fromtimestamp(moment / 1000, UTC).isoformat()


def documents(start, stop):
    return [document(i)[0] for i in range(start, stop)]


def served(team, count):
    return sorted((int(each["id"][1:]), each["model_version"]) for each in team.predictions(count))


@pytest.mark.parametrize(("library", "job"), [("kafka-python", ALONE), ("librdkafka", {})])
def test_now_is_the_first_start_and_not_each(broker, tmp_path, library, job):
    with Team(broker, tmp_path, partitions=2, kafka={"client": library, "start": "now"}) as team:
        team.publish(labelled(0, 10))
        team.start("a", job=job)
        team.stop("a")  # With nothing read, and so nothing committed.
        team.publish(documents(10, 14))
        team.start("a" if job else "new disk", job=job)
        assert served(team, 4) == [(i, 0) for i in range(10, 14)]


@pytest.mark.parametrize(("library", "job"), [("kafka-python", {}), ("librdkafka", ALONE)])
def test_a_time_starts_at_the_first_record_of_that_time(broker, tmp_path, library, job):
    moment, text = hours_ago(1)
    with Team(broker, tmp_path, partitions=3, kafka={"client": library, "start": text}) as team:
        publish_at(team, labelled(0, 10), moment - 1)
        publish_at(team, documents(10, 12), moment)  # So one partition at least has nothing that late.
        team.start("a", job=job)
        assert served(team, 2) == [(10, 0), (11, 0)]


def test_a_lone_worker_learns_history_through_a_crash_and_a_lost_state(
    broker, tmp_path, monkeypatch, library
):
    kafka = {"client": library, "start": "now", "learn_history": True, "consumer_options": SMALL_POLLS}
    with Team(broker, tmp_path, partitions=2, kafka=kafka, review__share=1) as team:
        job = ALONE | {"review": broker.url(reviews := broker.topic())}
        team.publish([b"{oops", *labelled(0, 100), *documents(100, 105)])
        with injected(monkeypatch, f"{PRODUCERS[library]}.commit", call=2, after=crash), pytest.raises(Crash):
            team.start("a", job=job).until(lambda: False)
        team.members.pop("a")
        publish_at(team, documents(105, 110), hours_ago(1)[0])  # Older than the history, by their times.
        shutil.copytree(tmp_path / "a", tmp_path / "b")

        running = team.start("a", job=job)
        assert served(team, 5) == [(i, 100) for i in range(105, 110)]
        team.publish([document(i)[1] for i in (100, 105)])
        running.until(lambda: running.worker.runtime.learner.version == 102)
        report = running.worker.report().model
        team.stop("a")
        assert (running.status.predictions, sum(running.worker.published.by_class.values())) == (5, 5)
        assert report.accuracy["served"] in (0, 1)  # Of the one answer that was both published and labelled.
        assert [letter["payload"] for letter in read_lines(tmp_path / "a/dead-letters.jsonl")] == ["{oops"]
        assert sorted(each["id"] for each in broker.values(reviews)) == [f"d{i}" for i in range(105, 110)]

        team.publish(documents(110, 111))
        team.start("new disk", job=job | {"relearn": True})
        assert served(team, 6)[5:] == [(110, 102)]


def test_a_state_that_is_lost_amid_history_publishes_none_of_it(broker, tmp_path, monkeypatch):
    kafka = {"start": "now", "learn_history": True, "consumer_options": SMALL_POLLS}
    with Team(broker, tmp_path, partitions=1, kafka=kafka) as team:
        team.publish(labelled(0, 60))
        with injected(monkeypatch, f"{PRODUCER}.commit", after=crash), pytest.raises(Crash):
            team.start("a", job=ALONE).until(lambda: False)
        team.members.pop("a")
        team.publish(documents(60, 61))
        team.start("new disk", job=ALONE | {"relearn": True})
        assert served(team, 1) == [(60, 60)]


def test_an_input_that_is_added_starts_at_its_own_now(broker, tmp_path):
    output = tmp_path / "out.jsonl"
    with Team(broker, tmp_path, partitions=1, kafka={"start": "now", "learn_history": True}) as team:
        job = ALONE | {"output": str(output)}
        team.publish(labelled(0, 5))
        team.start("a", job=job).until_events(5)
        team.stop("a")
        team.inputs.append(broker.topic())
        team.publish(labelled(5, 8), topic=1)
        team.publish(documents(8, 9))
        team.start("a", job=job).until_events(4)
    assert [(each["id"], each["model_version"]) for each in read_lines(output)] == [("d8", 8)]


def test_a_group_publishes_once_it_has_learned_its_history(broker, tmp_path, monkeypatch, library):
    monkeypatch.setattr(history, "SETTLE_SECONDS", 1.5)
    moment, text = hours_ago(1)
    kafka = {"client": library, "start": text, "learn_history": True, "consumer_options": SMALL_POLLS}
    with Team(broker, tmp_path, partitions=2, inputs=2, kafka=kafka) as team:
        publish_at(team, documents(0, 120), moment - 2 * HOUR)
        publish_at(team, [document(i)[1] for i in range(120)], moment - HOUR, topic=1)
        publish_at(team, documents(120, 130), moment)
        team.start("a").until_events(20)
        team.stop("a")
        team.changes["kafka"] = {"client": library}  # The start is the group's now.
        team.start("b", "c")
        assert served(team, 10) == [(i, 120) for i in range(120, 130)]
        assert team.members["b"].worker.report().model.accuracy["served"] is None


def test_a_group_takes_over_the_history_that_its_seed_had_left(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(history, "SETTLE_SECONDS", 1.0)
    kafka = {"start": "now", "learn_history": True, "consumer_options": SMALL_POLLS}
    with Team(broker, tmp_path, partitions=1) as team:
        team.publish(labelled(0, 60))
        seed = team._running("seed", ALONE, {"kafka": kafka})
        with injected(monkeypatch, f"{PRODUCER}.commit", after=seed.worker.stop):
            seed.worker.run()
        assert seed.status.learned == 20
        team.publish(documents(60, 61))
        team.start("a", group__initial_state=str(tmp_path / "seed"))
        assert served(team, 1) == [(60, 60)]


def test_a_start_in_the_future_is_refused(broker, tmp_path):
    team = Team(broker, tmp_path, partitions=1, kafka__start=hours_ago(-1)[1])
    assert "has not come yet" in team.refusal("a", ALONE)


def test_a_start_is_read_as_people_write_it():
    def start_time(*assignments):
        return load_settings(assignments=[f"kafka.{each}" for each in assignments]).kafka.start_time

    for text in ("2026-03-14", "2026-03-14 00:00", "2026-03-14T00:00:00Z", "2026-03-14T01:00+01:00"):
        assert start_time(f"start={text}") == 1_773_446_400_000
    with pytest.raises(SettingsError, match="beginning, now, or a time"):
        start_time("start=latest")
    with pytest.raises(SettingsError, match=r"needs a kafka\.start"):
        start_time("learn_history=true")
