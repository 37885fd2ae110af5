"""With `quality.confirm_after_seconds`, an answer that gets no label in time counts as right."""

import random

import numpy as np
import pytest

from stream_cls.engine.commands import Merge, execute
from stream_cls.engine.reporting import report_of
from stream_cls.errors import SettingsError
from stream_cls.state.models import learner_in, read_state
from stream_cls.worker import Job, Worker
from tests.engine.streams import Harness, frozen, labelled, messy, settings_with
from tests.evaluation.history import invoke, write

START, WAIT = 1_700_000_000, 100


def taught(**changes):
    harness = Harness(quality__confirm_after_seconds=WAIT, **changes)
    harness.send(labelled(300, clarity=0.25))
    return harness


def documents(count, second=0, name="d"):
    """Return documents of one moment, and the true label of each by its id."""
    events = {f"{name}{i}": event for i, event in enumerate(labelled(count, seed=second + 1, clarity=0.25))}
    sent = [{"id": id_, "text": event["text"], "time": START + second} for id_, event in events.items()]
    return sent, {id_: event["label"] for id_, event in events.items()}


def time_passing(second):
    """Events that move the clock, and are no documents."""
    return [{"id": f"none{i}", "retract": True, "time": START + second} for i in range(16)]


def complaints(answers, truths, second):
    wrong = (each["id"] for each in answers if each["label"] not in (None, truths[each["id"]]))
    return [{"id": id_, "label": truths[id_], "time": START + second} for id_ in wrong]


def right(answers, truths):
    return np.mean([each["label"] == truths[each["id"]] for each in answers])


def served(harness):
    report = report_of(harness.learner)
    return report.window, report.confirmed, report.accuracy["served"]


def test_complaints_alone_give_the_true_accuracy_and_never_run_ahead_of_silence():
    harness, (first, truths) = taught(), documents(200)
    answers = harness.send(first)
    wrong = complaints(answers, truths, 5)
    harness.send([*wrong, *time_passing(WAIT - 1)])
    assert len(wrong) > 10 and served(harness) == (0, 0, None)

    rush, more = documents(700, WAIT - 1, "rush")
    later = harness.send(rush)
    harness.send(complaints(later, more, WAIT))
    models, version = frozen(harness.learner.snapshot()["models"]), harness.learner.version
    harness.send(time_passing(WAIT + 10))
    assert served(harness) == (200, 200 - len(wrong), right(answers, truths))
    harness.send(time_passing(3 * WAIT) + time_passing(5 * WAIT))
    assert served(harness)[::2] == (900, right(answers + later, truths | more))
    assert (frozen(harness.learner.snapshot()["models"]), harness.learner.version) == (models, version)


def test_a_late_label_is_learned_and_takes_the_place_of_the_confirmation():
    harness = taught()
    harness.send(documents(10)[0] + time_passing(1) + time_passing(2 * WAIT))
    assert served(harness) == (10, 10, 1)
    harness.send([{"id": "d0", "label": "other"}])
    assert (served(harness), harness.learner.version) == ((10, 9, 0.9), 301)
    harness.send([{"id": "d0", "retract": True}])
    assert served(harness) == (10, 10, 1)


def test_a_document_counts_once_and_not_if_its_id_went_to_another():
    harness, (sent, _) = taught(), documents(10)
    harness.send([*sent, *sent, sent[0] | {"text": "t1w1"}, *time_passing(1), *time_passing(2 * WAIT)])
    harness.send([*sent[1:], *time_passing(2 * WAIT), *time_passing(4 * WAIT)])
    assert served(harness) == (10, 10, 1)


def test_an_abstention_is_never_confirmed():
    harness, (sent, truths) = taught(abstain__min_confidence=0.9), documents(200)
    answers = harness.send(sent)
    harness.send([*complaints(answers, truths, 5), *time_passing(5), *time_passing(2 * WAIT)])
    given, report = [each for each in answers if each["label"]], report_of(harness.learner)
    assert 0 < len(given) < 200 and report.coverage == len(given) / 200
    assert report.accuracy["served"] == right(answers, truths)
    assert report.answered_accuracy == right(given, truths)


def test_the_null_of_a_blank_model_is_never_confirmed():
    harness = Harness(quality__confirm_after_seconds=WAIT)
    harness.send(documents(10)[0] + time_passing(1) + time_passing(2 * WAIT))
    assert served(harness) == (10, 0, 0)


def test_a_merge_reaches_answers_that_are_due_and_those_that_are_not_yet():
    harness = taught()
    events = [{"id": id_, "text": "t0w1 t0w2 t0w3 t0w4", "label": "k1"} for id_ in "ab"]
    harness.send([events[0], *time_passing(0), *time_passing(2 * WAIT), events[1], *time_passing(2 * WAIT)])
    assert served(harness) == (1, 0, 0)
    execute(harness.learner, Merge("k0", "k1"))
    harness.send(time_passing(4 * WAIT))
    assert served(harness) == (2, 0, 1)


@pytest.mark.parametrize(
    "changes",
    [{}, {"model__multi_label": True}, {"join__max_age_days": 1.5 * WAIT / 86_400}, {"join__max_mib": 0.035}],
)
def test_batch_boundaries_and_restarts_change_nothing(changes, tmp_path):
    events = messy(600, multi_label="model__multi_label" in changes)
    events, rng = [event | {"time": START + i} for i, event in enumerate(events)], random.Random(1)
    whole, broken = (
        Harness(quality__confirm_after_seconds=WAIT, quality__window=150, **changes) for _ in range(2)
    )
    whole.send(events)
    while events:
        size = rng.choice([1, 2, 7, 60])
        broken.send(events[:size])
        events = events[size:]
        if rng.random() < 0.3:
            broken.restart(tmp_path)
    assert 0 < report_of(whole.learner).confirmed < report_of(whole.learner).window == 150
    for part in ("learner", "join"):  # The queue samples its mistakes by batch.
        assert frozen(broken.engine.snapshot()[part]) == frozen(whole.engine.snapshot()[part])


def test_only_answers_from_after_it_was_turned_on_are_confirmed(tmp_path):
    harness = Harness()
    harness.send(labelled(300) + documents(10)[0])
    harness.restart(tmp_path, settings_with(quality__confirm_after_seconds=WAIT))
    harness.send(documents(5, 1, "new")[0] + time_passing(1) + time_passing(2 * WAIT))
    assert served(harness) == (5, 5, 1)
    harness.restart(tmp_path, settings_with())
    harness.send(time_passing(4 * WAIT))
    assert served(harness)[:2] == (300, 0)


def test_what_was_trained_on_is_not_confirmed(tmp_path):
    history = [event | {"id": f"old{i}"} for i, event in enumerate(labelled(50))]
    later = documents(10)[0] + time_passing(1) + time_passing(2 * WAIT)
    flags = "--state", tmp_path / "state", "--set", f"quality.confirm_after_seconds={WAIT}"
    invoke("train", write(tmp_path / "history.jsonl", history), *flags)
    ran = invoke("run", "--input", write(tmp_path / "in.jsonl", later), "--output", tmp_path / "out", *flags)
    assert "accuracy 100.0% over the last 10 due answers" in ran.stderr
    assert learner_in(read_state(tmp_path / "state")).version == 50


def test_a_wait_that_documents_do_not_outlast_is_refused(tmp_path):
    settings = settings_with(quality__confirm_after_seconds=86_400, join__max_age_days=1)
    with pytest.raises(SettingsError, match="must be shorter than"):
        Worker(Job([str(write(tmp_path / "in.jsonl", []))], str(tmp_path / "out")), settings)
