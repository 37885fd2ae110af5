"""A worker on a file, with a teacher on loopback."""

import os
import subprocess
import sys
import threading
import time

import pytest
from typer.testing import CliRunner

from stream_cls.cli import app
from stream_cls.errors import SettingsError
from stream_cls.state.models import read_state
from stream_cls.state.replies import ReplyFile
from stream_cls.teacher import breaker, calls, cascade
from stream_cls.teacher.budget import Budget
from stream_cls.teacher.counts import Failure
from stream_cls.worker import Job, Worker, teaching
from tests.examples_log.desk import Desk, by, knowledge
from tests.teacher.server import Raw, Teacher, completion
from tests.teacher.world import CLASSES, asked, documents, truth
from tests.worker.events import LABELS, as_lines, labelled, read_lines
from tests.worker.running import Crash, crash, injected, settings


@pytest.fixture
def teacher():
    with Teacher(truth) as running:
        yield running


@pytest.fixture
def desk(tmp_path, teacher):
    return Desk(tmp_path / "desk", **CLASSES, **teacher.settings(share=1), drift__detector="none")


def accuracy(events, said):
    return sum(truth(a["text"]) == b["label"] for a, b in zip(events, said, strict=True)) / len(events)


def test_from_descriptions_alone_it_asks_about_the_doubtful_within_its_share(tmp_path, teacher):
    described = {label: f"about {label}" for label in LABELS}
    desk = Desk(tmp_path, encoder__descriptions=described, **teacher.settings(share=0.25))
    said = desk.run(events := documents(0, 600))
    assert [each["id"] for each in said] == [each["id"] for each in events]
    assert 125 < len(teacher.asked) == len(asked(said)) <= 150
    assert all(len(asked(said[:n])) <= n / 4 for n in range(600))
    assert len(asked(said[:80])) >= 14
    assert "about repair" in teacher.requests[0]["messages"][0]["content"]
    assert accuracy(events[300:], said[300:]) > 0.7
    exported = desk.export()
    assert [each["id"] for each in exported] == asked(said)
    assert {each["labeller"] for each in exported} == {"teacher"}

    before = knowledge(desk.learner)
    desk("rebuild")
    assert knowledge(desk.learner) == before and len(teacher.asked) == len(exported)
    desk.run(by("ann", [{"id": exported[0]["id"], "label": exported[0]["label"]}]))
    desk("undo", "--labeller", "teacher")
    assert [each["labeller"] for each in desk.export()] == ["ann"]
    assert desk.learner.served_by.model.columns.labels.sum() == pytest.approx(1)


def test_the_budget_goes_to_the_lowest_margins():
    budget, chosen = Budget(), []
    for margin in (i * 0.618034 % 1 for i in range(5000)):
        budget.earn(0.2)
        if budget.wants(margin, 0.2) and budget.credit >= 1:
            budget.credit -= 1
            chosen.append(margin)
    assert 980 < len(chosen) <= 1000 and max(chosen[50:]) < 0.25


def test_below_a_confidence_the_calls_fall_as_the_model_learns(desk, teacher):
    teacher.answer = lambda text: text.split()[0]
    events = [{"id": str(i), "text": f"{LABELS[i // 20 % 3]} w{i}"} for i in range(300)]
    said = desk.run(events, teacher__below_confidence=0.8)
    assert len(asked(said[:60])) > 30 and len(asked(said[-100:])) < 5
    assert all(each["label"] == LABELS[i // 20 % 3] for i, each in enumerate(said))


def test_multi_label(desk, teacher):
    teacher.answer = lambda text: [word for word in text.split() if word in LABELS]
    lists = [[], ["billing"], ["account", "repair"], ["billing", "repair"]] * 10
    events = [{"text": f"w{i} {' '.join(each)}"} for i, each in enumerate(lists)]
    said = desk.run(events, model__multi_label=True)
    assert [sorted(each["labels"]) for each in said] == lists == [each["labels"] for each in desk.export()]


def test_a_text_is_asked_about_once_until_a_person_or_another_teacher_has_a_say(desk, teacher):
    first = documents(0, 3)
    copies = [{"id": f"copy{i}", "text": first[i % 3]["text"]} for i in range(12)]
    said = desk.run(first + copies[:3]) + desk.run(copies[3:6])
    assert len(teacher.asked) == len(desk.export()) == 3 and len(asked(said)) == 9
    said = desk.run([{"id": "d0", "label": "repair"}]) + desk.run(copies[6:9])
    assert asked(said) == ["copy7", "copy8"] and len(teacher.asked) == 3
    desk.run(copies[9:], teacher__instructions="Look again.")
    assert len(teacher.asked) == 5


def test_an_undo_or_another_list_of_classes_gets_a_new_reply(desk, teacher):
    def answer(id_, label, **changes):
        teacher.answer = lambda _: label
        return desk.run([{"id": id_, "text": "the lamp is broken"}], **changes)[0]["label"]

    assert [answer("a", "billing"), answer("b", "repair")] == ["billing", "billing"]
    desk("undo", "--labeller", "teacher")
    assert answer("c", "repair") == "repair"
    assert answer("d", "lamps", model__allowed_labels=[*LABELS, "lamps"]) == "lamps"


def test_a_text_that_a_person_labelled_is_not_paid_for_and_one_that_returns_keeps_its_reply(desk, teacher):
    [known], [first] = labelled(0, 1), documents(1, 2)
    said = desk.run([*labelled(10, 40), known, *documents(0, 1)]) + desk.run(documents(0, 1))
    assert not asked(said) and not teacher.requests
    for event in first, first | {"text": f"{first['text']} again"}, first:
        desk.run([event])
    assert len(teacher.asked) == 2 and desk.export()[-1].items() >= (first | {"labeller": "teacher"}).items()


@pytest.mark.parametrize("labeller", ["ann", "teacher"])
@pytest.mark.parametrize("one_round", [False, True])
def test_a_document_whose_label_is_waiting_is_not_paid_for(desk, teacher, one_round, labeller):
    waiting, withdrawn, first, unrelated = documents(0, 4)
    desk.run(labelled(100, 200))
    early = by(labeller, [{"id": each["id"], "label": "repair"} for each in (waiting, withdrawn)])
    early += [{"id": withdrawn["id"], "retract": True}, first, {"id": first["id"], "label": "repair"}]
    late = [waiting, waiting, withdrawn, {"id": first["id"], "text": "quite another matter"}, unrelated]
    for events in [early + late] if one_round else [early, late]:
        desk.run(events)
    assert sorted(teacher.asked) == sorted(each["text"] for each in (first, *late[2:]))


def test_only_documents_that_need_it_are_sent_and_each_verbatim(desk, teacher):
    events = [
        {"title": "Hé", "text": ' <b>"x"</b>\n'},
        {"text": " "},
        {"text": "long " * 20},
        {"text": "urgent"},
        {"text": "has one", "label": "repair"},
        {"id": "gone", "erase": True},
        {"id": "gone", "text": "erased"},
    ]
    rules = [{"name": "urgent", "when": '"urgent"', "label": "repair"}]
    assert len(desk.run(events, teacher__max_characters=50, rules=rules)) == 6
    assert teacher.asked == ['Hé\n\n <b>"x"</b>\n']


def test_prompts_show_only_peoples_labels_that_stand(desk, teacher, monkeypatch):
    def shown():
        return {each["content"] for each in teacher.requests[-1]["messages"][1:-1:2]}

    known = labelled(0, 3)
    desk.run(known + documents(3, 5))
    assert shown() == {each["text"] for each in known}
    desk.run([{"id": "d0", "retract": True}])
    desk.run([{"id": "d1", "erase": True}, *documents(5, 6)])
    assert shown() == {known[2]["text"]}
    desk.run(documents(6, 7), teacher__examples=0)
    assert not shown()
    monkeypatch.setattr(cascade, "now_ms", lambda: int(time.time() + 2 * 86_400) * 1000)
    desk.run(documents(7, 8), examples__max_age_days=1)
    assert not shown()


def test_an_erased_documents_reply_goes_too(desk, teacher):
    desk.run([{"id": "secret", "text": "zarbeck"}, *documents(0, 2)])
    desk("erase", "secret")
    assert not desk.files_with("zarbeck")
    assert len(ReplyFile(desk.state / "replies.jsonl").cache.whole().replies) == 2


def test_the_hourly_cap_holds_through_restarts(desk, teacher, monkeypatch):
    for start in 0, 20:
        desk.run(documents(start, start + 20), teacher__calls_per_hour=11)
    assert len(teacher.asked) == 11
    monkeypatch.setattr(calls, "now_ms", lambda: int(time.time() + 3700) * 1000)
    desk.run(documents(40, 80), teacher__calls_per_hour=11)
    assert 11 < len(teacher.asked) <= 22


def test_each_failure_is_counted_and_the_model_answers(desk, teacher):
    events = documents(0, 8)
    bad = [
        Raw(500),
        Raw(429, headers=[("Retry-After", "0")]),
        Raw(400),
        "spam",
        completion(None, refusal="no"),
    ]
    replies = dict(zip((each["text"] for each in events[2:]), [*bad, None], strict=True))
    teacher.answer = lambda text: replies.get(text, "repair") or teacher.hang()
    desk.append(events)
    with desk.running(teacher__timeout_seconds=1) as running:
        running.until(lambda: running.status.predictions == 8)
    counts = running.status.teacher
    assert asked(desk.predictions()) == ["d0", "d1"] and desk.predictions()[-1]["label"] == "repair"
    assert +counts.failures == dict.fromkeys({*Failure} - {Failure.UNREACHABLE}, 1)
    assert (counts.documents, counts.calls, counts.replies, counts.prompt_tokens) == (8, 8, 2, 400)


def test_a_dead_teacher_holds_up_one_round_and_is_taken_back(desk, teacher, monkeypatch):
    monkeypatch.setattr(breaker, "_FIRST_PAUSE", 0.01)
    teacher.answer, release, more = teacher.hang, threading.Event(), iter(documents(300, 3000))
    desk.append(documents(0, 300))
    with desk.running(teacher__timeout_seconds=1) as running:
        running.until(lambda: running.status.predictions == 300)
        counts = running.status.teacher
        assert "no answer in 1 s" in counts.paused and counts.calls <= 10
        teacher.answer = lambda text: release.set() or truth(text)
        running.until(lambda: desk.append([next(more)]) or counts.replies > 2)
        assert counts.paused is None


def test_a_short_retry_after_is_waited_out(desk, teacher):
    replies = iter([Raw(429, headers=[("Retry-After", "0.3")])])
    teacher.answer = lambda text: next(replies, None) or truth(text)
    assert asked(desk.run(documents(0, 3), teacher__concurrency=1)) == ["d1", "d2"]
    (_, _, refused), (_, again, _), _ = teacher.answered
    assert again >= refused + 0.3


def test_a_stop_does_not_wait_for_the_teacher_and_loses_no_reply(desk, teacher, monkeypatch):
    monkeypatch.setattr(teaching, "GRACE_SECONDS", 0)
    events = documents(0, 4)
    teacher.answer = lambda text: teacher.hang() if text == events[3]["text"] else truth(text)
    desk.append(events)
    with desk.running(teacher__timeout_seconds=600) as running:
        running.until(lambda: running.status.teacher.replies == 3)
        waiting_at = running.status.active_at
        running.until(lambda: running.status.active_at > waiting_at)  # Which the health check reads.
        assert running.worker.report().model.window == 0  # It takes the lock, as requests do.
    teacher.answer = truth
    assert len(asked(desk.run())) == len(desk.export()) == 4 and len(teacher.asked) == 5


@pytest.mark.parametrize("resumed_with", [{}, {"teacher__url": ""}])
def test_a_stop_within_a_read_is_clean_and_repeats_nothing(desk, teacher, resumed_with):
    desk.append([*documents(0, 3), b"{", b"x" * (2 << 20), *documents(3, 40)])
    running = desk.running(teacher__concurrency=2)
    teacher.answer = lambda text: (len(teacher.asked) > 6 and running.worker.stop()) or truth(text)
    with running:
        running.join(45)
    state, teacher.answer = read_state(desk.state), truth
    assert state.clean and 6 < len(desk.predictions()) < 12
    desk.run(**resumed_with)
    assert [each["id"] for each in desk.predictions()] == [f"d{i}" for i in range(40)]
    assert len(teacher.asked) == len(set(teacher.asked)) and desk.run() == []
    assert len(read_lines(desk.state / "dead-letters.jsonl")) == 2


def test_a_stop_answers_all_that_was_read_from_a_pipe(desk, teacher, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with pipe.open("r+b", buffering=0) as writer:
        writer.write(as_lines(documents(0, 40)))
        worker = Worker(Job([str(pipe)], str(desk.sink)), settings(**desk.changes))
        teacher.answer = lambda text: worker.stop() or truth(text)
        worker.run()
    assert len(desk.predictions()) == worker.status.predictions == 40 > len(teacher.asked)


def test_a_refusal_is_paid_for_once_and_a_frozen_models_reply_is_learned_after_the_thaw(desk, teacher):
    teacher.answer = lambda text: completion(None, refusal="no") if text == "rude" else "repair"
    events = [{"text": "rude"}, {"text": "the lamp is broken"}]
    desk.run(events, model__frozen=True)
    desk.run(events * 2)
    desk.run(events)
    assert len(teacher.asked) == 2 and [each["text"] for each in desk.export()] == [events[1]["text"]]


def test_after_a_crash_nothing_is_asked_again(desk, teacher, tmp_path, monkeypatch):
    events = documents(0, 200)
    with injected(monkeypatch, "stream_cls.engine:Engine.process", after=crash, call=4), pytest.raises(Crash):
        desk.run(events, teacher__share=0.3)
    with (desk.state / "replies.jsonl").open("ab") as file:
        file.write(b'{"replies":[[1,')
    desk.run(teacher__share=0.3)
    assert len(teacher.asked) == len(set(teacher.asked))
    unbroken = Desk(tmp_path / "unbroken", **desk.changes)
    assert unbroken.run(events, teacher__share=0.3) == desk.predictions()


def test_a_wrong_model_stops_the_start_but_an_absent_server_does_not(desk, teacher):
    def check(*more):
        flags = ["--set", f"teacher.url={teacher.url}", "--set", "model.allowed_labels=a,b", "--set", *more]
        return CliRunner().invoke(app, ["check", "--input", str(desk.source), *flags])

    with pytest.raises(SettingsError, match=r"has no teacher\.model 'other'"):
        desk.run(documents(0, 5), teacher__model="other")
    assert "10% of documents" in " ".join(check("teacher.model=test").output.split())
    assert check("teacher.model=other").exit_code == 1 and not teacher.requests
    teacher.__exit__()
    with desk.running() as running:
        running.until(lambda: running.status.predictions == 5)
    assert "cannot be reached" in running.status.teacher.paused


def test_a_wrong_key_that_only_a_call_shows_stops_the_start_but_not_a_worker_that_had_replies(desk, teacher):
    teacher.answer = lambda _: Raw(401)
    with pytest.raises(SettingsError, match=r"answers 401; check teacher\.key_from"):
        desk.run(events := documents(0, 2), teacher__concurrency=1)
    teacher.answer = lambda text: truth(text) if text == events[0]["text"] else Raw(401)
    assert asked(desk.run(teacher__concurrency=1)) == ["d0"]


def test_without_a_url_nothing_of_the_teachers_is_loaded(tmp_path):
    (source := tmp_path / "in.jsonl").write_text('{"text": "a"}\n')
    script = f"""
import pathlib, sys
from stream_cls.settings import Settings
from stream_cls.worker import Job, Worker
Worker(Job([{str(source)!r}], "-", state=pathlib.Path({str(tmp_path / "state")!r})), Settings()).run()
assert not [name for name in sys.modules if name.startswith(("httpx", "stream_cls.teacher"))]
"""
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
