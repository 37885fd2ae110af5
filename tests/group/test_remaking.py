"""`undo`, `rebuild` and `erase` in a group, and what they leave in its topics."""

import contextlib
import json

import pytest
from typer.testing import CliRunner

from stream_cls.cli import app
from stream_cls.group import compaction
from stream_cls.settings import changed
from stream_cls.web.follower import Follower, in_shared
from tests.examples_log.desk import Desk, by, knowledge
from tests.group.team import Team
from tests.worker.events import document, labelled
from tests.worker.running import Crash, crash, injected, settings

pytestmark = pytest.mark.kafka

SECRET = {"id": "ticket-quillon", "text": "zarbeck writes that bi1 is wrong", "label": "billing"}


def operate(team, member, *words):
    result = CliRunner().invoke(app, [*words, "--state", str(team.folder / member)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def exported(team, member):
    return [json.loads(line) for line in operate(team, member, "export").splitlines()]


def traces(team):
    """Name the group's topics and files that hold the secret, aborted records included."""
    found = []
    for suffix in ("examples", "documents", "repartition", "dead-letters"):
        records = team.broker.records(f"{team.name}-{suffix}", isolation="read_uncommitted")
        found += [suffix] * any(b"zarbeck" in each.value or b"quillon" in each.value for each in records)
    for path in filter(lambda each: each.is_file(), team.folder.rglob("*")):
        with contextlib.suppress(FileNotFoundError):
            found += [str(path.relative_to(team.folder))] * (b"zarbeck" in path.read_bytes())
    return found


def same_version(team):
    return team.until_version(max(learner.version for learner in team.learners()))


def test_undo_and_rebuild_give_every_worker_the_model_of_a_clean_run(broker, tmp_path):
    good, bad = (
        by("desk", labelled(0, 200)),
        by("intern", [e | {"label": "junk"} for e in labelled(200, 250)]),
    )
    with Team(broker, tmp_path, partitions=2) as team:
        team.start("a", "b")
        team.publish([*good, *bad])
        team.until_version(250)
        assert "removes 50 of the 250" in operate(team, "a", "undo", "--labeller", "intern")
        team.publish([*bad, *by("desk", labelled(250, 300))])
        operate(team, "b", "rebuild", "--set", "features.word_ngrams=1")
        team.predictions(350)
        team.until(lambda: all(learner.serial == 350 for learner in team.learners()))
        team.start("c")  # With the old value among its settings.
        learner, labels = same_version(team), exported(team, "c")
        assert len(team.predictions(350)) == 350
        operate(team, "a", "rollback", "--to", "250")
        team.until(lambda: all("junk" in each.classes.names for each in team.learners()))
        assert same_version(team).settings.features.word_ngrams == 2
    clean = Desk(tmp_path / "clean", features__word_ngrams=1)
    clean.run(labels)
    assert len(labels) == 250 and knowledge(learner)[0] == knowledge(clean.learner)[0]
    assert knowledge(learner)[1]["table"] == knowledge(clean.learner)[1]["table"]


@pytest.mark.long
def test_an_erasure_leaves_no_trace_in_any_topic_and_loses_nothing_else(broker, tmp_path, library):
    shared = {"group__checkpoints": str(tmp_path / "shared"), "group__checkpoint_seconds": 0}
    with Team(
        broker, tmp_path, partitions=2, kafka__client=library, state__checkpoint_seconds=0.5, **shared
    ) as team:
        team.start("a", "b")
        team.publish([*labelled(0, 60), SECRET, SECRET | {"weight": "x"}, b"{unrelated", document(60)[0]])
        team.until_version(61)
        team.until(lambda: any(name.startswith("shared") for name in traces(team)))
        team.stop("b")  # Its checkpoint falls behind the truncation.
        assert {"examples", "documents", "dead-letters"} < set(traces(team))
        assert "as if it had never seen it" in operate(team, "a", "erase", SECRET["id"])
        assert [name for name in traces(team) if not name.startswith(("a/", "b/"))] == []
        team.publish([SECRET, SECRET | {"weight": "x"}])
        team.stop("a")
        for path in (tmp_path / "shared").rglob("*.checkpoint"):
            path.unlink()
        team.start("b", "c")
        team.publish([document(60)[1], {"id": "d0", "retract": True}])
        team.until(lambda: all(learner.serial == 64 for learner in team.learners()))
        assert same_version(team).served_by.model.columns.labels.sum() == 60
        assert {each["id"] for each in exported(team, "c")} == {f"d{i}" for i in range(1, 61)}
        assert len(team.predictions(65)) == 65 and traces(team) == []
        assert [
            each["payload"] for each in broker.values(f"{team.name}-dead-letters") if each["payload"]
        ] == ["{unrelated"]
        follower = Follower(in_shared(team.name, settings(**shared)), lambda base: base)
        team.until(lambda: follower.look() or (follower.learner and follower.learner.serial == 64))


def test_an_erase_event_is_carried_out_through_a_crash(broker, tmp_path, monkeypatch):
    with Team(broker, tmp_path, partitions=1, examples__erase_within_seconds=0) as team:
        running = team.start("a")
        team.publish([*labelled(0, 30), SECRET])
        team.until_version(31)
        with (
            injected(monkeypatch, "stream_cls.group.replica:Replica.proposal", before=crash),
            pytest.raises(Crash),
        ):
            team.publish([{"id": SECRET["id"], "erase": True}])
            running.until(lambda: False)
        team.members.pop("a")
        team.start("a")
        team.until(lambda: traces(team) == [])
        assert len(exported(team, "a")) == 30


def test_a_group_takes_over_its_seeds_log_and_keeps_it_within_the_budget(broker, tmp_path, monkeypatch):
    monkeypatch.setattr(compaction, "LEAST_BYTES", 0)
    seed = Desk(tmp_path / "seed")
    seed.run([*by("desk", labelled(0, 40)), *by("intern", labelled(40, 50)), document(50)[0]])
    with Team(broker, tmp_path, partitions=1, examples__max_mib=0.03) as team:
        team.start("a", group__initial_state=str(seed.state))
        team.publish([document(50)[1], {"id": "d0", "retract": True}, {"id": "d40", "retract": True}])
        team.until_version(53)
        operate(team, "a", "undo", "--labeller", "intern")
        assert {each["id"] for each in exported(team, "a")} == {f"d{i}" for i in (*range(1, 40), 50)}
        assert team.until_version(54).served_by.model.columns.labels.sum() == 40

        team.publish(labelled(100, 400))
        replica = team.members["a"].worker.runtime._replica
        team.until(lambda: replica.learner.serial == 353 and replica.extent.size < 0.03 * 2**20)
        team.until(lambda: broker.records(f"{team.name}-examples")[0].offset == replica.extent.offset > 0)
        team.start("b", job={"change_settings": True}, shadows={"nb": {"model": {"kind": "naive_bayes"}}})
        team.until(
            lambda: all("nb" in e.candidates and not e.candidates["nb"].is_late for e in team.learners())
        )
        learner, kept = same_version(team), len(exported(team, "b"))
        assert 100 < kept < 300 and learner.served_by.model.columns.labels.sum() == 340
        assert learner.candidates["nb"].model.columns.labels.sum() == kept

        worker = team.members["a"].worker
        worker._configure = lambda base: changed(base, {"model.frozen": True})
        worker.reload()
        team.until(lambda: all(each.frozen for each in team.learners()))
