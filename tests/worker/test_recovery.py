"""File to file, the output is the same bytes whatever happens on the way."""

import pytest

from stream_cls.errors import SettingsError, StateError
from stream_cls.settings import Settings
from stream_cls.settings.stored import stored_settings
from stream_cls.state.directory import StateDirectory
from stream_cls.worker import Job, Worker, dead_letters
from tests.state.checkpoints import checkpoint_bytes
from tests.worker.events import as_lines, labelled, read_lines, with_late_labels
from tests.worker.running import Crash, Running, checkpoint, crash, injected, settings

EVENTS = with_late_labels(600)
EVENTS[100::200] = [b"not json"] * len(EVENTS[100::200])
OFTEN = settings(state__checkpoint_seconds=0.001)


def job_in(folder, **changes):
    names = {"output": str(folder / "out.jsonl"), "state": folder / "state"}
    return Job([str(folder / "in.jsonl")], **names | changes)


def append(folder, events):
    with (folder / "in.jsonl").open("ab") as file:
        file.write(as_lines(events))


def results(folder):
    dead = [
        (letter["reason"], letter["payload"]) for letter in read_lines(folder / "state/dead-letters.jsonl")
    ]
    return (folder / "out.jsonl").read_bytes(), dead


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    append(folder, EVENTS)
    Worker(job_in(folder), OFTEN).run()
    assert len(results(folder)[1]) == EVENTS.count(b"not json")
    return results(folder)


def test_stopping_and_going_on_equals_never_stopping(tmp_path, unbroken):
    for start in range(0, len(EVENTS), 300):
        append(tmp_path, EVENTS[start : start + 300])
        Worker(job_in(tmp_path), OFTEN).run()
        assert checkpoint(tmp_path / "state")["clean"]
    assert results(tmp_path) == unbroken


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize(
    ("step", "call"),
    [
        ("stream_cls.engine:Engine.process", 1),
        ("stream_cls.streams.files:FileSink.write", 1),
        ("stream_cls.streams.files:FileSink.write", 2),
        ("stream_cls.streams.files:FileSink.position", 3),
        ("stream_cls.state.directory:StateDirectory.save", 1),
        ("stream_cls.state.directory:StateDirectory.save", 2),
        ("stream_cls.join:Join.release", 2),
    ],
)
def test_a_crash_at_any_step_changes_nothing(tmp_path, monkeypatch, unbroken, step, call, when):
    append(tmp_path, EVENTS[:400])
    Worker(job_in(tmp_path), OFTEN).run()
    append(tmp_path, EVENTS[400:])
    with injected(monkeypatch, step, call=call, **{when: crash}), pytest.raises(Crash):
        Worker(job_in(tmp_path), OFTEN).run()
    Worker(job_in(tmp_path), OFTEN).run()
    assert results(tmp_path) == unbroken


@pytest.mark.parametrize(
    "damage", [lambda b: b[: len(b) // 2], lambda b: b[:-9] + bytes([b[-9] ^ 1]) + b[-8:]]
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path, unbroken, caplog, damage):
    for events in (EVENTS[:400], EVENTS[400:800]):
        append(tmp_path, events)
        Worker(job_in(tmp_path), settings()).run()
    newest = max((tmp_path / "state/checkpoints").iterdir())
    newest.write_bytes(damage(newest.read_bytes()))
    append(tmp_path, EVENTS[800:])
    Worker(job_in(tmp_path), settings()).run()
    assert "using the checkpoint before it" in caplog.text
    assert results(tmp_path) == unbroken


def test_a_checkpoint_of_a_newer_format_is_refused_and_nothing_is_touched(tmp_path):
    append(tmp_path, labelled(0, 10))
    Worker(job_in(tmp_path), settings()).run()
    append(tmp_path, labelled(10, 20))
    max((tmp_path / "state/checkpoints").iterdir()).write_bytes(checkpoint_bytes(b"{}", version=3))
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    for _ in range(2):  # The first refusal must let go of the lock.
        with pytest.raises(StateError, match=r"format 3.*upgrade"):
            Worker(job_in(tmp_path), settings())
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


@pytest.mark.parametrize("with_files", [True, False])
def test_a_state_that_moves_there_and_back_repeats_nothing(tmp_path, unbroken, with_files):
    home, away = tmp_path / "home", tmp_path / "away"
    for folder in (home, away):
        folder.mkdir()
    for start, here, there in ((0, home, away), (400, away, home), (800, home, home)):
        files = here if with_files else home
        append(files, EVENTS[start : start + 400])
        Worker(job_in(files, state=here / "state"), settings()).run()
        for path in list(here.iterdir()) if with_files else [here / "state"]:
            path.rename(there / path.name)
    assert results(home) == unbroken


def test_a_states_oldest_dead_letters_go_with_a_warning_and_a_crash_repeats_none(
    tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(dead_letters, "FULL_BYTES", 10_000)  # Two letters.
    for number in range(7):
        append(tmp_path, [b"bad %d " % number * 1000])
        saving = injected(monkeypatch, "stream_cls.state.directory:StateDirectory.save", call=2, before=crash)
        with saving, pytest.raises(Crash):
            Worker(job_in(tmp_path), settings()).run()
        Worker(job_in(tmp_path), settings()).run()
    files = (tmp_path / "state").glob("dead-letters*")
    assert {path.name: [letter["payload"][:5] for letter in read_lines(path)] for path in files} == {
        "dead-letters.2.jsonl": ["bad 2", "bad 3"],
        "dead-letters.3.jsonl": ["bad 4", "bad 5"],
        "dead-letters.jsonl": ["bad 6"],
    }
    assert f"deleting the oldest dead letters, {tmp_path}/state/dead-letters.1.jsonl" in caplog.text


def test_a_running_worker_is_not_clean_and_holds_its_directory(tmp_path):
    append(tmp_path, labelled(0, 10))
    with Running(job_in(tmp_path, follow=True), settings()) as running:
        running.until_events(10)
        assert not checkpoint(tmp_path / "state")["clean"]
        with pytest.raises(StateError, match="another process"):
            Worker(job_in(tmp_path), settings())
    assert checkpoint(tmp_path / "state")["clean"]


def test_a_followed_file_is_read_through_rotation_and_truncation(tmp_path):
    append(tmp_path, labelled(0, 30))
    with Running(job_in(tmp_path, follow=True), OFTEN) as running:
        running.until_events(30)
        (tmp_path / "in.jsonl").rename(tmp_path / "in.jsonl.1")
        append(tmp_path, labelled(30, 60))
        running.until_events(60)
        (tmp_path / "in.jsonl").write_bytes(as_lines(labelled(60, 70)))
        running.until_events(70)
    assert [p["id"] for p in read_lines(tmp_path / "out.jsonl")] == [f"d{i}" for i in range(70)]
    assert running.status.predictions == running.status.learned == sum(running.status.latency_counts) == 70


def test_a_checkpoint_of_a_model_alone_is_accepted_with_its_settings(tmp_path):
    append(tmp_path, labelled(0, 20))
    trained = Worker(job_in(tmp_path, state=None), settings(model__kind="logistic"))
    trained.run()
    with StateDirectory(tmp_path / "state", Settings()) as directory:
        directory.save({"engine": trained.runtime.engine.snapshot(), "clean": True}, 20)
    Worker(job_in(tmp_path), lambda stored: stored).run()
    assert read_lines(tmp_path / "out.jsonl")[0]["model_version"] == 20
    assert stored_settings(checkpoint(tmp_path / "state")["engine"]["learner"]).model.kind == "logistic"


def test_each_file_has_its_own_position(tmp_path):
    for name, events in {"a": labelled(0, 5), "b": labelled(5, 12)}.items():
        (tmp_path / name).write_bytes(as_lines(events))
    for name in "aba":
        Worker(Job([str(tmp_path / name)], str(tmp_path / "out"), state=tmp_path / "state"), settings()).run()
    assert [p["model_version"] for p in read_lines(tmp_path / "out")] == list(range(12))


def test_a_waiting_label_is_given_up_only_when_no_state_could_keep_it(tmp_path):
    append(tmp_path, [*labelled(0, 2), {"id": "absent", "label": "repair"}])
    for state, reasons in ((tmp_path / "state", []), (None, ["unmatched_label"])):
        Worker(job_in(tmp_path, state=state, dead_letter=str(tmp_path / "dead")), settings()).run()
        assert [letter["reason"] for letter in read_lines(tmp_path / "dead")] == reasons


def test_reviews_need_a_share_and_somewhere_to_go(tmp_path):
    append(tmp_path, EVENTS)
    sink = str(tmp_path / "review.jsonl")
    for share, job in ((0, {"review": sink}), (0.2, {"state": None})):
        with pytest.raises(SettingsError, match=r"review\.share"):
            Worker(job_in(tmp_path, **job), settings(review__share=share)).run()
    Worker(job_in(tmp_path, review=sink), settings(review__share=0.2)).run()
    assert 0 < len(read_lines(tmp_path / "review.jsonl")) < 300


def test_the_dead_letters_of_a_state_cannot_be_its_input(tmp_path):
    job = Job([str(tmp_path / "dead-letters.jsonl")], state=tmp_path)
    with pytest.raises(SettingsError, match="would write over --input"):
        Worker(job, settings())
