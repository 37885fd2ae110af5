"""Workers share the partitions and one model, and learn what a single worker would."""

import json
import logging
import random

import pytest
from kafka import TopicPartition

from stream_cls.engine.reporting import report_of
from stream_cls.group.processing import Processor
from stream_cls.streams.interface import Outage
from stream_cls.worker import Job, Worker
from tests.engine.feedback import troubled
from tests.engine.test_answered import counts_given
from tests.group.team import Team, differences
from tests.kafka.broker import PRODUCERS, wait_until
from tests.worker.events import LABELS, as_lines, document, labelled
from tests.worker.running import checkpoint, injected, settings
from tests.worker.test_notices import notice_levels

pytestmark = pytest.mark.kafka


def ids(predictions):
    return sorted(int(prediction["id"][1:]) for prediction in predictions)


def alone(folder, events, **changes):
    """Return the learner of a single worker that was given the events."""
    (folder / "alone.jsonl").write_bytes(as_lines(events))
    worker = Worker(
        Job([str(folder / "alone.jsonl")], str(folder / "alone-out"), state=folder / "alone"),
        settings(**changes),
    )
    worker.run()
    return worker.runtime.learner


def test_documents_follow_their_partitions_to_new_owners(broker, tmp_path, library):
    pairs = [document(i) for i in range(300)]
    with Team(broker, tmp_path, inputs=2, kafka__client=library) as team:
        team.start("a", "b")
        team.until(lambda: all(each.worker.runtime.tasks.owned for each in team.members.values()))
        team.publish([doc for doc, _ in pairs[:100]])
        team.publish([label for _, label in pairs[:100]] + [label for _, label in pairs[250:]], topic=1)
        team.until_version(100)
        team.publish([doc for doc, _ in pairs[100:250]])
        team.predictions(250)
        first = list(team.members.values())
        team.stop("a")
        team.stop("b")
        team.start("c", "d")
        team.publish([label for _, label in pairs[:250]], topic=1)  # A hundred of them are repeats.
        team.publish([doc for doc, _ in pairs[250:]])
        report = report_of(team.until_version(300))
        served = team.predictions(300)
        statuses = [each.status for each in (*first, *team.members.values())]
        team.until(lambda: sum(status.learned for status in statuses) == 300)
    assert ids(served) == list(range(300))
    assert sum(status.predictions for status in statuses) == 300 and all(s.predictions for s in statuses[:2])
    right = sum(prediction["label"] == pairs[int(prediction["id"][1:])][1]["label"] for prediction in served)
    assert right > 100 and report.accuracy["served"] == pytest.approx(right / 300)


def test_answered_counts_follow_their_partition_and_notices_warn(broker, tmp_path, monkeypatch, caplog):
    levels = notice_levels(monkeypatch, caplog)
    counts, pairs = counts_given(monkeypatch), [document(i) for i in range(30)]
    with Team(broker, tmp_path, partitions=1) as team:
        team.publish([doc for doc, _ in pairs[:20]])
        team.start("a")
        team.predictions(20)
        team.stop("a")
        team.publish([pairs[20][0], pairs[0][1], *(doc for doc, _ in pairs[21:]), pairs[1][1], pairs[2][1]])
        team.start("b")
        team.until_version(3)
    assert counts[-3:] == [21, 9, 0]  # The others are from warming up.
    assert levels() == {logging.WARNING}


@pytest.mark.parametrize("changes", [{}, {"model__multi_label": True}])
def test_corrections_and_retractions_leave_the_model_of_a_single_worker(broker, tmp_path, changes):
    """One partition fixes the order. Some corrections are in their label's batch, and some come later."""
    rng, events = random.Random(0), []
    for i in range(1500):
        events.append(labelled(i, i + 1)[0] | {"weight": rng.choice([0.3, 1])})
        if i % 4 == 0:
            change = rng.choice([{"retract": True}, {"label": rng.choice(LABELS)}])
            events.append({"id": f"d{rng.randrange(i + 1)}", **change})
    events.append({"id": "large", "text": "é\n" * 130_000, "label": "billing"})
    if changes:
        events = [
            {("labels" if k == "label" else k): ([v] if k == "label" else v) for k, v in e.items()}
            for e in events
        ]
    single = alone(tmp_path, events, **changes)
    with Team(broker, tmp_path, partitions=1, **changes) as team:
        team.publish(events[:1600])
        team.start("a")
        team.predictions(sum("text" in event for event in events[:1600]))
        team.stop("a")
        team.publish(events[1600:], max_request_size=4 << 20)
        team.start("b")
        learner = team.until_version(single.version)
    ours, theirs = (each.served_by.model.snapshot() for each in (learner, single))
    assert differences(ours, theirs) == []
    assert report_of(learner).window == report_of(single).window


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_commit_in_doubt_loses_and_repeats_nothing(broker, tmp_path, monkeypatch, library, when):
    def lose_the_answer():
        raise Outage("the answer was lost")

    options = {"kafka__client": library, "kafka__consumer_options": {"max_poll_records": 20}}
    with Team(broker, tmp_path, partitions=2, drift__forget=False, **options) as team:
        team.publish(labelled(0, 100) + [document(i)[1] | {"label": "other"} for i in range(100)])
        with injected(monkeypatch, f"{PRODUCERS[library]}.commit", call=3, **{when: lose_the_answer}):
            team.start("a")
            report = report_of(team.until_version(200))
        assert ids(team.predictions(100)) == list(range(100))
    assert {c.label: c.labels_learned for c in report.classes} == dict.fromkeys(LABELS, 0) | {"other": 100}


def test_labels_find_their_documents_whatever_their_partitions(broker, tmp_path, library):
    """Documents go by CRC32 and labels by murmur2. Corrections have no key, and a topic that grows."""
    pairs = [document(i) for i in range(300)]
    with Team(broker, tmp_path, partitions=6, inputs=2, kafka__client=library, drift__forget=False) as team:
        team.inputs.append(broker.topic(2))
        producer = pytest.importorskip("confluent_kafka").Producer({"bootstrap.servers": broker.address})
        team.publish([label for _, label in pairs[:100]], topic=1)
        for doc, _ in pairs:
            producer.produce(team.inputs[0], json.dumps(doc), doc["id"])
        assert producer.flush(30) == 0
        team.start("a", "b")
        team.until(lambda: all(each.worker.runtime.tasks.owned for each in team.members.values()))
        team.publish([label for _, label in pairs[100:]], topic=1)
        assert sum(c.labels_learned for c in report_of(team.until_version(300)).classes) == 300
        with broker.admin() as admin:
            admin.create_partitions({team.inputs[2]: 8})
        wait_until(lambda: team.partitions(team.inputs[2]) == 8)
        team.publish([json.dumps(label | {"label": "other"}).encode() for _, label in pairs], 2, partition=7)
        team.stop("a")
        team.stop("b")
        team.start("c")
        report = report_of(team.until_version(600))
        assert ids(team.predictions(300)) == list(range(300))
        assert broker.records(f"{team.name}-dead-letters") == []
    assert {c.label: c.labels_learned for c in report.classes} == dict.fromkeys(LABELS, 0) | {"other": 300}


def test_dead_letters_and_reviews_go_to_topics_once(broker, tmp_path, monkeypatch):
    reviews = broker.topic()
    with Team(broker, tmp_path, model__max_classes=2, review__share=1) as team:
        letters, job = f"{team.name}-dead-letters", {"review": broker.url(reviews)}
        with monkeypatch.context() as patch:  # This worker ends before it has reported what it refused.
            patch.setattr(Processor, "_report_rejected", lambda _: [])
            team.start("a", job=job)
            broker.publish(f"{team.name}-examples", [b"stray"])
            team.publish([b"{oops", {"id": "asked", "text": "no label"}])
            team.publish([{"id": "a", "text": text, "label": text} for text in ("one", "two", "three")])
            team.until(lambda: len(team.members["a"].worker.runtime._replica.rejected) == 2)
            team.stop("a")
        team.start("a", "b", job=job)
        team.until(lambda: not any(each.worker.runtime._replica.rejected for each in team.members.values()))
        team.until(lambda: sum(each.status.rejected.total() for each in team.members.values()) == 2)
        assert [review["id"] for review in broker.values(reviews, 1)] == ["asked"]
    assert sorted((each["reason"], each["payload"]) for each in broker.values(letters, 3)) == [
        ("invalid_event", "stray"),
        ("invalid_json", "{oops"),
        ("too_many_classes", '{"id":"a","text":"three","label":"three"}'),
    ]


def test_expired_documents_leave_their_topic_and_expired_offsets_do_no_harm(broker, tmp_path):
    changes = {"join__max_mib": 0.05, "state__checkpoint_seconds": 0.05}
    with Team(
        broker, tmp_path, partitions=1, kafka__consumer_options={"max_poll_records": 200}, **changes
    ) as team:
        team.publish([document(i)[0] for i in range(3000)])
        team.start("a")
        team.predictions(3000)
        with broker.reader(f"{team.name}-documents") as (reader, partitions):
            team.until(lambda: reader.beginning_offsets(partitions)[partitions[0]] > 10)
        remembered = team.members["a"].worker.report().join.documents_remembered
        team.stop("a")
        with broker.admin() as admin:
            admin.delete_groups([team.name])
            assert not admin.list_group_offsets(team.name)[team.name]
        assert team.start("b").worker.report().join.documents_remembered == remembered < 1000
        team.publish([document(0)[1], document(2999)[1], document(3000)[0]])
        team.until_version(1)
        assert ids(team.predictions(3001)) == list(range(3001))


def test_a_new_worker_starts_from_the_shared_checkpoint_once_the_log_is_cut(broker, tmp_path):
    sharing = {"group__checkpoints": f"memory://{tmp_path.name}", "group__checkpoint_seconds": 1}
    with Team(broker, tmp_path, state__checkpoint_seconds=0.05) as team:
        team.start("a", **sharing)
        team.stop("a")
        (tmp_path / "a").rename(tmp_path / "old")
        shared = team.start("a", **sharing).worker.runtime._shared
        team.publish(labelled(0, 100))
        team.until(lambda: any(each["engine"]["learner"]["version"] == 100 for each in shared.later_than(0)))
        latest = next(shared.later_than(0))
        assert set(latest["engine"]) == {"learner"} and latest["reviews"] and latest["group"]["settings_hash"]
        with broker.admin() as admin:
            admin.delete_records({TopicPartition(f"{team.name}-examples", 0): latest["group"]["offset"]})
        team.publish(labelled(100, 150))
        team.until_version(150)
        assert "needs a checkpoint from group.checkpoints" in team.refusal("b")
        assert "which now starts at" in team.refusal("old")
        assert team.start("b", **sharing).worker.runtime.learner.version == 150  # Ready means caught up.
        team.until_version(150)


def test_a_single_worker_seeds_a_group(broker, tmp_path):
    with Team(broker, tmp_path, model__kind="logistic") as team:
        team.publish([*labelled(0, 100), *(document(i)[0] for i in range(100, 120))])
        team.start("single", job={"group": None}).until_events(120)
        team.stop("single")
        team.publish([*(document(i)[1] for i in range(100, 120)), *labelled(120, 150)])
        assert "group.initial_state=" in team.refusal("single")
        team.start("a", group__initial_state=str(tmp_path / "single"))
        team.start("b")
        team.until_version(150)
        team.publish([{"id": f"d{i}", "retract": True} for i in range(10)])
        assert sum(c.labels_learned for c in report_of(team.until_version(160)).classes) == 140
        served = team.predictions(150)
    assert ids(served) == list(range(150))
    assert min(p["model_version"] for p in served if int(p["id"][1:]) >= 120) >= 100
    assert checkpoint(tmp_path / "b")["engine"]["learner"]["version"] == 160


def test_every_worker_screens_labels_as_a_single_one_does(broker, tmp_path):
    events = troubled()
    expected = alone(tmp_path, events)
    with Team(broker, tmp_path, partitions=1) as team:
        team.start("a", "b")
        team.publish(events)
        learner = team.until_version(expected.version)
    assert learner.notices.counts == expected.notices.counts and learner.class_drifts > 0
    assert differences(learner.snapshot()["models"], expected.snapshot()["models"]) == []
