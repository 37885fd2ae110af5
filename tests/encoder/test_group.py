import pytest

from tests.encoder.examples import MODEL
from tests.group.team import Team, differences
from tests.worker.events import labelled

pytestmark = pytest.mark.kafka


def test_a_worker_that_joins_late_comes_to_the_same_encoded_model(broker, tmp_path):
    changes = {"features__encoder": MODEL, "encoder__max_tokens": 12, "encoder__budget": 0.5}
    with Team(broker, tmp_path, **changes) as team:
        team.start("a")
        team.publish(labelled(0, 60))
        team.until_version(60)
        team.start("b")
        corrections = [{"id": f"d{i}", "label": "other"} for i in range(10)]
        team.publish([*labelled(60, 100), *corrections, {"id": "d20", "retract": True}])
        team.until(lambda: all(learner.version == 111 for learner in team.learners()))
        assert len(team.predictions(100)) == 100
        learners = team.learners()
    assert 0 < learners[1].served_by.head.labelled_budget.admitted < 111
    # Each worker has its own budget for the documents that it answers.
    assert all("/unlabelled_gate/" in place for place in differences(*(each.snapshot() for each in learners)))
