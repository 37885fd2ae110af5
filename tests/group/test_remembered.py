"""A group's workers that are not given the `input` and `join` settings."""

import pytest

from tests.group.team import Team
from tests.worker.running import Running, checkpoint
from tests.worker.test_remembered import LESSON, NAMES, given, run

pytestmark = pytest.mark.kafka


def started(team, member, *assignments):
    return Running(team.job(member), given("group.session_seconds=2", *assignments))


def test_a_worker_with_an_empty_disk_reads_as_the_last_one_did(broker, tmp_path):
    run(tmp_path, [LESSON], *NAMES)
    team = Team(broker, tmp_path, partitions=1)
    with started(team, "a", f"group.initial_state={tmp_path / 'state'}", "join.max_age_days=365") as first:
        first.until(lambda: first.status.unready in (None, "joining the group"))
    with started(team, "a", "input.label_field=label") as again:
        again.until(lambda: again.status.unready in (None, "joining the group"))
    team.publish([{"body": "refund", "label": "billing"}])
    with started(team, "b") as blank:
        blank.until(lambda: blank.status.learned == 1)
    assert blank.worker.settings.join.max_age_days == 365
    assert checkpoint(tmp_path / "b")["settings"]["input"]["text_field"] == "body"
