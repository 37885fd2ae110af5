"""A person at the review panel, and documents that say which label they should get."""

import contextlib
import json
import re

from playwright.sync_api import expect

TOPICS = {"billing": "invoice refund charge", "bug": "crash error freeze", "login": "password account locked"}
LESSONS = [
    {"id": f"{label}{n}", "text": f"{words} {n}", "label": label}
    for n in range(5)
    for label, words in TOPICS.items()
]
QUEUE_ALL = {"review.share": 1}


def right_label(number):
    return list(TOPICS)[number % len(TOPICS)]


def tickets(count, start=0):
    """Every fourth has the words of another class, so that its label is not the first suggestion."""
    return [
        {"id": f"t{n}", "text": f"ticket {n}: {TOPICS[right_label(n + (n % 4 == 3))]}"}
        for n in range(start, start + count)
    ]


def labels_sent(path):
    """Return the label events in a followed file that came from the page, as (id, label, labeller)."""
    events = map(json.loads, path.read_text().splitlines())
    return [(e["id"], e.get("label", e.get("labels")), e["labeller"]) for e in events if "labeller" in e]


class Labeller:
    def __init__(self, page, url, name="Ana"):
        self.page, self.press, self.type = page, page.keyboard.press, page.keyboard.type
        self.text, self.status = page.locator("#review-text"), page.locator("#review-status")
        self.choices = page.locator(".review-choices bdi")
        self.history = page.locator("#review-history .review-summary")
        self.box = page.get_by_role("combobox", name="Type a label")
        page.on("dialog", lambda dialog: dialog.accept())  # The warning on leaving with labels unsent.
        page.goto(url)
        if name:
            page.get_by_label("Your name").fill(name)
            self.press("Enter")
            expect(page.locator(".review-started")).to_contain_text(name)

    def button(self, name):
        return self.page.locator("#queue").get_by_role("button", name=name, exact=True)

    def sees(self, number):
        expect(self.text).to_contain_text(f"ticket {number}:")

    def read(self):
        """Wait for a ticket, and return its number and the suggestions."""
        parts = self.page.locator(".review-desk:not(.locked) :is(.review-part-text, .review-choices bdi)")
        while not (seen := parts.all_text_contents()):
            expect(parts.first).to_be_visible()
        return int(re.match(r"ticket (\d+)", seen[0])[1]), seen[1:]

    def label(self, count=1):
        """Give tickets their right labels by key, and return their numbers."""
        numbers = []
        for _ in range(count):
            number, choices = self.read()
            self.press(str(choices.index(right_label(number)) + 1))
            numbers.append(number)
        return numbers

    def settle(self):
        expect(self.page.locator("[data-state=sending], [data-state=undoing]")).to_have_count(0)

    def poll(self):
        """Have the panel ask the worker now, as it does when its tab comes to the front."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    @contextlib.contextmanager
    def slow_network(self):
        """Labels leave the browser, and reach the worker only after the block."""
        held, is_slow = [], True
        self.page.route(
            "**/reviews/label", lambda route: held.append(route) if is_slow else route.continue_()
        )
        yield
        is_slow = False
        for route in held:
            route.continue_()
