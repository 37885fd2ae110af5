"""An operator's changes reach every worker through the log."""

import pytest

from stream_cls.engine.commands import Drop, Merge, Promote
from stream_cls.errors import StateError
from stream_cls.state.models import earlier_model
from tests.group.team import Team, differences
from tests.worker.events import document, labelled
from tests.worker.running import checkpoint, command

pytestmark = pytest.mark.kafka


def test_commands_change_every_model_and_a_failing_one_stops_nobody(broker, tmp_path):
    with Team(broker, tmp_path, shadows={"plain": {"model": {"kind": "naive_bayes"}}}) as team:
        team.start("a", "b")
        team.publish(labelled(0, 100))
        team.until_version(100)
        state = tmp_path / "a"
        done = command("classes", "rename", "billing", "Money", "--state", state, text=True)
        assert "version is now 101" in done.stdout, done.stderr
        with team.site("a") as site:
            for order in (Merge("account", "repair"), Promote("plain")):
                site.execute(order)
            with pytest.raises(StateError, match="there is no class 'nonsense'"):
                site.execute(Drop("nonsense"))
        lost_race = {
            "type": "change",
            "format": 1,
            "command": {"type": "merge", "label": "account", "into": "repair"},
        }
        broker.publish(f"{team.name}-examples", [lost_race])
        team.publish(labelled(100, 110))
        team.start("c")
        learner = team.until_version(113)
        assert (sorted(learner.classes.names), learner.serving) == (["Money", "repair"], "plain")
    answer = command("predict", "--state", tmp_path / "c", "bi1 bi2 bi3", text=True)
    assert "Money" in answer.stdout, answer.stderr


def test_a_rollback_reaches_a_worker_that_starts_from_nothing(broker, tmp_path, library):
    with Team(broker, tmp_path, kafka__client=library) as team:
        team.start("a")
        team.publish(labelled(0, 100))
        team.until_version(100)
        team.stop("a")  # A clean stop keeps a model.
        good = checkpoint(tmp_path / "a")["engine"]["learner"]["models"]["blend"]["model"]
        team.start("b")
        team.publish([event | {"label": "wrong"} for event in labelled(100, 150)])
        team.until_version(150)
        with team.site("a") as site:
            assert site.roll_back(earlier_model(tmp_path / "a", site.learner, None)) == 151
        team.publish([{"id": "d120", "retract": True}])  # Its label is no longer there to take back.
        team.start("c")
        learner = team.until_version(152)
    assert "wrong" not in learner.classes.names
    assert set(differences(good, learner.served_by.model.snapshot())) <= {"/ledger/serials", "/ledger/shares"}


def test_other_settings_are_refused_unless_they_are_to_change_for_all(broker, tmp_path):
    with Team(broker, tmp_path) as team:
        team.start("a")
        team.publish(labelled(0, 50))
        team.until_version(50)
        changing = {"change_settings": True}
        assert "model.frozen is true here and false there" in team.refusal("b", model__frozen=True)
        assert "model.kind" in team.refusal("b", changing, model__kind="logistic")
        team.start("b", job=changing, model__frozen=True, prediction__top=1)
        team.until(lambda: all(learner.settings.model.frozen for learner in team.learners()))
        team.publish(labelled(50, 100))
        team.until(lambda: all(each.worker.report().model.window == 100 for each in team.members.values()))
        team.until_version(50)
        later = [p for p in team.predictions(100) if int(p["id"][1:]) >= 50]
        assert {len(prediction["probabilities"]) for prediction in later} == {1}
        team.start("c", job=changing)
        team.publish([document(0)[1] | {"label": "other"}])
        team.until_version(51)
