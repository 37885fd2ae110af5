"""What a worker hands back, and says, under settings that are not the defaults."""

import json
from importlib.metadata import version

import pytest

from stream_cls import Classifier, SettingsError
from stream_cls.worker import Job, Worker
from tests.worker.events import as_lines, read_lines
from tests.worker.running import command, settings

NAMES = {"input__id_field": "k", "input__text_field": "review.body", "features__fields": ["from.name"]}
EVENT = {"k": "a", "review": {"body": "my parcel is late"}, "from": {"name": "Ada"}}


def run(folder, events, chosen, **sinks):
    (folder / "in").write_bytes(as_lines(events))
    worker = Worker(Job([str(folder / "in")], str(folder / "out"), **sinks), chosen)
    worker.run()
    return worker.status


def test_a_review_with_a_label_is_an_event_under_the_users_names(tmp_path):
    reviewing = settings(**NAMES, review={"share": 1, "random_share": 1})
    run(tmp_path, [EVENT], reviewing, review=str(tmp_path / "reviews"))
    [review] = read_lines(tmp_path / "reviews")
    assert review == EVENT | {"_review": {"reason": "random", "probabilities": {}, "model_version": 0}}
    assert run(tmp_path, [review | {"label": "delivery"}], settings(**NAMES)).learned == 1


def test_an_event_with_one_class_too_many_comes_back_whole(tmp_path):
    events = [EVENT | {"k": label, "label": label} for label in "xyz"]
    run(tmp_path, events, settings(**NAMES, model__max_classes=2), dead_letter=str(tmp_path / "dead"))
    assert [json.loads(letter["payload"]) for letter in read_lines(tmp_path / "dead")] == events[2:]


def test_a_document_whose_label_is_refused_is_predicted_and_counts_as_one_event(tmp_path):
    events = [{"text": "late", "label": "typo"}, {"id": "a", "label": "typo"}]
    status = run(tmp_path, events, settings(model__allowed_labels=["delivery"]))
    assert (status.events, status.predictions, status.rejected.total()) == (2, 1, 2)


def test_a_restart_names_the_settings_that_went_back_to_their_defaults(tmp_path, caplog):
    strict = settings(abstain__min_confidence=0.9)
    for chosen in (strict, strict):
        run(tmp_path, [{"text": "hello"}], chosen, state=tmp_path / "state")
    assert "defaults" not in caplog.text
    run(tmp_path, [{"text": "hello"}], settings(), state=tmp_path / "state")
    assert "now at their defaults: abstain.min_confidence\n" in caplog.text


@pytest.mark.parametrize("given", [{"input.text_field": "body"}, {"kafka": {"name": "x"}}])
def test_a_classifier_refuses_a_workers_settings(given):
    with pytest.raises(SettingsError, match="are for a worker"):
        Classifier(given)


def test_the_command_names_its_release():
    assert command("--version", text=True).stdout == f"stream-cls {version('stream-cls')}\n"
