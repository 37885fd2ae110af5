"""The folder of shared checkpoints."""

from stream_cls.group.shared import SharedCheckpoints
from stream_cls.settings.process import GroupSettings
from stream_cls.state.checkpoint_file import write_checkpoint


def test_checkpoints_left_by_an_earlier_group_do_not_push_out_new_ones(tmp_path):
    shared = SharedCheckpoints("tickets", GroupSettings(checkpoints=str(tmp_path), checkpoint_seconds=0))
    for offset in (700, 800, 900, 1, 2, 3):
        write_checkpoint(tmp_path / "own", {"offset": offset})
        shared.offer(tmp_path / "own", offset)
        shared._sharing.join()
    assert [each["offset"] for each in shared.later_than(-1)] == [900, 800, 3, 2]
