"""A group on a broker whose policy for new topics is that of a managed service."""

import pytest
from kafka import TopicPartition

from tests.group.team import Team
from tests.kafka.broker import wait_until
from tests.worker.events import labelled

pytestmark = pytest.mark.kafka


@pytest.fixture
def team(broker, tmp_path):
    if not broker.has_policy:
        pytest.skip("this test needs javac")
    with Team(broker, tmp_path, partitions=1, group__checkpoints=str(tmp_path / "shared")) as team:
        team.name = f"managed-{team.name}"
        yield team


def test_a_group_works_with_records_of_1_mb_that_are_kept_for_90_days(broker, team, library):
    """In JSON a control character takes six bytes, so these would fill a record soonest."""
    sizes = [42_000, 42_000, 42_000, 64_000, 64_000, 70_000]
    events = [{"id": f"long{i}", "text": "word " + "\x01" * size} for i, size in enumerate(sizes)]
    team.publish([*events, *({"id": each["id"], "label": "long"} for each in events[:-1])])
    team.start("a", kafka__client=library)
    team.until_version(5)
    assert [each["id"] for each in team.predictions(5)] == [each["id"] for each in events[:-1]]
    [letter] = broker.values(f"{team.name}-dead-letters", 1)
    assert (letter["reason"], letter["source"]) == ("too_large", f"{team.inputs[0]}/0:5")
    assert f"max.message.bytes of the topic {team.name}-documents is 1000000" in letter["detail"]


def test_the_limit_that_stops_a_group_is_named(team, library):
    team.changes["kafka__client"] = library
    assert "unless group.checkpoints" in team.refusal("a", group__checkpoints="")
    assert "90 days, and must be -1 or twice join.max_age_days" in team.refusal("a", join__max_age_days=60)
    team.name += "-tiny"
    refusal = team.refusal("b")
    assert "262144 bytes at most" in refusal and "max.message.bytes=1000000 at the least" in refusal


def test_documents_that_retention_took_are_named_with_the_way_on(broker, team):
    documents, repartition = f"{team.name}-documents", f"{team.name}-repartition"
    team.start("a")
    for count in (1, 2):
        team.publish(labelled(count - 1, count))
        team.until_version(count)
    team.stop("a")
    with broker.admin() as admin:
        admin.delete_records({TopicPartition(documents, 0): broker.records(documents)[-1].offset})
        assert "if its retention.ms took them" in team.refusal("a")
        admin.delete_topics([documents, repartition])
        wait_until(lambda: not {documents, repartition} & set(admin.list_topics()))
    team.publish(labelled(2, 3))
    team.start("a")
    assert [(each["id"], each["model_version"]) for each in team.predictions(3)][2:] == [("d2", 2)]
