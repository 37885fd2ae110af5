"""The review panel in real Chromium, against a real worker."""

import html
import re
import time

import pytest
from playwright.sync_api import expect

from tests.web.labeller import LESSONS, QUEUE_ALL, TOPICS, Labeller, labels_sent, right_label, tickets
from tests.web.live import live

MARKUP = '<img src="x" onerror="document.title=1"><b>bold</b>'


@pytest.fixture
def worker(tmp_path):
    with live(tmp_path, QUEUE_ALL) as running:
        running.append([*LESSONS, *tickets(30)])
        yield running


@pytest.fixture
def other_page(browser):
    with browser.new_context() as context:
        yield context.new_page()


def waiting(worker):
    return [each["id"] for each in worker.client.get("/reviews?limit=100").json()["reviews"]]


def learned(worker):
    return {each["label"]: each["labels_learned"] for each in worker.client.get("/model").json()["classes"]}


def test_fast_keys_wait_for_a_slow_network_and_undo_reaches_labels_in_any_state(page, worker):
    ana = Labeller(page, worker.url)
    ana.label()
    expect(ana.status).to_have_text("Labelled: billing")
    with ana.slow_network():
        assert ana.label(6) == [1, 2, 3, 4, 5, 6]
        expect(ana.history).to_have_text([re.compile("Sending")] * 6 + ["Labelled: billing"])
        expect(ana.status).to_contain_text("6 labels still to confirm")
        for number in (6, 5, 4):  # Four go at once, so the last of these is on its way.
            ana.press("Backspace")
            ana.sees(number)
        ana.type("login\n")
        ana.sees(5)
    ana.settle()
    page.reload()
    ana.sees(5)
    page.get_by_role("button", name="Undo for t0").click()
    ana.sees(0)
    ana.settle()

    sent = labels_sent(worker.input)
    assert {who for _, _, who in sent} == {"Ana"}
    assert {id_: [label for own, label, _ in sent if own == id_] for id_, _, _ in sent} == {
        "t0": ["billing", None],
        "t1": ["bug"],
        "t2": ["login"],
        "t3": ["billing"],
        "t4": ["bug", None, "login"],
    }
    assert learned(worker) == {"billing": 6, "bug": 6, "login": 7}
    assert set(waiting(worker)) == {f"t{n}" for n in (0, *range(5, 30))}


def test_a_slip_of_the_hand_labels_one_document_and_not_the_next(page, worker):
    ana = Labeller(page, worker.url)
    ana.sees(0)
    ana.choices.first.dblclick()
    expect(ana.status).to_contain_text("double click")
    ana.sees(1)

    for _ in range(5):  # Held down.
        page.keyboard.down("1")
    page.keyboard.up("1")
    ana.sees(2)

    def key(digit, at, *kinds):
        for kind in kinds:
            event = {"type": kind, "key": digit, "code": f"Digit{digit}", "timestamp": at}
            devtools.send("Input.dispatchKeyEvent", event)

    devtools = page.context.new_cdp_session(page)
    key("1", time.time() - 60, "keyDown", "keyUp")  # As one that waited for a frozen page.
    expect(ana.status).to_contain_text("before this document was on screen")
    soon = time.time() + 60
    key("1", soon, "keyDown")
    key("2", soon + 0.01, "keyDown", "keyUp")
    expect(ana.status).to_contain_text("two keys")
    key("1", soon + 0.1, "keyUp")
    ana.sees(3)

    page.set_viewport_size({"width": 1280, "height": 400})
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    ana.press("1")
    expect(ana.status).to_contain_text("out of view")
    expect(ana.text).to_be_in_viewport()
    ana.settle()
    assert sorted(id_ for id_, _, _ in labels_sent(worker.input)) == ["t0", "t1", "t2"]


def test_two_labellers_get_different_documents_and_an_onlooker_holds_none(page, other_page, worker):
    ben = Labeller(other_page, worker.url, name=None)
    ben.sees(0)
    ben.choices.first.click()
    expect(ben.status).to_contain_text("give your name")
    ana = Labeller(page, worker.url)
    ana.sees(0)
    ben.type("Ben")
    ben.button("Start labelling").dblclick()
    given = {"Ana": [], "Ben": []}
    for _ in range(6):
        given["Ana"] += ana.label()
        given["Ben"] += ben.label()
    ana.settle()
    ben.settle()
    expected = {(f"t{n}", right_label(n), name) for name, numbers in given.items() for n in numbers}
    assert len({id_ for id_, _, _ in expected}) == 12
    assert sorted(labels_sent(worker.input)) == sorted(expected)

    with other_page.context.new_page() as later:
        later.goto(worker.url)
        expect(later.get_by_label("Your name")).to_have_value("Ben")


def test_nothing_changes_under_the_labeller_unawares(page, worker):
    ana = Labeller(page, worker.url)
    _, choices = ana.read()
    ana.type("bil")
    worker.append([{"text": f"ticket 0: invoice refund charge {n}", "label": choices[-1]} for n in range(40)])
    ana.poll()
    expect(page.locator(".review-choices .number").last).to_have_text(re.compile(r"^([5-9]\d|100)%"))
    expect(ana.choices).to_have_text(choices)

    worker.append([{"id": "t0", "text": "ticket 0: invoice refund charge twice"}])
    ana.poll()
    expect(page.locator(".review-notice")).to_contain_text("edited")
    expect(page.locator("#review-speech")).to_contain_text("edited")
    expect(ana.text).to_contain_text("twice")
    ana.type("l\n")  # This only takes note of the edit.
    expect(ana.box).to_have_value("bill")
    page.reload()
    expect(ana.box).to_have_value("bill")
    assert labels_sent(worker.input) == []
    ana.box.click()
    ana.press("Enter")
    expect(ana.status).to_have_text("Labelled: billing")

    worker.append([{"id": "t1", "label": "login"}])
    ana.poll()
    expect(page.locator(".review-notice")).to_contain_text("left your queue")
    ana.press("1")
    expect(ana.status).to_contain_text("Ignored")
    ana.press("Enter")

    with ana.slow_network():
        assert ana.label(2) == [2, 3]
        other = {"id": "t3", "label": "bug", "labeller": "Ben"}
        worker.append([{"id": "t2", "text": "ticket 2: password account locked again"}, other])
    ana.settle()
    expect(ana.history).to_have_text(["Not accepted: billing", "Not accepted: login", "Labelled: billing"])
    expect(page.locator("#review-problems li")).to_contain_text(["edited", "Ben"])
    expect(ana.status).to_contain_text("Not accepted")
    ana.press("Backspace")
    expect(ana.status).to_contain_text("nothing to undo")
    assert worker.worker.status.rejected["stale_label"] == 2


def test_a_typo_makes_no_class_and_the_queue_can_be_skipped_and_narrowed(page, worker):
    ana = Labeller(page, worker.url)
    ana.sees(0)
    ana.type("biling\n")
    expect(page.get_by_role("listbox").get_by_role("option")).to_have_text(["billing", "biling New class"])
    ana.sees(0)
    ana.press("Enter")
    ana.type("sales\n\n")
    ana.settle()
    assert set(learned(worker)) == {"billing", "bug", "login", "sales"}

    ana.press("ArrowRight")
    ana.sees(3)
    ana.press("Control+z")
    ana.sees(2)
    page.get_by_label("Only documents served as").select_option("bug")
    skipped = []
    for _ in range(worker.client.get("/reviews?class=bug").json()["matching"]):
        skipped.append(ana.read()[0])
        ana.press("ArrowRight")
    assert skipped == [n for n in range(2, 30) if right_label(n + (n % 4 == 3)) == "bug"]
    ana.button("Show skipped documents").click()
    ana.sees(skipped[0])


def test_multi_label_mode_edits_the_served_set_and_can_say_that_none_applies(page, tmp_path):
    with live(tmp_path, QUEUE_ALL | {"model.multi_label": True, "input.id_field": "mail.key"}) as worker:
        events = [*LESSONS * 3, *tickets(8)]
        worker.append([{"mail": {"key": f"{i}-{event['id']}"}} | event for i, event in enumerate(events)])
        ana = Labeller(page, worker.url)
        checked = page.get_by_role("checkbox", checked=True).locator("bdi")
        expect(checked).to_have_text(["billing"])
        page.get_by_role("checkbox", name="login").click()
        ana.press("Enter")
        ana.sees(1)
        ana.press("Backspace")
        expect(checked).to_have_text(["billing", "login"], use_inner_text=True)
        ana.type("1\n")

        ana.sees(1)
        ana.type("1\n")
        expect(ana.status).to_contain_text("Check a label")
        ana.type("/[]\n\n")
        expect(page.get_by_role("listbox")).to_contain_text("None applies")
        ana.press("Escape")
        ana.type("bug|billing\n\n")
        ana.sees(2)
        ana.press("0")
        ana.settle()
        expect(ana.status).to_have_text("Labelled: none applies")

        page.locator("#trial-text").fill("invoice crash")
        page.get_by_label("The right label").fill("billing|bug")
        ana.press("Enter")
        expect(page.locator("#toast")).to_have_text("Labelled: billing, bug")
        lines = worker.input.read_text().replace('"mail":{"key"', '"id":{"key"')
        (tmp_path / "sent").write_text(lines)
        sent = [(id_["key"], labels and sorted(labels)) for id_, labels, _ in labels_sent(tmp_path / "sent")]
        assert dict(sent[:-1]) == {"45-t0": ["login"], "46-t1": ["billing", "bug"], "47-t2": []}
        assert set(learned(worker)) == {"billing", "bug", "login"}


def test_a_mistake_holds_still_and_is_corrected_or_taken_back(page, tmp_path):
    def slips(*names):
        return [{"id": name, "text": f"invoice refund charge {name}", "label": "bug"} for name in names]

    with live(tmp_path) as worker:
        worker.append([*LESSONS, *slips("first"), *LESSONS[:3], *slips("second")])
        ana = Labeller(page, worker.url)
        expect(ana.text).to_contain_text("review.share is 0")
        ana.button("Recent mistakes").click()
        expect(ana.text).to_contain_text("second")
        markup = {"id": MARKUP, "title": MARKUP, "text": html.escape(MARKUP), "label": MARKUP}
        worker.append([markup])
        ana.poll()
        expect(ana.button("Show 1 more")).to_be_visible()
        expect(ana.text).to_contain_text("second")

        ana.type("billing\n")
        expect(ana.text).to_contain_text("first")
        ana.press("Delete")
        expect(ana.status).to_have_text("Label taken back")
        ana.press("Backspace")
        expect(ana.status).to_contain_text("Undone")
        expect(ana.text).to_contain_text("first")
        assert sorted(labels_sent(worker.input), key=lambda each: each[0]) == [
            ("first", None, "Ana"),
            ("first", "bug", ""),  # The label that returns is not Ana's.
            ("second", "billing", "Ana"),
        ]

        ana.button("Show 1 more").click()
        page.locator("#review-mistakes").get_by_role("button", name="bold").click()
        for part in ("#review-text", "#review-about", "#review-mistakes", ".review-choices"):
            expect(page.locator(part)).to_contain_text(MARKUP)
        assert page.locator("main img, main b").count() == 0
        worker.append([{"id": MARKUP, "label": "login"}])
        ana.poll()
        expect(page.locator(".review-notice")).to_contain_text("just changed")


def test_on_a_phone_a_long_document_opens_with_its_evidence_and_a_double_tap_labels_once(browser, tmp_path):
    phone = {"viewport": {"width": 390, "height": 560}, "has_touch": True, "is_mobile": True}
    classes = [f"a_class_with_a_rather_long_name_{n}" for n in range(74)]
    with live(tmp_path, QUEUE_ALL) as worker, browser.new_context(**phone) as context:
        long = {"id": "long", "text": f"ticket 99: {'zzz ' * 400}🎉 invoice"}
        worker.append([*({"text": f"word{n}", "label": name} for n, name in enumerate(classes)), *LESSONS])
        worker.append([long, *tickets(4)])
        page = context.new_page()
        ana = Labeller(page, worker.url)
        ana.sees(99)
        mark = ana.text.locator("mark.toward").last
        expect(mark).to_have_text("invoice")
        expect(mark).not_to_be_in_viewport()
        ana.button("Next evidence").tap()
        expect(ana.text.locator(".found")).to_be_in_viewport()
        ana.button("Show all").tap()
        assert ana.text.evaluate("(e) => e.scrollHeight <= e.clientHeight && e.clientHeight > 500")
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        assert (
            ana.choices.evaluate_all("(all) => all.filter((e) => e.scrollWidth <= e.clientWidth).length") == 5
        )

        ana.box.tap()
        expect(page.get_by_role("listbox").get_by_role("option")).to_have_count(77)
        page.get_by_role("listbox").get_by_role("option", name=classes[70]).tap()
        ana.sees(0)
        expect(ana.text).to_be_in_viewport()
        ana.choices.first.scroll_into_view_if_needed()
        box, devtools, start = (
            ana.choices.first.bounding_box(),
            context.new_cdp_session(page),
            time.time() + 5,
        )
        for i, points in enumerate([[{"x": box["x"] + 9, "y": box["y"] + 9}], []] * 2):
            touch = {"type": "touchStart" if points else "touchEnd", "touchPoints": points}
            devtools.send("Input.dispatchTouchEvent", touch | {"timestamp": start + 0.07 * i})
        expect(ana.status).to_contain_text("double click")
        expect(ana.status).to_be_in_viewport()
        ana.settle()
        assert [id_ for id_, _, _ in labels_sent(worker.input)] == ["long", "t0"]


def test_labels_that_a_closed_tab_left_unsent_go_out_from_the_next(other_page, worker):
    ana = Labeller(other_page, worker.url)
    other_page.route("**/reviews/label", lambda route: route.abort())
    ana.label(2)
    assert "ticket" not in other_page.evaluate("JSON.stringify([localStorage, sessionStorage])")
    other_page.goto("about:blank")
    assert labels_sent(worker.input) == []
    later = Labeller(other_page.context.new_page(), worker.url, name=None)
    expect(later.history).to_have_text(["Labelled: bug", "Labelled: billing"])
    assert sorted(labels_sent(worker.input)) == [("t0", "billing", "Ana"), ("t1", "bug", "Ana")]


def test_a_label_that_will_not_be_learned_is_not_called_labelled(page, tmp_path):
    with live(tmp_path, QUEUE_ALL | {"model.frozen": True, "model.allowed_labels": list(TOPICS)}) as worker:
        worker.append(tickets(1))
        ana = Labeller(page, worker.url)
        expect(ana.choices).to_have_text(list(TOPICS))
        ana.type("sales\n\n")
        expect(page.get_by_role("listbox")).to_contain_text("allows no new one")
        ana.press("Escape")
        ana.label()
        expect(ana.status).to_contain_text("Kept: billing. The model is frozen")
        expect(ana.text).to_contain_text("No document is waiting")
