from playwright.sync_api import expect

from tests.web.live import LESSONS, live

MARKUP = '<img src="x" onerror="document.title=1"><b>bold</b>'


def test_an_operator_tries_a_text_on_a_page_that_loads_nothing_from_elsewhere(page, tmp_path):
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
    assert all(url.startswith(worker.url) for url in requested)
    expect(page.locator("#status")).to_have_text("Disconnected")


def test_markup_in_a_label_an_id_or_a_text_shows_as_text(page, tmp_path):
    with live(tmp_path) as worker:
        worker.append(
            [*LESSONS, {"id": MARKUP, "title": MARKUP, "text": MARKUP, "label": MARKUP}, {"text": MARKUP}]
        )
        page.goto(worker.url)
        page.locator("#trial-text").fill(MARKUP)
        for part in ("#classes", "#confusion", "#ranking", "#evidence"):
            expect(page.locator(part)).to_contain_text(MARKUP)
        assert page.locator("main img, main b").count() == 0
        assert page.title() == "stream-cls"


def test_the_page_asks_for_the_token_and_teaches_a_blank_model(page, tmp_path, monkeypatch):
    monkeypatch.setenv("PAGE_TOKEN", "open-sesame")
    with live(tmp_path, {"http.token_from": "env:PAGE_TOKEN"}) as worker:
        page.goto(worker.url)
        for token, part, text in (("wrong", "#sign-in", "not accepted"), ("open-sesame", "#status", "Live")):
            page.get_by_label("Token", exact=True).fill(token)
            page.keyboard.press("Enter")
            expect(page.locator(part)).to_contain_text(text)

        expect(page.locator("#quality dd")).to_have_text(["–"] * 3)
        expect(page.locator("#accuracy")).to_have_text("–")

        page.locator("#trial-text").fill("good morning")
        expect(page.locator("#verdict")).to_contain_text("Nothing is learned yet")
        page.get_by_label("The right label").fill("greeting")
        page.keyboard.press("Enter")
        expect(page.locator("#verdict")).to_have_text("The model answers greeting.")
        expect(page.locator("#classes tbody td")).to_have_text(["1", "1", "–", "0%"])
