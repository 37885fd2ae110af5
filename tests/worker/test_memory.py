"""Tiny labels cannot bring back more than a few megabytes of documents at once."""

import pytest

from stream_cls.worker import Job, Worker, splitting
from tests.worker.events import as_lines, read_lines
from tests.worker.running import settings

TEXT = "word " * 4000
LATE = [{"id": f"d{i}", "text": f"{i} {TEXT}"} for i in range(100)]
LATE += [{"id": f"d{i}", "label": "ab"[i % 2]} for i in range(100)]
CORRECTED = [{"id": "d", "text": TEXT}, *({"id": "d", "label": "ab"[i % 2]} for i in range(100))]


def run(folder, events):
    """Return the predictions, and the most text that the model was given to learn at once."""
    (folder / "in").write_bytes(as_lines([*events, {"text": "7 word"}]))
    worker, sizes = Worker(Job([str(folder / "in")], str(folder / "out")), settings()), []
    worker.observers.append(lambda _, outcome: sizes.append(outcome.learned * len(TEXT)))
    worker.run()
    assert worker.status.learned == 100
    return read_lines(folder / "out"), max(sizes)


@pytest.mark.parametrize("events", [LATE, CORRECTED], ids=["late", "corrected"])
def test_labels_are_cut_by_the_size_of_their_documents_and_no_answer_changes(tmp_path, monkeypatch, events):
    whole, most_when_whole = run(tmp_path, events)
    monkeypatch.setattr(splitting, "MOST_BYTES", 200_000)
    cut, most = run(tmp_path, events)
    assert cut == whole and most <= 200_000 < most_when_whole
