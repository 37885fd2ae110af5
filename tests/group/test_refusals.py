"""What a group will not work with, and how it says so."""

import itertools
import shutil
from unittest.mock import Mock

import msgspec
import pytest

from stream_cls.errors import SettingsError, StateError
from stream_cls.group.entries import ExamplesEntry, decode_entry
from stream_cls.group.topics import prepare_topics
from stream_cls.settings.process import GroupSettings
from stream_cls.streams.kafka.source import RecordsLost
from stream_cls.worker import Job
from tests.group.team import Team
from tests.kafka.broker import wait_until
from tests.worker.events import labelled

INPUT, OUTPUT = "kafka://127.0.0.1:1/in", "kafka://127.0.0.1:1/out"  # Never connected to.


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"output": "-"}, "must all be topics"),
        ({"dead_letter": "dead.jsonl"}, "must all be topics"),
        ({"output": "kafka://127.0.0.1:2/out"}, "the same brokers"),
        ({"group": "a/b"}, "names topics too"),
        ({"group": ""}, "names topics too"),
        ({"relearn": True}, "does not apply"),
        ({"group": None, "change_settings": True}, "only with --group"),
    ],
)
def test_flags_that_a_group_cannot_honour(flags, message):
    with pytest.raises(SettingsError, match=message):
        Job([INPUT], **{"output": OUTPUT, "group": "g"} | flags)


@pytest.mark.parametrize(
    "entry",
    [
        b'{"format": 3, "type": "new"}',
        b'{"format": 3, "type": "reconfiguration", "settings": {}, "after": 0}',
    ],
)
def test_an_entry_of_a_later_format_is_never_skipped(entry):
    with pytest.raises(StateError, match="g-examples/0:7 has format 3"):
        decode_entry(entry, "g-examples/0:7")


def test_a_damaged_entry_is_never_skipped():
    entry = msgspec.json.encode(ExamplesEntry("author", [], []))
    with pytest.raises(StateError, match=r"g-examples/0:7 is a damaged entry.*truncated"):
        decode_entry(entry[:-1], "g-examples/0:7")


@pytest.mark.parametrize(("setting", "expected"), [(0, 3), (2, 2)])
def test_a_groups_topics_are_replicated_like_its_input(setting, expected):
    made = {}

    def create(topic, layout, replicas, trial=False):
        made.update({} if trial else {topic: (layout, replicas)})

    admin = Mock(replicas=lambda topic: [3, 4] if topic == "in" else [], create=create)
    admin.layout = lambda topic: made[topic][0] if topic in made else None
    chosen = GroupSettings(replication_factor=setting)
    prepare_topics(Mock(admin=lambda: admin), "g", ["in"], chosen, dead_letters=True)
    assert [replicas for _, replicas in made.values()] == [expected] * 4


@pytest.mark.kafka
def test_topics_that_cannot_serve(broker, tmp_path, library):
    team = Team(broker, tmp_path, kafka__client=library)
    broker.topic(2, f"{team.name}-examples", **{"cleanup.policy": "compact", "max.message.bytes": "999999"})
    refusal = team.refusal("a")
    for fault in (
        "partitions is 2 and must be 1",
        "cleanup.policy is compact",
        "max.message.bytes",
        "retention.ms",
    ):
        assert fault in refusal


@pytest.mark.kafka
def test_workers_and_directories_that_do_not_belong(broker, tmp_path):
    with Team(broker, tmp_path) as team:
        team.start("a")
        team.stop("a")
        assert "belongs to a worker of a group" in team.refusal("a", {"group": None})
        assert "kafka.guarantee" in team.refusal("a", kafka__guarantee="at_least_once")
        assert "the group's own" in team.refusal("a", {"output": broker.url(f"{team.name}-examples")})
        assert "began without a seed" in team.refusal("a", group__initial_state="somewhere")
        team.inputs.append(broker.topic(3))
        assert "give --input for just those" in team.refusal("a")
    with Team(broker, tmp_path / "other") as other:
        other.start("a")
        other.publish(labelled(0, 10))
        other.until_version(10)
        shutil.copytree(tmp_path / "a", other.folder / "b")
        assert "was not learned from the records" in other.refusal("b")
        broker.publish(f"{other.name}-examples", [{"format": 3}])
        wait_until(lambda: other.members["a"].error)
        assert "upgrade stream-cls" in str(other.members.pop("a").error)


def test_a_gap_in_the_repartition_topic_ends_a_worker_only_if_no_later_commit_explains_it(broker, tmp_path):
    gap = RecordsLost("records were deleted", 5)
    with Team(broker, tmp_path, partitions=1) as team:
        running = team.start("a")
        forwarded, gaps = running.worker.runtime.committer._forwarded, iter([gap])
        read = forwarded.read

        def reading(*arguments):
            if error := next(gaps, None):
                raise error
            return read(*arguments)

        forwarded.read = reading
        team.publish(labelled(0, 10))
        team.until_version(10)
        gaps = itertools.repeat(gap)
        running.join(30)
        assert isinstance(running.error, StateError) and "still needs them" in str(running.error)
        running.error = None
