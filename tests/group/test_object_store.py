"""Shared checkpoints in a real S3-compatible server. CI does not install one, so there these are skipped."""

import importlib.util
import os
import shutil
import uuid

import fsspec
import pytest
from kafka import TopicPartition

from stream_cls.group.shared import SharedCheckpoints
from stream_cls.settings.process import GroupSettings
from stream_cls.state.checkpoint_file import write_checkpoint
from tests.group.object_store import KEY, SECRET, ObjectStore
from tests.group.team import Team
from tests.worker.events import labelled

pytestmark = pytest.mark.skipif(
    not (shutil.which("minio") and importlib.util.find_spec("s3fs")),
    reason="these tests need MinIO's server, `minio`, and the extra s3",
)


@pytest.fixture
def store(tmp_path, monkeypatch):
    """Workers find it as the manual says, and see none of the user's own AWS settings."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setitem(fsspec.config.conf, "s3", {"skip_instance_cache": True})
    with ObjectStore(tmp_path) as running:
        for name, value in {
            "AWS_ENDPOINT_URL": running.endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_MAX_ATTEMPTS": "1",
        }.items():
            monkeypatch.setenv(name, value)
        running.files().mkdir("models")
        yield running


def team_in(bucket, broker, folder):
    sharing = {"group__checkpoints": f"s3://{bucket}/shared", "group__checkpoint_seconds": 0}
    return Team(broker, folder, partitions=1, state__checkpoint_seconds=0.05, **sharing)


def cut_at_a_shared_checkpoint(team, version):
    """Delete the examples that such a checkpoint has learned, so that nothing else can give them."""
    shared = SharedCheckpoints(team.name, GroupSettings(checkpoints=team.changes["group__checkpoints"]))
    found = []

    def is_shared():
        found[:] = [each for each in shared.later_than(0) if each["engine"]["learner"]["version"] == version]
        return found

    team.until(is_shared)
    with team.broker.admin() as admin:
        admin.delete_records({TopicPartition(f"{team.name}-examples", 0): found[0]["group"]["offset"]})


def said(caplog, *words):
    return any(all(word in message for word in words) for message in caplog.messages)


def test_the_latest_two_are_kept_and_come_back_whole(store, tmp_path, caplog):
    shared = SharedCheckpoints("g", GroupSettings(checkpoints="s3://models/shared", checkpoint_seconds=0))
    assert list(shared.later_than(-1)) == []
    text = uuid.uuid4().hex * (2 << 20)  # Large enough to be sent in several parts.
    for offset in (1, 2, 3):
        write_checkpoint(tmp_path / "own", {"offset": offset, "text": text if offset == 3 else ""})
        shared.offer(tmp_path / "own", offset)
        shared._sharing.join()
    assert store.files().find("models") == [f"models/shared/g/{n:020}.checkpoint" for n in (2, 3)]
    assert [(each["offset"], each["text"] == text) for each in shared.later_than(-1)] == [
        (3, True),
        (2, False),
    ]
    assert caplog.messages == []


@pytest.mark.kafka
def test_a_worker_with_an_empty_disk_starts_from_the_store(store, broker, tmp_path):
    with team_in("models", broker, tmp_path) as team:
        team.start("a")
        team.publish(labelled(0, 100))
        cut_at_a_shared_checkpoint(team, 100)
        assert team.start("b").worker.runtime.learner.version == 100
        team.publish(labelled(100, 150))
        team.until_version(150)


@pytest.mark.kafka
@pytest.mark.parametrize(
    ("fault", "reason"),
    [("bucket", "bucket does not exist"), ("secret", "signature"), ("server", "Could not connect")],
)
def test_a_fault_is_explained_and_loses_nothing(store, broker, tmp_path, monkeypatch, caplog, fault, reason):
    monkeypatch.setattr("stream_cls.group.shared._RETRY_SECONDS", 0.1)
    if fault == "bucket":
        store.files().rmdir("models")
    elif fault == "secret":
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped-secret")
    else:
        store.kill()
    with team_in("models", broker, tmp_path) as team:
        team.start("a")
        assert said(caplog, "cannot list group.checkpoints", "models/shared", reason)
        team.publish(labelled(0, 100))
        team.until(lambda: said(caplog, "cannot share a checkpoint", "models/shared", reason))
        team.start("b")  # From the examples topic.
        team.until_version(100)

        if fault == "bucket":
            store.files().mkdir("models")  # Which fails if a worker has made it.
        elif fault == "secret":
            team.stop("a")
            team.stop("b")
            monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
            team.start("a")
        else:
            store.start()
        team.until_version(100)
        cut_at_a_shared_checkpoint(team, 100)
        team.start("c")
        team.until_version(100)
        assert [each["id"] for each in team.predictions(100)] == [f"d{n}" for n in range(100)]
    assert "mistyped-secret" not in caplog.text and SECRET not in caplog.text


@pytest.mark.kafka
def test_a_worker_that_needs_the_store_does_not_start_blank_without_it(store, broker, tmp_path, caplog):
    with team_in("models", broker, tmp_path) as team:
        team.start("a")
        team.publish(labelled(0, 100))
        cut_at_a_shared_checkpoint(team, 100)
        store.kill()
        assert "needs a checkpoint from group.checkpoints" in team.refusal("b")
        assert said(caplog, "cannot list group.checkpoints", "Could not connect")
        store.start()
        team.start("b")
        team.until_version(100)
