"""A file that is read while its last line is half written, and read again once it has grown."""

import gzip

import pytest

from stream_cls.engine.commands import Rename
from stream_cls.engine.reporting import report_of
from stream_cls.state.models import kept_models, learner_in, read_state
from stream_cls.worker import Job, Worker
from stream_cls.worker.site import LocalSite
from tests.worker.events import read_lines
from tests.worker.running import Crash, Running, crash, injected, settings

HEAD = b"id,text,label\n1,reset password,account\n"


def job_in(folder, name="in.csv", **changes):
    return Job([str(folder / name)], str(folder / "out"), state=folder / "state", **changes)


def run(folder, content, name="in.csv"):
    folder.mkdir(exist_ok=True)
    with (folder / name).open("ab") as file:
        file.write(gzip.compress(content) if name.endswith(".gz") else content)
    worker = Worker(job_in(folder, name), settings())
    worker.run()
    return worker.status


def learned(folder):
    report = report_of(learner_in(read_state(folder / "state")))
    return {each.label: each.labels_learned for each in report.classes}


def results(folder):
    letters = [letter["payload"] for letter in read_lines(folder / "state/dead-letters.jsonl")]
    return (folder / "out").read_bytes(), letters, learned(folder)


@pytest.mark.parametrize(
    ("name", "pieces"),
    [
        ("in.csv", [HEAD + b",charged twice,bil", b"", b"l", b"ing\n,charged,\n"]),
        ("in.csv.gz", [HEAD + b"1,,bil", b"ling\n,charged,\n"]),
        ("in.csv", [HEAD + b'2,"charged\ntwice,over', b'\nagain",billing\n,charged,\n']),
        ("in.csv", [b"text,lab", b"el\ncaf\xc3", b"\xa9,food\n"]),
        ("in.jsonl", [b'{"text": "charged", "label": "bil', b'ling"}\n{"text": "charged"}\n']),
    ],
    ids=["label", "correction", "quoted cell", "header and character", "json"],
)
def test_reading_a_file_as_it_grows_equals_reading_it_whole(tmp_path, name, pieces):
    for piece in pieces:
        run(tmp_path / "growing", piece, name)
    run(tmp_path / "whole", b"".join(pieces), name)
    assert results(tmp_path / "growing") == results(tmp_path / "whole")
    assert not (tmp_path / "growing/state/before-last-line.checkpoint").exists()


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("in.csv", b"text,label\ncharged,billing", b"\r\nreset,account"),
        ("in.csv", b"text,label\rcharged,billing\r", b"reset,account\r"),
        ("in.jsonl", b'{"text": "charged", "label": "billing"}', b'{"text": "reset", "label": "account"}'),
    ],
)
def test_a_whole_line_without_its_ending_is_used_once(tmp_path, name, first, second):
    assert [run(tmp_path, piece, name).predictions for piece in (first, b"", second)] == [1, 0, 1]
    assert learned(tmp_path) == {"billing": 1, "account": 1}


@pytest.mark.parametrize("id_", [b"", b"2"])
def test_the_label_and_its_class_are_taken_back_after_other_changes_too(tmp_path, id_):
    run(tmp_path, HEAD + id_ + b",charged twice,bil")
    LocalSite(tmp_path / "state").execute(Rename("account", "login"))
    run(tmp_path, b"text,label\nparcel lost,ship", "other.csv")
    run(tmp_path, b"ling\n")
    run(tmp_path, b"ping\n", "other.csv")
    assert learned(tmp_path) == {"login": 1, "billing": 1, "shipping": 1}
    assert not read_lines(tmp_path / "state/dead-letters.jsonl")


def test_no_model_with_the_half_line_is_left_to_roll_back_to(tmp_path):
    run(tmp_path, HEAD + b"2,charged twice,bil")
    run(tmp_path, b"ling\n3,refund,billing\n")
    assert [model.model_version for model in kept_models(tmp_path / "state")] == [1, 3]


@pytest.mark.parametrize("call", [1, 2, 3])
def test_a_crash_while_taking_a_line_back_changes_nothing(tmp_path, monkeypatch, call):
    run(tmp_path, HEAD + b"2,charged twice,bil")
    saving = injected(monkeypatch, "stream_cls.state.directory:StateDirectory.save", call=call, before=crash)
    with saving, pytest.raises(Crash):
        run(tmp_path, b"ling\n")
    run(tmp_path, b"")
    assert (learned(tmp_path), len(read_lines(tmp_path / "out"))) == ({"account": 1, "billing": 1}, 2)


def test_a_follower_waits_for_the_rest_of_a_line_that_an_earlier_run_used(tmp_path):
    run(tmp_path, HEAD + b"2,charged twice,bil")
    with Running(job_in(tmp_path, follow=True), settings()) as running:
        running.until_ready()
        with (tmp_path / "in.csv").open("ab") as file:
            file.write(b"ling\n")
        running.until_events(1)
    assert learned(tmp_path) == {"account": 1, "billing": 1}


def test_a_line_that_returns_with_the_same_label_keeps_it_after_other_changes(tmp_path):
    run(
        tmp_path,
        b"id,label,text\n1,account,reset password\n2,billing,I was charged twice for my order last mon",
    )
    LocalSite(tmp_path / "state").execute(Rename("account", "login"))
    run(tmp_path, b"th\n")
    assert learned(tmp_path) == {"login": 1, "billing": 1}
