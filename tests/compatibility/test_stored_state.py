"""State that a release stored opens whole in every later one.

Each archive was made by the release that introduced its format, and is never made again. `make_fixture.py`
writes that of the present format.
"""

import json
import subprocess
import sys
import tarfile
from pathlib import Path

import msgspec
import pytest

from stream_cls import Classifier
from stream_cls.errors import StateError
from stream_cls.group.entries import decode_entry
from stream_cls.group.messages import decode_message
from stream_cls.group.tasks import Piece
from stream_cls.state.models import read_state
from tests.compatibility.readings import READINGS, read, records_in
from tests.engine.streams import labelled
from tests.examples_log.desk import Desk
from tests.worker.events import read_lines

FOLDER = Path(__file__).parent
LATER_FORMATS = sorted(set(FOLDER.glob("format-?.tar.xz")) - {FOLDER / "format-1.tar.xz"})
TEXTS = ["t1w1 t1w2 c1 c2", "Résumé ПОЧТА 服务差 पैसा 👍🏽"]


def unpack(archive, folder, monkeypatch):
    with tarfile.open(archive) as files:
        files.extractall(folder, filter="data")
    monkeypatch.chdir(folder)
    return json.loads(Path("expected.json").read_text())


def stream_cls(*words):
    return subprocess.check_output([sys.executable, "-m", "stream_cls", *words], text=True)


def carry_on():
    """In the folder of an archive: give the worker the later events, and ask the saved classifier."""
    with Path("events.jsonl").open("a") as events:
        events.write(Path("later.jsonl").read_text())
    lines = stream_cls("run", "--input=events.jsonl", "--state=state", "--config=settings.toml").splitlines()
    classifier = Classifier.load("classifier.bin")
    classifier.retract_one(TEXTS[0])
    answers = [json.loads(line) for line in lines]
    answers += [{"probabilities": each} for each in classifier.predict_proba_many(TEXTS)]
    stream_cls("rollback", "--state=state")
    return [*answers, json.loads(stream_cls("predict", "--state=state", TEXTS[1]))]


def test_a_state_of_format_1_carries_on_as_it_did(tmp_path, monkeypatch):
    expected = unpack(FOLDER / "format-1.tar.xz", tmp_path, monkeypatch)
    for got, wanted in zip(carry_on(), expected, strict=True):
        assert got.pop("probabilities") == pytest.approx(wanted.pop("probabilities"), abs=1e-3)
        assert got == pytest.approx(wanted, abs=1e-3)


def test_a_state_of_format_1_has_no_log_but_can_erase_and_be_rebuilt_by_force(tmp_path):
    with tarfile.open(FOLDER / "format-1.tar.xz") as files:
        files.extractall(tmp_path, filter="data")
    desk = Desk(tmp_path)
    desk.changes, events = {}, read_lines(tmp_path / "events.jsonl")
    secret = next(
        each for each in events if "id" in each and "label" in each and len(each.get("text", "")) > 9
    )
    word, before = secret["text"].split()[-1], desk.learner
    assert desk.files_with(word) and read_state(desk.state).all_settings().join.max_age_days is None
    with pytest.raises(StateError, match=f"lacks all {before.serial} labels"):
        desk("rebuild")
    assert "rebuild --force" in desk("erase", secret["id"])
    assert desk.files_with(word) == []
    assert desk.learner.served_by.model.columns.labels.sum() < before.served_by.model.columns.labels.sum()
    desk.run(labelled(30))
    desk("rebuild", "--force")
    assert desk.learner.served_by.model.columns.labels.sum() == len(desk.export()) == 30


def assert_holds(got, stored, place=""):
    """All that was stored is there. A later release may have added fields, but no items."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert key in got, f"{place}/{key}"
            assert_holds(got[key], value, f"{place}/{key}")
    elif isinstance(stored, list):
        assert len(got) == len(stored), place
        for i, pair in enumerate(zip(got, stored, strict=True)):
            assert_holds(*pair, f"{place}/{i}")
    else:
        assert got == (pytest.approx(stored, abs=1e-5) if isinstance(stored, float) else stored), place


@pytest.mark.parametrize("reading", READINGS)
@pytest.mark.parametrize("archive", LATER_FORMATS, ids=lambda path: path.name)
def test_each_stored_part_reads_as_it_did(archive, reading, tmp_path, monkeypatch):
    expected = unpack(archive, tmp_path, monkeypatch)[reading]
    assert expected
    assert_holds(read(reading), expected)


@pytest.mark.parametrize("archive", LATER_FORMATS, ids=lambda path: path.name)
def test_no_record_of_a_group_loses_a_field(archive, tmp_path, monkeypatch):
    unpack(archive, tmp_path, monkeypatch)
    for topic, codec, decode in (
        ("examples", msgspec.json, decode_entry),
        ("repartition", msgspec.msgpack, decode_message),
        ("documents", msgspec.msgpack, lambda value, _: msgspec.msgpack.decode(value, type=Piece)),
    ):
        values = [value for records in records_in(topic) for _, _, key, value in records if not key]
        assert len(values) > 5
        for value in values:
            assert_holds(codec.decode(codec.encode(decode(value, topic))), codec.decode(value), topic)
