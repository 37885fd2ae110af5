"""A document that comes again, edited or not, has one label and one scored answer."""

import pytest

from stream_cls.engine.reporting import report_of
from tests.engine.streams import Harness
from tests.group.in_process import GroupHarness

TEXT = "the app crashes at login since the update"
TICKET = {"id": 1, "title": "Crash", "text": TEXT}
EDITED = TICKET | {"text": f"{TEXT}. Thanks"}
TITLE = {"id": 1, "title": "Crash"}
A, B, RETRACT = {"label": "a"}, {"label": "b"}, {"id": 1, "retract": True}


def counts(harness):
    return {
        each.label: each.labels_learned for each in report_of(harness.learner).classes if each.labels_learned
    }


@pytest.mark.parametrize(
    ("first", "second", "is_revision"),
    [
        (TEXT, "The app crashes at sign-in since the update!", True),
        (
            TEXT,
            f"{TEXT}. I reinstalled it twice, cleared my cache and rebooted, but nothing helps at all",
            True,
        ),
        ("refund", " \trefund\u00a0\u3000\r\n", True),
        ("???", "??? ", True),
        ("更新之后应用程序一登录就崩溃", "更新之后应用程序一登录就崩溃了。谢谢", True),
        ("не могу войти в приложение", "не могу войти в приложение сегодня", True),
        (TEXT, "the parcel never arrived at the depot", False),
        ("help", "help me to cancel this plan", False),
        ("更新之后应用程序一登录就崩溃", "我的包裹一直没有送到", False),
        (" ".join(f"a{i}" for i in range(30_000)), " ".join(f"b{i}" for i in range(30_000)), False),
    ],
    ids=range(10),
)
def test_an_id_that_returns_with_mostly_the_same_words_is_a_revision(first, second, is_revision):
    harness = Harness()
    harness.send([{"id": 1, "text": first, **A}, {"id": 1, "text": second, **B}])
    assert counts(harness) == ({"b": 1} if is_revision else {"a": 1, "b": 1})


@pytest.mark.parametrize("group", [False, True], ids=["alone", "group"])
@pytest.mark.parametrize(
    ("events", "standing", "version"),
    [
        pytest.param([TICKET | A, EDITED | A], "a", 1, id="edited"),
        pytest.param([TICKET | A, EDITED | B], "b", 2, id="edited and corrected"),
        pytest.param([TICKET | A, EDITED, {"id": 1, **B}], "b", 2, id="corrected after an edit"),
        pytest.param([TICKET, TITLE | A], "a", 1, id="labelled by title"),
        pytest.param([TICKET, {"id": 1, "title": "", **A}], "a", 1, id="labelled with empty fields"),
        pytest.param([TICKET | A, TITLE | B, TICKET | A], "b", 2, id="corrected by title"),
        pytest.param([TICKET | A, {"id": 1, **B}, TICKET, EDITED | A], "b", 2, id="redelivered"),
        pytest.param([{"id": 1, **B}, TICKET | A, TICKET | A], "b", 1, id="corrected before it came"),
        pytest.param([TICKET | A, RETRACT, TICKET | A], "", 2, id="redelivered after a retraction"),
        pytest.param([TICKET | A, TICKET | B, TICKET | A], "a", 3, id="there and back"),
    ],
)
def test_one_label_stands(events, standing, version, group, tmp_path):
    harness = GroupHarness(tmp_path) if group else Harness()
    assert len(harness.send(events)) == sum("title" in event for event in events)
    assert (counts(harness), harness.learner.version) == (dict.fromkeys(standing, 1), version)
    harness.send([RETRACT])
    assert not harness.model.table.plane("counts").any()
    if group:
        harness.tasks.close()


def test_a_label_teaches_the_whole_of_the_latest_version():
    edited, direct = Harness(), Harness()
    edited.send([TICKET, EDITED, TITLE, TITLE | A])
    direct.send([EDITED | A])
    assert edited.model.table.plane("counts").tolist() == direct.model.table.plane("counts").tolist()


def test_each_version_is_predicted_on_its_own_text_before_its_label():
    harness, twin = Harness(), Harness()
    for each in (harness, twin):
        each.send([{"text": "thanks", **B}, TICKET | A])
    assert harness.send([EDITED | B]) == twin.send([EDITED])
    assert twin.send([EDITED]) != twin.send([TICKET])


@pytest.mark.parametrize("first", [TICKET, TICKET | B], ids=["labelled later", "labelled at once"])
def test_the_first_answer_is_the_one_scored(first):
    harness = Harness()
    harness.send([{"text": TEXT, **A}])
    said = harness.send([first, *[{"text": TEXT, **B}] * 5])
    before = report_of(harness.learner)
    said += harness.send([EDITED | B])
    after = report_of(harness.learner)
    assert (said[0]["label"], said[-1]["label"]) == ("a", "b")
    assert (after.scored, after.scored_right) == (7, before.scored_right)


def test_an_edited_document_is_confirmed_once_by_its_first_answer():
    harness, start = Harness(quality__confirm_after_seconds=10), 1_700_000_000
    harness.send([{"text": TEXT, **A}, TICKET | {"time": start}, EDITED | {"time": start}, {"id": 1, **B}])
    harness.send([{"id": f"late{i}", **A, "time": start + 100 * (i // 8)} for i in range(40)])
    report = report_of(harness.learner)
    assert (report.window, report.confirmed, report.accuracy["served"]) == (1, 0, 0)
