"""Events of one id meet in order of record time, in whichever partitions they came."""

import contextlib
import itertools
import random

import msgspec
import numpy as np
import pytest
from kafka.partitioner import murmur2

from stream_cls.batch import LEARN, UNLEARN, Answers, Strings
from stream_cls.decode import Decoder
from stream_cls.errors import StateError
from stream_cls.group import watermarks
from stream_cls.group.answered import Answered
from stream_cls.group.entries import SEED_SERIALS, first_place
from stream_cls.group.handover import handover_of
from stream_cls.group.messages import Forwarded, Watermark, decode_message, tasks_of
from stream_cls.group.tasks import Task
from stream_cls.join import Join, MemoryStore
from tests.decode.decoding import records_of
from tests.group.tasks_in_process import NOW, Cluster
from tests.group.test_formats import STORED
from tests.worker.running import settings

DAY = 86_400_000
START = NOW - 400 * DAY


def decoded(events, chosen):
    return Decoder(chosen).decode(records_of(events))[0]


def entries(cluster):
    """Return each id's examples in their order."""
    taught = [
        (each.id, each.actions, each.parts, each.label, each.previous_label) for each in cluster.examples
    ]
    return sorted(taught, key=lambda each: each[0])


def deal_out(cluster, store, join, seed=""):
    for batch in handover_of(store, join, len(cluster.inputs), 1, seed):
        for task, value in batch:
            cluster.repartition[task].append(value)


def test_an_id_goes_where_javas_producer_puts_it():
    ids = ["é📱ticket-0123456789"[:size] for size in range(1, 20)]
    expected = [(murmur2(each.encode()) & 0x7FFFFFFF) % 1009 for each in ids]
    assert tasks_of(Strings.of(ids), 1009).tolist() == expected


@pytest.mark.parametrize("seed", range(2))
def test_any_partitions_speeds_and_rebalances_teach_what_one_task_does(tmp_path, seed):
    rng, history = random.Random(seed), []
    for i in range(200):
        id_, label = f"d{i // 8 + rng.randrange(3)}", {"label": rng.choice("ab")}
        text = {"text": f"the same six words of {id_} {rng.choice(['', 'edited'])}"}
        event = rng.choice([text, text | label, label, label, {"retract": True}])
        history.append((START + i * DAY // 10, {"id": id_, **event}))
    inputs = [[], [], []]
    for each in history:
        rng.choice(inputs).append(each)
    one, many = Cluster(tmp_path, settings(), [history]), Cluster(tmp_path, settings(), inputs)
    one.assign([0])
    one.settle()
    for _ in range(12):
        many.assign(*rng.choice([([0], [1], [2]), ([0, 1], [2]), ([0], [1, 2])]))
        for _ in range(6):
            rng.choice(many.workers).turn(most=rng.choice([3, 10]), room=rng.choice([1, 1000, 10_000]))
    many.settle()
    assert entries(many) == entries(one) and len(one.examples) > 50
    assert sorted(each.payload for each in many.letters) == sorted(each.payload for each in one.letters)


def test_a_fast_worker_neither_expires_documents_nor_runs_far_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr(watermarks, "LEAD_BYTES", 100_000)
    documents = [(START + i * DAY, {"id": f"d{i}", "text": "words"}) for i in range(180)]
    labels = [(time + DAY // 24, {"id": event["id"], "label": "a"}) for time, event in documents]
    labels.insert(0, (START, {"id": "stray", "label": "a"}))
    cluster = Cluster(tmp_path, settings(join__max_age_days=30), [documents, labels])
    cluster.assign([0], [1])
    for _ in range(20):
        cluster.workers[0].turn()
    assert 0 < cluster.offsets[0] < 180
    cluster.settle()
    assert len(cluster.examples) == 180
    assert [(each.reason, each.source) for each in cluster.letters] == [("unmatched_label", "in/1:0")]


def test_a_partition_keeps_its_order_when_its_times_step_back(tmp_path):
    events = [{"id": "a", "text": "words"}, *({"id": "a", "label": label} for label in "abc")]
    cluster = Cluster(tmp_path, settings(), [[(NOW - i * DAY, each) for i, each in enumerate(events)], []])
    cluster.assign([0], [1])
    for _ in events:
        cluster.workers[0].turn(most=1)
    cluster.settle()
    assert [each.label for each in cluster.examples] == ["a", "b", "c"]


def test_an_idle_group_falls_silent(tmp_path):
    cluster = Cluster(tmp_path, settings(), [[(NOW, {"id": "a", "text": "words", "label": "a"})], []])
    cluster.assign([0], [1])
    sizes = []
    for _ in range(2):
        for worker in cluster.workers * 10:
            worker.turn()
        sizes.append(sum(map(len, cluster.repartition.values())))
    assert sizes[0] == sizes[1] and len(cluster.examples) == 1


def test_documents_in_format_1_meet_their_labels_in_any_task(tmp_path):
    late = [{"id": "b", "label": "account"}, {"id": "a", "label": "billing"}, {"id": "d", "text": "win"}]
    cluster = Cluster(tmp_path, settings(), [[(NOW, event)] for event in late])
    with contextlib.closing(Task(tmp_path / "old", settings())) as task:
        task.take_in(records_of([(STORED / f"documents-{n}.msgpack").read_bytes() for n in range(2)]))
        for _ in range(2):  # As after a crash before the commit.
            deal_out(cluster, task.join.store, task.last_commit.join)
    cluster.assign([0], [1], [2])
    cluster.settle()
    assert entries(cluster) == [
        ("a", UNLEARN | LEARN, ["Invoice", "charged twice"], "billing", "refunds"),
        ("b", LEARN, ["", "cannot sign in"], "account", ""),
        ("d", LEARN, ["", "win"], "spam", ""),
    ]
    assert [each.previous for each in cluster.examples if each.id == "a"] == [first_place(3)]


def test_stored_messages_open_whole(tmp_path):
    cluster = Cluster(tmp_path, settings(), [[], []])
    stored = STORED.with_name("format-2") / "repartition.msgpack"
    handover, forwarded, watermark = msgspec.msgpack.decode(stored.read_bytes())
    assert decode_message(watermark, "here") == Watermark(tasks=[1], time=NOW, asks=True)
    cluster.repartition[0] += [handover, forwarded]
    cluster.assign([0, 1])
    cluster.settle()
    assert entries(cluster) == [
        ("a", LEARN, ["", "charged twice"], "billing", ""),
        ("b", LEARN, ["Écran", "cassé"], "repair", ""),
    ]
    assert [(each.weight, each.served_classes, each.served_confidence) for each in cluster.examples] == [
        (2, [7], 0.5),
        (1, [9], 0.25),
    ]


def test_only_the_founders_seed_counts_and_its_fields_keep_their_names(tmp_path):
    before, now = settings(features__fields=["x", "y"]), settings(features__fields=["y", "z"])
    cluster = Cluster(tmp_path, now, [[(NOW, {"id": "a", "label": "new"})], []], seed="founder")
    for seed in ("rival", "founder"):
        join = Join(before, MemoryStore())
        event = {"id": "a", "text": seed, "x": "1", "y": "2", "label": "old"}
        join.remember(join.plan(decoded([event], before)), Answers.blank(1, 1))
        deal_out(cluster, join.store, join.snapshot(), seed)
    cluster.assign([0], [1])
    cluster.settle()
    assert entries(cluster) == [("a", UNLEARN | LEARN, ["", "founder", "2", ""], "new", "old")]
    assert cluster.examples[0].previous == SEED_SERIALS + 1


def test_events_sent_before_a_change_of_fields_keep_those_that_are_left(tmp_path):
    before = settings(features__fields=["x", "y"])
    events = decoded([{"id": "a", "text": "words", "x": "1", "y": "2", "label": "b"}], before)
    message = Forwarded.of(Answered.of(events, Answers.blank(1, 1), np.array([NOW])), ["x", "y"])
    cluster = Cluster(tmp_path, settings(features__fields=["y", "z"]), [[]])
    cluster.repartition[0].append(msgspec.msgpack.encode(message))
    cluster.assign([0])
    cluster.settle()
    assert entries(cluster) == [("a", LEARN, ["", "words", "2", ""], "b", "")]


def test_a_foreign_record_stops_the_task_and_is_named(tmp_path):
    cluster = Cluster(tmp_path, settings(), [[]])
    cluster.repartition[0].append(b"stray")
    cluster.assign([0])
    with pytest.raises(StateError, match="repartition/0:0 was not written by this group"):
        cluster.settle()


def live(cluster, arrivals, turns):
    """Let events arrive as the clock runs, 100 ms a turn. Return the most turns that one was left unread."""
    longest = 0
    for turn in range(turns):
        now = NOW + 100 * turn
        for partition, event in arrivals(turn):
            cluster.inputs[partition].append((now, event))
        cluster.clock = itertools.repeat(now)
        for worker in cluster.workers:
            worker.turn()
        unread = (
            each[at][0] for each, at in zip(cluster.inputs, cluster.offsets, strict=True) if at < len(each)
        )
        longest = max(longest, (now + 100 - min(unread, default=now + 100)) // 100)
    return longest


def test_a_worker_whose_clock_is_behind_does_not_backdate_a_correction(tmp_path):
    cluster = Cluster(tmp_path, settings(), [[], []])
    cluster.assign([0], [1])
    cluster.workers[1].skew = -5000
    arrivals = {0: [(0, {"id": "a", "text": "w"})], 10: [(0, {"id": "a", "label": "wrong"})]}
    arrivals[40] = [(1, {"id": "a", "label": "right"})]
    live(cluster, lambda turn: arrivals.get(turn, ()), 200)
    cluster.assign()
    assert [each.label for each in cluster.examples] == ["wrong", "right"]


def test_forwarded_events_do_not_keep_a_worker_from_its_input(tmp_path):
    cluster = Cluster(tmp_path, settings(), [[], [], []])
    cluster.assign([0], [1], [2])
    events = ({"id": str(i), "text": "w", "label": "x"} for i in itertools.count())
    assert live(cluster, lambda turn: [(n % 3, next(events)) for n in range(9)], 60) <= 1
    cluster.assign()
    assert len(cluster.examples) > 450
