"""A task writes its documents again without the erased ones, whoever owns it at each step."""

import numpy as np
import pytest
from msgspec.structs import replace

from stream_cls.batch import Answers, Strings
from stream_cls.decode import Decoder
from stream_cls.engine.removed import Removed
from stream_cls.group.tasks import Task
from stream_cls.join import store
from stream_cls.join.transfer import contents_of
from stream_cls.spans import hashes, texts
from tests.decode.decoding import records_of
from tests.group.tasks_in_process import records
from tests.worker.running import settings

SETTINGS = settings(join__max_mib=0.02)


class Owner:
    """Its topic is a list, of which the records before `first` are deleted."""

    def __init__(self, folder):
        self.folder, self.topic, self.first, self.task = folder, [], 0, None
        self.hand_over()

    def hand_over(self):
        if self.task:
            self.task.close()
        self.task = Task(self.folder, SETTINGS)
        self.task.take_in(records("documents", 0, self.topic[self.first :], self.first))
        self.task.settle(SETTINGS, len(self.topic))

    def commit(self, ids, removed):
        task, start = self.task, len(self.topic)
        task.purge(removed, room=2000)
        events, _ = Decoder(SETTINGS).decode(records_of([{"id": i, "text": f"about {i} " * 3} for i in ids]))
        task.join.remember(task.join.plan(events), Answers.blank(len(ids), 1))
        snapshot = replace(task.ahead, join=task.join.snapshot())
        self.topic += task.pieces(snapshot)
        task.committed(snapshot, start, len(self.topic) - 1)
        self.first = max(self.first, task.first_needed())

    def ids(self):
        contents = contents_of(self.task.join.store, self.task.last_commit.join)
        return [id_ for each in contents for id_ in texts(each.ids)]


@pytest.mark.parametrize("changes_owner", [False, True])
def test_the_topic_loses_the_erased_and_no_other_document(tmp_path, monkeypatch, changes_owner):
    monkeypatch.setattr(store, "_WINDOW_BYTES", 1000)
    owner, twin, removed = Owner(tmp_path / "own"), Owner(tmp_path / "twin"), Removed()
    secrets = ["secret-expired", "secret-twice", "secret-last"]
    batches = [[f"d{n}-{i}" for i in range(20)] for n in range(12)]
    for n, secret in ((0, 0), (6, 1), (9, 1), (11, 2)):
        batches[n].append(secrets[secret])
    for ids in batches:
        for each in (owner, twin):
            each.commit(ids, Removed())
    removed.erase(hashes(*Strings.of(secrets)))
    removed.begin_purge()
    for step in range(100):
        owner.commit([f"later-{step}"], removed)
        twin.commit([f"later-{step}"], Removed())
        if changes_owner:
            owner.hand_over()
        if owner.task.last_commit.purged:
            break
    assert 3 < step < 99
    files = [path.read_bytes() for path in owner.folder.iterdir()]
    assert not any(b"secret" in each for each in (*owner.topic[owner.first :], *files))
    for step in range(8):  # What stays expires just when it would have.
        owner.hand_over()
        assert owner.ids() == [each for each in twin.ids() if "secret" not in each]
        for each in (owner, twin):
            each.commit([f"last-{step}-{i}" for i in range(30)], removed if each is owner else Removed())
    assert np.equal(owner.task.join.extent, twin.task.join.extent).all()
