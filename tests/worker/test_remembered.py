"""A restart that does not repeat the `input` and `join` settings."""

import json
import logging
from functools import partial

import pytest
from typer.testing import CliRunner

from stream_cls.cli import app
from stream_cls.evaluation.training import train
from stream_cls.settings import load_settings
from stream_cls.worker import Job, Worker
from tests.worker.events import as_lines, read_lines

NAMES = ("input.text_field=body", "input.label_field=team")
LESSON = {"body": "reset password", "team": "account"}
DAY = 86_400


def given(*assignments):
    return partial(load_settings, None, ["model.memory_mib=8", *assignments], {})


def run(folder, events, *assignments):
    with (folder / "in").open("ab") as file:
        file.write(as_lines(events))
    worker = Worker(
        Job([str(folder / "in")], str(folder / "out"), state=folder / "state"), given(*assignments)
    )
    worker.run()
    return worker.status


def test_field_names_are_remembered_and_logged_until_others_are_given(tmp_path, caplog):
    caplog.set_level(logging.INFO, "stream_cls")
    for _ in range(2):
        assert run(tmp_path, [LESSON], *NAMES).learned == 1
    assert "remembered" not in caplog.text
    assert run(tmp_path, [LESSON]).learned == 1
    assert 'remembered settings: input.text_field="body", input.label_field="team"\n' in caplog.text
    assert run(tmp_path, [{"text": "refund", "team": "billing"}], "input.text_field=text").learned == 1
    assert run(tmp_path, [{"text": "refund", "team": "billing"}]).learned == 1


def test_documents_wait_as_long_as_the_last_run_said(tmp_path):
    events = [{"id": day, "text": "hello", "time": 1_700_000_000 + day * DAY} for day in range(100)]
    run(tmp_path, events[:1], "join.max_age_days=365")
    assert run(tmp_path, [*events[1:], {"id": 0, "label": "greeting"}]).learned == 1


def test_predict_reads_events_as_the_worker_does(tmp_path):
    run(tmp_path, [LESSON], *NAMES)
    flags = (
        f"--{flag}={tmp_path / name}" for flag, name in (("state",) * 2, ("input", "in"), ("output", "said"))
    )
    CliRunner().invoke(app, ["predict", *flags], catch_exceptions=False)
    assert [each["label"] for each in read_lines(tmp_path / "said")] == ["account"]


@pytest.mark.parametrize("history", [LESSON, {"note": "refund", "team": "billing"}])
def test_train_uses_what_is_remembered_and_leaves_the_workers_field_names(tmp_path, history):
    run(tmp_path, [LESSON], *NAMES)
    (tmp_path / "history").write_text(json.dumps(history))
    own = ["input.text_field=note"] * ("note" in history)
    assert train(tmp_path / "history", tmp_path / "state", given(*own)).learned == 1
    assert run(tmp_path, [LESSON]).learned == 1


def test_the_documents_that_train_remembered_wait_as_long_as_it_said(tmp_path):
    (tmp_path / "history").write_bytes(as_lines([{"text": "hello", "label": "greeting"}]))
    train(tmp_path / "history", tmp_path / "state", given("join.max_age_days=365"))
    events = [{"id": day, "text": "hello", "time": 1_700_000_000 + day * DAY} for day in range(100)]
    assert run(tmp_path, [*events, {"id": 0, "label": "greeting"}]).learned == 1
