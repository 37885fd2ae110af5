"""A slow and failing teacher on the real broker. `tools/chaos-teacher` does the same with SIGKILL."""

import time
import zlib
from collections import Counter

import pytest

from stream_cls.state.models import learner_in, read_state
from tests.examples_log.desk import Desk, knowledge
from tests.group.team import Team
from tests.group.test_remaking import exported, operate
from tests.kafka.pipeline import Pipeline
from tests.teacher.server import Raw, Teacher
from tests.teacher.world import CLASSES, asked, documents, truth
from tests.worker.events import labelled
from tests.worker.running import Crash, crash, injected

pytestmark = pytest.mark.kafka


def unreliable(text):
    draw = zlib.crc32(text.encode())
    time.sleep(draw % 7 / 200)
    return Raw(500) if draw % 5 == 0 else truth(text)


@pytest.fixture
def teacher():
    with Teacher(unreliable) as running:
        yield running


def test_crashes_lose_no_prediction_and_repeat_only_calls_in_flight(broker, teacher, tmp_path, monkeypatch):
    own = teacher.settings(share=0.5, concurrency=4)
    pipeline = Pipeline(broker, tmp_path, drift__detector="none", **CLASSES, **own)
    pipeline.events = documents(0, 200)
    broker.publish(pipeline.input, pipeline.events)
    steps = "engine:Engine.process", "state.journal:Journal.append", "state.replies:ReplyFile.record"
    for step, call in zip(steps, (3, 3, 6), strict=True):
        assert len(teacher.asked) == len(set(teacher.asked))
        with (
            injected(monkeypatch, f"stream_cls.{step}", after=crash, call=call),
            pytest.raises(Crash),
            pipeline.running() as running,
        ):
            running.until(lambda: False)
    with pipeline.running(state__checkpoint_seconds=600) as running:
        pipeline.wait_for_end(running)
        said = pipeline.predictions()
        served = knowledge(running.worker.runtime.learner)
        monkeypatch.setattr(running.worker.runtime, "finish", crash)
        running.worker.stop()
        running.join()
        running.error = None
    calls = len(teacher.asked)
    assert Counter(each["id"] for each in said) == Counter(each["id"] for each in pipeline.events)
    assert calls - len(set(teacher.asked)) <= 3 and 60 < len(set(teacher.asked)) <= 104

    pipeline.run_to_end(teacher__url="")  # It replays from the stored replies alone.
    learner = learner_in(read_state(pipeline.state))
    assert (
        knowledge(learner) == served and learner.version == len(asked(said)) and len(teacher.asked) == calls
    )


def test_a_group_shares_its_cap_its_replies_and_their_erasure(broker, teacher, tmp_path):
    own = teacher.settings(share=1, calls_per_hour=50, instructions="Be brief.", concurrency=4)
    team = Team(broker, tmp_path, partitions=2, drift__detector="none", **CLASSES, **own)

    def replies(member):
        return sum(
            bool(each.prompt) for each in team.members[member].worker.runtime._replica.replies.whole().replies
        )

    with team:
        team.start("a", "b")
        team.until(lambda: all(len(each.worker.runtime.tasks.owned) == 1 for each in team.members.values()))
        team.publish(labelled(1000, 1003))
        team.until_version(3)
        events = documents(0, 200)
        team.publish(events[:20])  # Or the quicker worker might use up the cap alone.
        team.predictions(23)
        team.publish(events[20:])
        first = asked(team.predictions(203))
        assert len(teacher.asked) == len(set(teacher.asked)) == 50
        assert all(each.status.teacher.calls for each in team.members.values())
        assert len(teacher.requests[-1]["messages"]) == 8
        assert all("Be brief." in each["messages"][0]["content"] for each in teacher.requests)
        team.until_version(3 + len(first))

        operate(team, "a", "erase", first[0])
        team.stop("a")
        team.stop("b")
        team.start("c")  # From the topic, which the erasure has truncated.
        assert replies("c") == 49
        team.publish([each | {"id": f"copy-{each['id']}"} for each in events if each["id"] in first])
        again = [each for each in asked(team.predictions(203 + len(first))) if each.startswith("copy")]
        assert len(again) > len(first) / 2 and f"copy-{first[0]}" not in again and len(teacher.asked) == 50
        assert {each["id"] for each in exported(team, "c") if each.get("labeller")} == {*first[1:]}


def test_a_group_pays_neither_for_its_seeds_texts_nor_for_a_document_whose_label_waits(broker, tmp_path):
    with Teacher(truth) as teacher:
        own = CLASSES | teacher.settings(share=1, calls_per_hour=11) | {"drift__detector": "none"}
        (seed := Desk(tmp_path / "seed", **own)).run(known := documents(0, 6))
        waiting, *new = documents(6, 16)
        with Team(broker, tmp_path, partitions=2, **own) as team:
            worker = team.start("a", group__initial_state=str(seed.state)).worker
            team.publish([{"id": waiting["id"], "label": "repair"}])
            team.until(lambda: worker.report().join.labels_waiting)
            team.publish([waiting, *({"text": each["text"]} for each in known)])
            team.predictions(7)
            assert len(teacher.asked) == 6 and worker.status.teacher.reused > 0
            team.publish(new)
            team.predictions(16)
            assert len(teacher.asked) == 11  # The seed's calls count in the hour.
