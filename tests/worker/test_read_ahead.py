"""A file that is read ahead gives what the engine gives alone, and a stop loses nothing that lay ahead."""

import gzip
import threading

import numpy as np
import pytest

from stream_cls.batch import Documents, Records
from stream_cls.decode import Decoder
from stream_cls.engine import Engine
from stream_cls.engine.reporting import report_of
from stream_cls.errors import StreamError
from stream_cls.join import MemoryStore
from stream_cls.streams.files import source
from stream_cls.worker import Job, Worker
from stream_cls.worker.read_ahead import ReadAhead
from tests.worker.events import as_lines, labelled, read_lines, with_late_labels
from tests.worker.running import settings

# Documents alone, then corrections by repeated documents, then late labels among documents.
EVENTS = labelled(0, 600) + [e | {"label": "new"} for e in labelled(0, 100)] + with_late_labels(900)[1200:]
SETTINGS = settings(
    shadows={"letters": {"features.character_ngrams": [3]}, "bayes": {"model.kind": "naive_bayes"}}
)


@pytest.fixture(autouse=True)
def small_reads(monkeypatch):
    monkeypatch.setattr(source, "READ_BYTES", 4000)


@pytest.fixture(scope="module")
def alone():
    engine, lines = Engine(SETTINGS, MemoryStore()), as_lines(EVENTS).splitlines()
    events, _ = Decoder(SETTINGS).decode(Records("in", lines, np.arange(len(lines))))
    predictions = engine.process(events).predictions
    return predictions.data[: predictions.ends[-1] + 1].tobytes(), report_of(engine.learner).accuracy


def test_stops_with_work_ahead_change_nothing(tmp_path, alone):
    (tmp_path / "in.jsonl").write_bytes(as_lines(EVENTS))
    job, runs = Job([str(tmp_path / "in.jsonl")], str(tmp_path / "out.jsonl"), state=tmp_path / "state"), 0
    while True:
        worker, runs = Worker(job, SETTINGS), runs + 1
        worker.observers.append(lambda *_, worker=worker: worker.status.events > 300 and worker.stop())
        worker.run()
        if worker.source.finished:
            break
    assert runs > 3
    assert ((tmp_path / "out.jsonl").read_bytes(), report_of(worker.runtime.learner).accuracy) == alone
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("read-ahead")]


def test_a_fault_ahead_is_raised_only_after_all_before_it_is_published(tmp_path):
    (tmp_path / "in.jsonl.gz").write_bytes(gzip.compress(as_lines(labelled(0, 600)))[:-8])
    with pytest.raises(StreamError, match="cut short"):
        Worker(Job([str(tmp_path / "in.jsonl.gz")], str(tmp_path / "out.jsonl")), settings()).run()
    assert len(read_lines(tmp_path / "out.jsonl")) == 600


def test_a_question_starts_no_read_during_the_run_or_after_it(tmp_path, monkeypatch):
    (tmp_path / "in.jsonl").write_bytes(as_lines(labelled(0, 600)))
    worker, top_up, calls = (
        Worker(Job([str(tmp_path / "in.jsonl")], "/dev/null"), settings()),
        ReadAhead.top_up,
        [],
    )
    monkeypatch.setattr(ReadAhead, "top_up", lambda self: calls.append(top_up(self)))

    def ask(*_):
        before = len(calls)
        assert worker.runtime.learner.predict(Documents.of([""], ["bi1 bi2"])).labels(0)
        assert len(calls) == before > 0

    worker.observers.append(ask)
    worker.run()
    ask()
