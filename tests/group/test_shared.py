"""The folder of shared checkpoints."""

from stream_cls.group.shared import SharedCheckpoints
from stream_cls.settings import Settings
from stream_cls.settings.process import GroupSettings
from stream_cls.state.checkpoint_file import write_checkpoint
from stream_cls.state.directory import StateDirectory


def test_checkpoints_left_by_an_earlier_group_do_not_push_out_new_ones(tmp_path):
    shared = SharedCheckpoints("tickets", GroupSettings(checkpoints=str(tmp_path), checkpoint_seconds=0))
    for offset in (700, 800, 900, 1, 2, 3):
        write_checkpoint(tmp_path / "own", {"offset": offset})
        shared.offer(tmp_path / "own", offset)
        shared._sharing.join()
    assert [each["offset"] for each in shared.later_than(-1)] == [900, 800, 3, 2]


def test_a_checkpoint_is_shared_and_deleted_with_its_attachment(tmp_path):
    shared = SharedCheckpoints("tickets", GroupSettings(checkpoints=str(tmp_path), checkpoint_seconds=0))
    with StateDirectory(tmp_path / "state", Settings()) as state:
        for offset in (1, 2, 3):
            state.save({"offset": offset, "reviews": f"queue {offset}"}, offset)
            state.wait()
            shared.offer(state.newest_path, offset)
            shared._sharing.join()
    assert list(shared.later_than(-1)) == [{"offset": n, "reviews": f"queue {n}"} for n in (3, 2)]
    shared.delete_through(3)
    assert list((tmp_path / "tickets").iterdir()) == []
