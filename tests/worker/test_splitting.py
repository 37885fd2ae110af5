import numpy as np
import pytest

from stream_cls.batch import Records
from stream_cls.worker import splitting


@pytest.mark.parametrize(("seconds_a_record", "settled"), [(1e-5, 700), (1e-4, 70), (1e-2, 32)])
def test_pieces_keep_every_record_and_settle_at_a_few_milliseconds(monkeypatch, seconds_a_record, settled):
    now, values = [0.0], [b"%d" % i for i in range(5001)]
    monkeypatch.setattr(splitting.time, "perf_counter", lambda: now[0])
    cutter, found = splitting.BatchSplitter(), []
    cutter.expect_requests()
    for piece in cutter.of(Records("t/3", values, np.arange(5001), values, np.arange(5001), 3)):
        now[0] += len(piece.values) * seconds_a_record
        found.append(piece)
    assert [value for piece in found for value in piece.values] == values
    assert all(
        p.keys == p.values == [b"%d" % i for i in p.places] == [b"%d" % t for t in p.times] for p in found
    )
    assert {(piece.source, piece.partition) for piece in found} == {("t/3", 3)}
    assert len(found[-2].values) == pytest.approx(settled, abs=1)


def test_reads_stay_whole_unless_a_question_came_lately(monkeypatch):
    now, cutter, records = [1.0], splitting.BatchSplitter(), Records("in", [b"{}"] * 100, np.arange(100))
    monkeypatch.setattr(splitting.time, "perf_counter", lambda: now[0])
    assert len(list(cutter.of(records))) == 1
    cutter.expect_requests()
    assert len(list(cutter.of(records))) > 1
    now[0] += 601
    assert len(list(cutter.of(records))) == 1
