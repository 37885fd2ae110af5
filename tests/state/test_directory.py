import resource
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from stream_cls.errors import StateError
from stream_cls.settings import Settings
from stream_cls.settings.process import StateSettings
from stream_cls.state.checkpoint_file import read_checkpoint
from stream_cls.state.directory import Purge, StateDirectory
from stream_cls.state.kept_models import kept_models, offer_model
from tests.state.checkpoints import checkpoint_bytes


@pytest.fixture
def state(tmp_path):
    with StateDirectory(tmp_path, Settings()) as directory:
        yield directory


def save(state, *versions, **options):
    for version in versions:
        state.save({"version": version}, version, **options)
    state.wait()


def files(state):
    return sorted((state.path / "checkpoints").iterdir())


@contextmanager
def room_for(size):
    """Make the kernel refuse to write past a size, as it does on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_the_last_two_checkpoints_are_kept(state):
    assert (state.load(), state.durable) == (None, ())
    save(state, 10, 20, 30)
    assert (state.load(), state.durable) == ({"version": 30}, (2, 3))
    assert len(files(state)) == 2


def test_save_returns_before_the_write_and_later_changes_are_not_in_it(state):
    may_finish, weights = threading.Event(), np.arange(5.0)
    state._writer.submit(may_finish.wait, 60)
    number = state.save({"weights": weights, "more": weights[::2]}, 1)
    weights[:] = -1
    assert (state.saving, state.durable) == (True, ())
    may_finish.set()
    state.wait()
    assert (state.saving, state.durable) == (False, (number,))
    assert {name: array.tolist() for name, array in state.load().items()} == {
        "weights": [0, 1, 2, 3, 4],
        "more": [0, 2, 4],
    }


def test_one_writer_and_any_number_of_readers(state):
    save(state, 1)
    with pytest.raises(StateError, match="another process"):
        StateDirectory(state.path, Settings())
    with StateDirectory(state.path, Settings(), read_only=True) as reader:
        assert reader.load() == {"version": 1}
        with pytest.raises(StateError, match="not open for writing"):
            save(reader, 2)


def test_a_reader_is_never_caught_between_checkpoints(state):
    save(state, 0)
    writer = threading.Thread(target=save, args=(state, *range(1, 40)))
    with StateDirectory(state.path, Settings(), read_only=True) as reader:
        writer.start()
        seen = [0]
        while writer.is_alive():
            seen.append(reader.load()["version"])
    assert seen == sorted(seen)


def test_a_writer_killed_in_mid_save_leaves_no_lock_and_no_litter(tmp_path):
    script = """if True:
        import os, sys
        from stream_cls.settings import Settings
        from stream_cls.state.directory import StateDirectory
        state = StateDirectory(sys.argv[1], Settings())
        state.save({"version": 1}, 1)
        state.wait()
        os.fsync = lambda _: os.kill(os.getpid(), 9)
        state.save({"version": 2}, 2)
        state.wait()
    """
    assert subprocess.run([sys.executable, "-c", script, tmp_path]).returncode == -9
    with StateDirectory(tmp_path, Settings()) as state:
        assert (state.load(), len(files(state))) == ({"version": 1}, 1)


@pytest.mark.parametrize("damage", [lambda b: b[:-5], lambda b: b"", lambda b: b[:8] + b"\3" + b[9:]])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(state, caplog, damage):
    save(state, 1, 2)
    files(state)[-1].write_bytes(damage(files(state)[-1].read_bytes()))
    assert state.load() == {"version": 1}
    assert "using the checkpoint before it" in caplog.text
    save(state, 3)
    assert state.durable == (1, 3)


def test_with_all_checkpoints_damaged_nothing_starts_blank(state):
    save(state, 1, 2)
    for file in files(state):
        file.write_bytes(b"")
    for _ in range(2):
        with pytest.raises(StateError, match="no checkpoint can be used"):
            state.load()


def test_a_newer_format_is_not_skipped(state):
    save(state, 1, 2)
    files(state)[-1].write_bytes(checkpoint_bytes(b"", version=3))
    with pytest.raises(StateError, match="upgrade"):
        state.load()


def test_a_full_disk_is_reported_by_the_next_call_and_harms_nothing(state):
    save(state, 1, 2)
    with room_for(1 << 24):
        state.save({"weights": np.zeros(1 << 22)}, 3)
        with pytest.raises(StateError, match="cannot write"):
            state.save({}, 4)
    assert (state.load(), state.durable, len(files(state))) == ({"version": 2}, (1, 2), 2)
    save(state, 5)
    assert state.load() == {"version": 5}


def test_places_that_are_no_state_directory(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StateError, match="cannot use"):
        StateDirectory(tmp_path / "file", Settings())
    with pytest.raises(StateError, match="there is no state directory"):
        StateDirectory(tmp_path / "absent", Settings(), read_only=True)


@pytest.mark.parametrize("hard_links", [True, False])
def test_kept_models_outlive_their_checkpoints(state, monkeypatch, hard_links):
    def refuse(*_):
        raise PermissionError

    if not hard_links:
        monkeypatch.setattr("pathlib.Path.hardlink_to", refuse)
    save(state, 0, 1, 2)
    save(state, 3, 3, keep_model=True)
    save(state, 4, 5)
    kept = [(model.model_version, read_checkpoint(model.path)["version"]) for model in state.models()]
    assert kept == [(1, 1), (3, 3)]


def save_queues(state, *versions, **options):
    for version in versions:
        state.save({"version": version, "reviews": f"queue {version}"}, version, **options)
    state.wait()


def test_a_kept_model_is_a_link_and_has_no_queue(state):
    save_queues(state, 1, 2, 3, keep_model=True)
    assert state.load() == {"version": 3, "reviews": "queue 3"}
    assert state.models()[-1].path.samefile(state.newest_path)
    queues = [path for path in state.path.rglob("*.*") if b"queue" in path.read_bytes()]
    assert sorted(path.name for path in queues) == ["0000000002.attachment", "0000000003.attachment"]


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"")])
def test_a_checkpoint_without_its_attachment_gives_way_to_the_one_before(state, caplog, damage):
    save_queues(state, 1, 2)
    damage(state.newest_path.with_suffix(".attachment"))
    assert state.load() == {"version": 1, "reviews": "queue 1"} and "2.attachment" in caplog.text


def test_a_purge_deletes_an_attachment_that_a_crash_left_alone(state):
    save_queues(state, 1, 2)
    state.newest_path.unlink()
    save_queues(state, 3, purge=Purge(is_new=True))
    assert [path.name for path in files(state)] == ["0000000003.attachment", "0000000003.checkpoint"]


def offered(folder, saves, *, force, **settings):
    """Offer a model at each (hour, version), and return the versions that are kept."""
    (folder / "checkpoint").touch()
    for hour, version in saves:
        now = datetime(2024, 1, 1, tzinfo=UTC) + timedelta(hours=hour)
        offer_model(
            folder / "models", folder / "checkpoint", version, now, StateSettings(**settings), force=force
        )
    return [model.model_version for model in kept_models(folder / "models")]


def test_a_running_worker_keeps_a_model_now_and_then(tmp_path):
    assert offered(tmp_path, [(n / 4, n) for n in range(1, 12)], force=False) == [1, 5, 9]


def test_kept_models_reach_back_at_widening_intervals_but_not_for_ever(tmp_path):
    for hour in range(1, 100):
        kept = offered(tmp_path, [(hour, hour * 1000)], force=False)
        ages = [hour - version // 1000 for version in reversed(kept)]
        if hour > 24:
            assert (len(ages), ages[:2]) == (5, [0, 1])
            assert 2 * ages[2] <= ages[4] and 10 <= ages[4] <= 48


@pytest.mark.parametrize("hours_before", [0, 100])
@pytest.mark.parametrize("pause", [0.001, 200])
@pytest.mark.parametrize("labels_a_run", [1, 200])
def test_quick_restarts_leave_the_model_from_before_a_burst(tmp_path, hours_before, pause, labels_a_run):
    history = [(hour, 1000 + hour * 1000) for hour in range(hours_before + 1)]
    hour, good = history[-1]
    restarts = [(hour + pause + n / 1000, good + 3000 + n * labels_a_run) for n in range(20)]
    kept = offered(tmp_path, history + restarts, force=True)
    assert good in kept
    assert (len(kept), kept[-1]) == (5, restarts[-1][1])


@pytest.mark.parametrize(("limit", "kept"), [(0, []), (1, [3000]), (2, [2000, 3000])])
def test_a_lower_limit_on_kept_models_applies_at_the_next_save(tmp_path, limit, kept):
    offered(tmp_path, [(1, 1000), (2, 2000), (3, 3000)], force=True)
    assert offered(tmp_path, [(4, 3000)], force=True, keep_models=limit) == kept
