"""An erased document is in no file of the state, and stays out."""

import pytest

from stream_cls.batch import Strings
from stream_cls.engine.removed import IntSet
from stream_cls.errors import StateError
from stream_cls.events import DeadLetter, Original, Reason
from stream_cls.examples_log.erased_letters import ErasedLetters
from stream_cls.spans import hashes
from stream_cls.state.models import kept_models
from tests.engine.streams import Harness
from tests.examples_log.desk import Desk, knowledge
from tests.worker.events import as_lines, document, labelled, read_lines
from tests.worker.running import Crash, crash, injected, settings

ID = "ticket-quillon"
SECRET = {"id": ID, "text": "zarbeck writes that bi1 is wrong again", "label": "billing"}
TRACES = [
    SECRET | {"label": "account"},
    SECRET | {"text": SECRET["text"] + " today", "labeller": "zarbeck's agent"},
    SECRET | {"weight": "zarbeck"},  # A dead letter, like the next.
    b'{"id": "ticket-quillon", "text": "zarbeck',
    {"id": "open-quillon", "text": "zarbeck has no label"},
    {"id": "early-quillon", "label": "billing", "labeller": "zarbeck"},
]
IDS = ID, "open-quillon", "early-quillon"


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path / "desk")
    desk.run([*labelled(0, 200), b"{unrelated", *TRACES, document(900)[0]])
    desk.run(labelled(200, 300))
    return desk


def is_gone(desk):
    return desk.files_with("zarbeck") + desk.files_with("quillon") == []


def test_nothing_is_left_and_all_else_stays(desk, tmp_path):
    assert {name.split("/")[0] for name in desk.files_with("zarbeck")} == {
        *("checkpoints", "dead-letters.jsonl", "documents", "examples", "models")
    }
    assert "3 ids are erased, and the model is as if" in desk("erase", *IDS)
    assert is_gone(desk)
    assert [each["payload"] for each in read_lines(desk.state / "dead-letters.jsonl")] == [
        "{unrelated",
        "",
        "",
    ]
    later = [document(900)[1], {"id": "d7", "retract": True}, *labelled(300, 350)]
    desk.run(later)
    clean = Desk(tmp_path / "clean")
    clean.run([*labelled(0, 200), document(900)[0], *labelled(200, 300), *later])
    assert knowledge(desk.learner) == knowledge(clean.learner)
    desk("rebuild")
    assert knowledge(desk.learner) == knowledge(clean.learner)


def test_what_is_sent_again_is_answered_and_leaves_no_trace(desk, tmp_path):
    desk("erase", "--ids-from", "-", input="\ufeff" + "\r\n".join(f" {each}" for each in IDS))
    version, reviews = desk.learner.version, tmp_path / "reviews.jsonl"
    said = desk.run([*TRACES, document(901)[0]], job={"review": str(reviews)}, review={"share": 1})
    assert [each["id"] for each in said] == [ID, ID, ID, "open-quillon", "d901"]
    assert desk.learner.version == version and is_gone(desk)
    assert [each["id"] for each in read_lines(reviews)] == ["d901"]


def test_train_passes_over_an_erased_id(desk, tmp_path):
    desk("erase", *IDS)
    (history := tmp_path / "history.jsonl").write_bytes(
        as_lines([SECRET | {"text": "zarbeck"}, SECRET, *labelled(0, 1)])
    )
    desk("train", history)
    assert is_gone(desk)


def test_an_erase_event_in_a_file_for_train_is_carried_out_by_the_next_start(desk, tmp_path):
    erasures = [{"id": each, "erase": True} for each in IDS]
    (history := tmp_path / "history.jsonl").write_bytes(as_lines([*erasures, SECRET, *labelled(300, 301)]))
    desk("train", history)
    assert len(desk.export()) == 301
    desk.run()
    assert is_gone(desk)


def test_erase_events_are_gathered_and_carried_out_by_the_end_of_the_input(desk):
    desk.run([{"id": each, "erase": True} for each in (*IDS, "never seen")] + TRACES[:2])
    assert is_gone(desk) and desk.learner.removed.purges == 1
    assert len(read_lines(desk.state / "dead-letters.jsonl")) == 3


def test_a_letter_too_large_to_show_its_id_goes_with_any_erasure(desk):
    huge = {"text": "zarbeck " * 150_000, "id": ID}
    for _ in range(2):
        desk.run([huge, {"id": ID} | huge])
        desk("erase", *IDS)
        assert is_gone(desk)


def test_kept_models_go_if_the_log_cannot_say_what_they_learned(tmp_path):
    desk = Desk(tmp_path, join__max_mib=0.005)
    desk.run([SECRET, *labelled(0, 100)], examples__max_mib=0)
    desk.run(labelled(100, 200), examples__max_mib=1)
    desk("rebuild", "--force")
    assert "labels for 0 of the 1" in desk("erase", ID)
    assert is_gone(desk)


def test_an_erasure_drops_no_class_for_a_limit_that_was_lowered(desk):
    desk.run(model__max_classes=2)
    desk("erase", ID)
    assert (len(desk.learner.classes), len(desk.export()), desk.learner.settings.model.max_classes) == (
        3,
        300,
        2,
    )


def test_an_undo_does_not_bring_back_a_label_whose_erasure_waits(desk):
    with desk.running() as running:
        running.until_ready()
        desk.export()  # So the worker has looked for erasures from before its start.
        desk.append([{"id": ID, "erase": True, "labeller": "privacy"}])
        running.until_events(1)
        desk("undo", "--labeller", "privacy")
        assert desk.learner.served_by.model.columns.labels.sum() == 300


def test_an_erasure_does_not_depend_on_the_batches():
    events = [
        SECRET,
        {"id": ID, "erase": True},
        SECRET | {"label": "x"},
        {"id": ID, "label": "y"},
        *labelled(0, 3),
    ]
    whole, single = Harness(), Harness()
    assert whole.send(events) == [each for event in events for each in single.send([event])]
    assert whole.learner.version == 5 and whole.engine.join.snapshot() == single.engine.join.snapshot()


def test_a_running_worker_erases_within_the_stated_time(desk):
    with desk.running(examples__erase_within_seconds=0.2) as running:
        running.until_ready()
        desk.append([{"id": each, "erase": True} for each in IDS])
        running.until(lambda: (removed := desk.learner.removed).purges and not removed.purging)
        running.until(lambda: not running.worker.runtime.has_last_work())
        assert is_gone(desk)


def test_erasing_what_was_never_learned_keeps_the_models_for_rollback(desk):
    desk("erase", "open-quillon")
    assert desk.files_with("has no label") == []
    assert [each.model_version for each in kept_models(desk.state)][:2] == [202, 302]
    desk("rollback", "--to", 202)
    desk.run([{"id": "open-quillon", "text": "zarbeck has no label"}])
    assert desk.files_with("has no label") == []


@pytest.mark.parametrize(
    ("target", "call"),
    [
        ("stream_cls.join.join:Join.forget", 1),
        ("stream_cls.join.join:Join.void", 2),
        ("stream_cls.state.documents:DocumentFiles.wipe_before", 1),
        ("stream_cls.worker.keeper:Keeper._saved_twice", 1),
    ],
)
def test_a_crash_amid_an_erasure_is_made_good_by_the_next_start(desk, monkeypatch, target, call):
    with injected(monkeypatch, target, before=crash, call=call), pytest.raises(Crash):
        desk.run([*({"id": each, "erase": True} for each in IDS), *labelled(300, 310)])
    desk.run([document(900)[1]])
    assert is_gone(desk) and len(desk.export()) == 311
    assert [each["id"] for each in desk.predictions()].count("d305") == 1


@pytest.mark.parametrize("frozen", [False, True])
def test_an_erasure_never_waits_for_the_log(tmp_path, frozen):
    desk, other = (Desk(tmp_path / name, model__kind="naive_bayes") for name in "ab")
    desk.run([*labelled(0, 100), SECRET], examples__max_mib=0)  # The join remembers this one,
    forgotten = SECRET | {"id": "old-quillon", "text": "zarbeck again"}
    desk.run([forgotten], examples__max_mib=1)  # and the log this one.
    desk.run(model__frozen=frozen)
    assert "lacks 101 labels" in desk("erase", ID)
    desk.run(labelled(100, 200), join__max_mib=0.005)
    assert "rebuild --force" in desk("erase", "old-quillon")
    assert is_gone(desk)
    other.run(labelled(0, 200))
    counts, expected = (each.learner.served_by.model.columns.labels for each in (desk, other))
    assert counts.tolist() == expected.tolist()
    with pytest.raises(StateError, match="keeps no model"):
        desk("rollback", "--to", 101)


def test_a_damaged_log_stops_a_rebuild_and_no_erasure(desk):
    [segment] = (desk.state / "examples").iterdir()
    segment.write_bytes(segment.read_bytes().replace(b"d17", b"d71", 1))
    with pytest.raises(StateError, match=r"damaged in .*\.log"):
        desk("rebuild")
    assert "lacks" in desk("erase", *IDS)
    assert is_gone(desk)


def test_an_unfinished_last_line_is_erased_too(tmp_path):
    desk = Desk(tmp_path)
    desk.source.write_bytes(as_lines([*labelled(0, 20), SECRET]).rstrip())
    desk.run()
    desk("erase", ID)
    assert is_gone(desk)
    desk.run([b"", *labelled(20, 22)])
    assert is_gone(desk) and len(desk.export()) == 22


@pytest.mark.parametrize(
    ("payload", "record", "is_about"),
    [
        ('{"id": 1234.0}', None, True),
        ('{"after": {"id": "1234"}}', None, True),
        ('{"id": "a", "text": "1234", "count": 1234}', None, False),
        ('{"id": 999, "author": {"id": 1234}}', None, False),
        ('{"id": 999, "count": 1234, "text": "cut', None, False),
        ('{"id": 1234, "text": "cut', None, True),
        ("1234;some text;too;many", None, True),
        ("12345,order 1234 is late", None, False),
        ("\\x00", Original(value=b"\0\0\0\0\7\x081234\x02a"), True),
        ("{}", Original(key=b"1234"), True),
    ],
)
def test_a_dead_letter_is_known_by_its_id_in_any_shape(payload, record, is_about):
    letters = ErasedLetters(settings(input__id_from_key=True), IntSet(hashes(*Strings.of(["1234"]))))
    assert letters.has(DeadLetter(Reason.INVALID_JSON, "bad", "in/0:7", payload, record)) == is_about
