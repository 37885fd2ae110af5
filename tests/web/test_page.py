import json

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.programs import need
from tests.web.live import LESSONS, live

MARKUP = '<img src="x" onerror="document.title=1"><b>bold</b>'

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = need("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """Fails its test if a script throws, or the page breaks its own Content-Security-Policy."""
    tab, faults = browser.new_page(), []
    tab.on("pageerror", lambda error: faults.append(error))
    tab.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
    yield tab
    tab.close()
    assert faults == []


def last_event(worker):
    return json.loads(worker.input.read_text().splitlines()[-1])


def test_an_operator_tries_a_text_and_corrects_a_label_with_one_key(page, tmp_path):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    with live(tmp_path) as worker:
        worker.append([*LESSONS, {"id": "slip", "text": "win a free prize today", "label": "ham"}])
        assert "default-src 'none'" in page.goto(worker.url).headers["content-security-policy"]
        expect(page.locator("#version")).to_have_text("21")

        page.get_by_role("textbox", name="Try a text").press_sequentially("🎉🎉 zzz lunch")
        expect(page.locator("#evidence")).to_have_text("🎉🎉 zzz lunch")
        expect(page.locator("#verdict")).to_have_text("The model answers ham.")
        expect(page.locator("#evidence mark.toward").last).to_have_text("lunch")

        page.get_by_role("button", name="Recent mistakes").click()
        page.keyboard.press("j")
        expect(page.locator(".item:focus")).to_contain_text("win a free prize today")
        page.keyboard.press("1")
        expect(page.locator("#version")).to_have_text("22")
        expect(page.locator("#items")).not_to_contain_text("today")
        assert last_event(worker) == {"id": "slip", "label": "spam"}
    assert all(url.startswith(worker.url) for url in requested)
    expect(page.locator("#status")).to_have_text("Disconnected")


def test_markup_in_a_label_an_id_or_a_text_shows_as_text(page, tmp_path):
    with live(tmp_path) as worker:
        worker.append([*LESSONS, {"id": MARKUP, "title": MARKUP, "text": MARKUP, "label": MARKUP}])
        page.goto(worker.url)
        page.locator("#trial-text").fill(MARKUP)
        for part in ("#classes", "#confusion", "#items", "#ranking", "#evidence"):
            expect(page.locator(part)).to_contain_text(MARKUP)
        assert page.locator("main img, main b").count() == 0
        assert page.title() == "stream-cls"


def test_the_queue_holds_still_and_labels_in_the_shape_of_the_input(page, tmp_path):
    settings = {"review.share": 1, "model.multi_label": True, "input.id_field": "mail.key"}
    with live(tmp_path, settings) as worker:
        worker.append([*LESSONS, {"mail": {"key": "first"}, "text": "unlabelled"}])
        page.goto(worker.url)
        expect(page.locator(".item")).to_have_count(1)
        page.keyboard.press("j")
        worker.append([{"mail": {"key": "second"}, "text": "newer"}])
        expect(page.locator(".item .text")).to_have_text(["unlabelled", "newer"])
        page.keyboard.type("ojam, ham\n")
        expect(page.locator("#version")).to_have_text("21")
        assert last_event(worker) == {"mail": {"key": "first"}, "labels": ["jam", "ham"]}


def test_the_page_asks_for_the_token_and_teaches_a_blank_model(page, tmp_path, monkeypatch):
    monkeypatch.setenv("PAGE_TOKEN", "open-sesame")
    with live(tmp_path, {"http.token_from": "env:PAGE_TOKEN"}) as worker:
        page.goto(worker.url)
        for token, part, text in (("wrong", "#sign-in", "not accepted"), ("open-sesame", "#status", "Live")):
            page.get_by_label("Token", exact=True).fill(token)
            page.keyboard.press("Enter")
            expect(page.locator(part)).to_contain_text(text)

        expect(page.locator("#quality dd")).to_have_text(["–"] * 4)
        expect(page.locator("#accuracy")).to_have_text("–")

        page.locator("#trial-text").fill("good morning")
        expect(page.locator("#verdict")).to_contain_text("Nothing is learned yet")
        page.get_by_label("The right label").fill("greeting")
        page.keyboard.press("Enter")
        expect(page.locator("#verdict")).to_have_text("The model answers greeting.")
        expect(page.locator("#classes tbody td")).to_have_text(["1", "1", "–", "0%"])
