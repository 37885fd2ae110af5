import json
import re
import signal
import socket
import subprocess

import pytest
from playwright.sync_api import expect

from tests.programs import eventually, free_address, need
from tests.web.live import LESSONS, live
from tests.worker.running import process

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
        for part in ("#classes", "#confusion", "#mix", "#ranking", "#evidence"):
            expect(page.locator(part)).to_contain_text(MARKUP)
        assert page.locator("main img, main b").count() == 0
        assert page.title() == "stream-cls"


def test_a_refused_token_is_announced_each_time(page, tmp_path, monkeypatch):
    monkeypatch.setenv("PAGE_TOKEN", "open-sesame")
    with live(tmp_path, {"http.token_from": "env:PAGE_TOKEN"}) as worker:
        page.goto(worker.url)
        token, alert = page.get_by_label("Token", exact=True), page.get_by_role("dialog").get_by_role("alert")
        expect(page.locator("#status")).to_have_text("Needs its token")
        alert.evaluate("""alert => {
            window.said = [];
            new MutationObserver(() => said.push(alert.textContent)).observe(alert, {childList: true});
        }""")
        for _ in range(2):
            token.fill("wrong")
            token.press("Enter")
            expect(alert).to_contain_text("not accepted")
            expect(token).to_have_attribute("aria-invalid", "true")
            expect(token).to_be_focused()
        assert [bool(words) for words in page.evaluate("said")] == [True, False, True]
        assert page.evaluate("sessionStorage.getItem('token')") is None

        token.fill("open-sesame")
        token.press("Enter")
        expect(page.get_by_role("dialog")).to_be_hidden()
        expect(page.locator("#status")).to_have_text("Live")
        expect(page.locator("#next")).to_contain_text("$API_TOKEN")
        assert "open-sesame" not in page.content()


def test_an_empty_page_says_what_to_do_next_and_its_command_works(page, tmp_path):
    with live(tmp_path, {"input.text_field": "mail.it's $HOME"}) as worker:
        page.goto(worker.url)
        step = page.locator("#next")
        expect(step).to_contain_text(f"No document has come yet. Write documents to {worker.input}")
        expect(page.locator("#accuracy, #coverage, #estimate, #quality dd")).to_have_text(["–"] * 6)
        need("curl")
        subprocess.run(["sh", "-c", step.locator("pre").inner_text() + " -sf --noproxy '*'"], check=True)
        expect(step).to_contain_text("no label is learned yet")
        worker.append([step.locator("pre").inner_text()])
        expect(step).to_be_hidden()
        expect(page.locator("#counts dd")).to_have_text(["2", "2", "1", "0"])
        expect(page.locator("#classes tbody tr > *")).to_have_text(["delivery", "1", "1", "–", "0%"])


def test_a_worker_that_skips_every_event_says_so(page, tmp_path):
    with live(tmp_path, {"input.skip_when": 'op = "d"'}) as worker:
        worker.input.write_text('{"op": "d", "text": "a"}\n')
        page.goto(worker.url)
        expect(page.locator("#next")).to_contain_text("Every event so far was skipped")
        expect(page.locator("#counts dd")).to_have_text(["1", "0", "0", "1", "0"])


def test_the_box_answers_only_the_text_that_it_holds_and_as_the_model_is_now(page, tmp_path):
    with live(tmp_path) as worker:
        page.goto(worker.url)
        box, verdict = page.locator("#trial-text"), page.locator("#verdict")
        box.fill("lunch")
        expect(verdict).to_contain_text("Nothing is learned yet")
        worker.append(each | {"text": each["text"] + "."} for each in LESSONS)  # Not taught through the box.
        expect(verdict).to_have_text("The model answers ham.")

        held = []
        page.route("**/predict", lambda route: held.append(route))
        with page.expect_request("**/predict"):
            box.fill("a free prize")
        assert (verdict.inner_text(), page.locator("#reasons").inner_text()) == ("Asking…", "")
        box.fill("zzqx.")
        eventually(lambda: page.wait_for_timeout(20) or len(held) == 2)
        held[1].continue_()
        guess = re.compile(r"The model knows no word of this text, so its answer, \w+, is only a guess\.")
        expect(verdict).to_have_text(guess)
        with page.expect_response("**/predict"):
            held[0].continue_()  # The older reply comes last.
        page.unroute("**/predict")
        page.wait_for_timeout(100)
        assert page.locator("#evidence").inner_text() == "zzqx."

        page.get_by_label("The right label", exact=True).fill("noise")
        page.keyboard.press("Enter")
        expect(verdict).to_have_text(re.compile("^The model answers"))


def test_a_worker_that_rejects_is_not_live_and_shows_why_until_the_document_is_erased(page, tmp_path):
    with live(tmp_path) as worker:
        worker.append([*({"id": f"m{n}", "body": f"{MARKUP} private {n}"} for n in range(3)), "not json"])
        page.goto(worker.url)
        expect(page.locator("#status")).to_have_text("Rejecting")
        expect(page.locator("#status")).not_to_have_class(re.compile("live"))
        expect(page.locator("#inputs")).to_contain_text(str(worker.input))
        expect(page.locator("#counts dd")).to_have_text(["4", "0", "0", "4"])
        first, second = page.locator("#rejected li").all()
        expect(first).to_be_in_viewport()
        expect(first).to_contain_text(re.compile(r"invalid_event × 3.*input\.text_field.*in\.jsonl:3"))
        assert json.loads(first.locator("pre").inner_text())["body"] == f"{MARKUP} private 2"
        assert page.locator("main img, main b").count() == 0

        worker.append([{"id": "m2", "erase": True}, *LESSONS])
        expect(page.locator("#status")).to_have_text("Live")
        expect(first).to_contain_text("may be about an erased document")
        expect(second).to_contain_text("not json")
        assert "private" not in page.content()


def test_a_worker_is_not_live_while_its_loop_is_held_up_or_its_figures_cannot_be_had(page, tmp_path):
    with live(tmp_path) as worker:
        page.goto(worker.url)
        expect(page.locator("#status")).to_have_text("Live")
        with worker.worker._lock:  # As a long batch would.
            worker.input.write_text('{"text": "a"}\n')
            expect(page.locator("#status")).to_have_text("Held up")
        expect(page.locator("#status")).to_have_text("Live")
        page.route("**/model", lambda route: route.fulfill(status=502, body="Bad gateway"))
        expect(page.locator("#banner")).to_have_text("Refused: the reply had status 502.")
        page.unroute("**/model")
        expect(page.locator("#status")).to_have_text("Live")


@pytest.mark.long
def test_a_freeze_and_a_restart_end_live_and_leave_gaps(page, tmp_path):
    address, source, state = free_address(), tmp_path / "in.jsonl", tmp_path / "state"
    source.write_text("".join(json.dumps(each) + "\n" for each in LESSONS))
    flags = ["--input", source, "--output", tmp_path / "out.jsonl", "--state", state, "--http", address]
    status, curve = page.locator("#status"), page.locator("#accuracy-chart .curve.main")

    def expect_pieces(count):
        expect(curve).to_have_attribute("d", re.compile(f"^(M[^M]*){{{count - 1},}}M[^M]*L[^M]*$"))
        assert page.locator("#accuracy-chart .gap").count() >= count - 1

    with process("run", "--follow", *flags, "--set", "model.memory_mib=16") as running:
        eventually(lambda: running.poll() is not None or is_listening(address), 240)
        page.goto(f"http://{address}")
        expect_pieces(1)
        running.send_signal(signal.SIGSTOP)
        expect(status).to_have_text("Not answering", timeout=15_000)
        expect(page.locator("#tiles .headline")).to_have_text(["–"] * 3)
        page.wait_for_timeout(1500)
        running.send_signal(signal.SIGCONT)
        expect(status).to_have_text("Live")
        expect_pieces(2)
        running.terminate()
        assert running.wait(60) == 0

    page.locator("#trial-text").fill("lunch")
    expect(page.locator("#verdict")).to_have_text("The worker does not answer.")
    with live(tmp_path, state=state, address=address):
        expect(page.locator("#verdict")).to_have_text("The model answers ham.")
        page.reload()
        expect_pieces(3)
        expect(page.locator("#intake-remark")).to_have_text("20 distinct documents since the state began.")


def is_listening(address):
    host, port = address.split(":")
    with socket.socket() as probe:
        return probe.connect_ex((host, int(port))) == 0
