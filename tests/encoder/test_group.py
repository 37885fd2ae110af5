import pytest

from stream_cls.group.committer import GroupCommitter
from tests.encoder.examples import MODEL
from tests.group.team import Team, differences
from tests.worker.events import labelled
from tests.worker.running import Running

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


def test_a_worker_that_inherits_the_encoder_keeps_its_batches_short(broker, tmp_path, monkeypatch):
    sizes, has_read = [], GroupCommitter.has_read

    def measuring(ledger, records):
        sizes.append(len(records.places))
        has_read(ledger, records)

    monkeypatch.setattr(GroupCommitter, "has_read", measuring)
    with Team(broker, tmp_path, partitions=1) as team:
        team.start("founder", features__encoder=MODEL, encoder__max_tokens=12)
        team.stop("founder")
        team.publish([{"text": "hello"}] * 150)
        with Running(team.job("heir"), lambda inherited: inherited) as heir:
            heir.until_events(150)
    assert max(sizes) == 100
