"""Sixty documents are labelled across a reload and a `kill -9`, and each label is learned once."""

import contextlib
import json

import httpx
import pytest
from playwright.sync_api import expect

from stream_cls.web import serve
from tests.group.team import Team
from tests.programs import eventually, free_address
from tests.web.labeller import LESSONS, TOPICS, Labeller, right_label, tickets
from tests.worker.running import process

DOCUMENTS = 60
SETTINGS = ("review.share=1", "model.memory_mib=8", "drift.detector=none")


class Killable(contextlib.ExitStack):
    """A worker in a process of its own, which comes back on the same address."""

    def __init__(self, *arguments):
        super().__init__()
        address = free_address()
        self.url = f"http://{address}"
        self._arguments = ["run", *arguments, "--http", address, *(f"--set={each}" for each in SETTINGS)]

    def start(self):
        self._process = self.enter_context(process(*self._arguments))

    def kill(self):
        self._process.kill()
        self._process.wait()

    def get(self, path):
        assert self._process.poll() is None, "the worker ended"
        with contextlib.suppress(httpx.TransportError):
            reply = httpx.get(self.url + path, trust_env=False, timeout=60)
            return reply.json() if reply.is_success else {}
        return {}

    def until_waiting(self, count):
        eventually(lambda: self.get("/reviews?limit=1").get("waiting") == count, 280)


def label_through_a_crash(ana, worker):
    """Label 45 documents, of which some are in flight at the kill and some come while the worker is dead."""
    ana.button("Hide the figures").click()
    numbers = ana.label(12)
    ana.page.reload()
    numbers += ana.label(12)
    ana.settle()
    with ana.page.expect_response("**/reviews/claim"):
        ana.poll()
    numbers += ana.label(3)
    worker.kill()
    numbers += ana.label(3)
    expect(ana.status).to_contain_text("still to confirm. The worker does not answer")
    expect(ana.history.first).to_contain_text("Sending")
    ana.page.goto("about:blank")  # So that only the browser's storage has the unsent labels.
    worker.start()
    eventually(lambda: worker.get("/reviews?limit=1"))
    ana.page.goto(worker.url)
    return numbers + ana.label(15)


def assert_each_is_learned_once(model, numbers):
    assert sorted(numbers) == list(range(DOCUMENTS))
    assert model["model_version"] == len(LESSONS) + DOCUMENTS
    each = (len(LESSONS) + DOCUMENTS) / len(TOPICS)
    assert {row["label"]: row["labels_learned"] for row in model["classes"]} == dict.fromkeys(TOPICS, each)


@pytest.mark.long
def test_on_a_followed_file(page, tmp_path):
    source = tmp_path / "in.jsonl"
    source.write_text("".join(f"{json.dumps(event)}\n" for event in [*LESSONS, *tickets(DOCUMENTS)]))
    files = ("--input", source, "--follow", "--output", tmp_path / "out.jsonl", "--state", tmp_path / "state")
    with Killable(*files) as worker:
        worker.start()
        worker.until_waiting(DOCUMENTS)
        ana = Labeller(page, worker.url)
        numbers = label_through_a_crash(ana, worker) + ana.label(15)
        ana.settle()
        expect(ana.text).to_contain_text("No document is waiting")
        expect(page.locator("#review-problems li")).to_have_count(0)
        assert_each_is_learned_once(worker.get("/model"), numbers)
    events = [json.loads(line) for line in source.read_text().splitlines()[len(LESSONS) + DOCUMENTS :]]
    given = {(event["id"], event["label"], event["labeller"]) for event in events}
    assert given == {(f"t{n}", right_label(n), "Ana") for n in range(DOCUMENTS)}


@pytest.mark.kafka
@pytest.mark.long
def test_in_a_group_of_two_with_a_labeller_on_each_worker(browser, page, broker, tmp_path):
    with (
        Team(broker, tmp_path, partitions=2, review__share=1, drift__detector="none") as team,
        browser.new_context() as context,
    ):
        topics = ("--input", broker.url(team.inputs[0]), "--output", broker.url(team.output))
        group = ("--group", team.name, "--state", tmp_path / "b", "--set=group.session_seconds=2")
        steady_url = team.enter_context(serve(team.start("a").worker, "127.0.0.1:0"))
        worker = team.enter_context(Killable(*topics, *group))
        worker.start()
        team.publish(LESSONS)
        team.until_version(len(LESSONS))
        worker.until_waiting(0)
        team.publish(tickets(DOCUMENTS))
        worker.until_waiting(DOCUMENTS)

        ana, ben = Labeller(page, worker.url), Labeller(context.new_page(), steady_url, "Ben")
        numbers = []
        for _ in range(5):
            numbers += ana.label() + ben.label()
        ben.settle()
        ben.button("Pause").click()
        numbers += label_through_a_crash(ana, worker) + ana.label(5)
        ana.settle()
        for each in (ana, ben):
            expect(each.text).to_contain_text("No document is waiting")
            expect(each.page.locator("#review-problems li")).to_have_count(0)
        for model in (worker.get("/model"), httpx.get(f"{steady_url}/model", trust_env=False).json()):
            assert_each_is_learned_once(model, numbers)
