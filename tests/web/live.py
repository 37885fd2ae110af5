"""A real worker that follows a file and serves HTTP, on threads of the test's process."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor

import httpx
from prometheus_client.parser import text_string_to_metric_families

from stream_cls.settings import Settings, changed
from stream_cls.web import serve
from stream_cls.worker import Job, Worker
from tests.programs import eventually

LESSONS = [
    {"id": f"{label}{n}", "text": f"{text} {n}", "label": label}
    for n in range(10)
    for label, text in (("spam", "win a free prize now"), ("ham", "see you at lunch"))
]


class Live:
    def __init__(self, worker, client, folder):
        self.worker, self.client, self.url = worker, client, str(client.base_url)
        self.input, self.output = folder / "in.jsonl", folder / "out.jsonl"
        self._observed = self._answered = 0
        worker.observers.append(self._count)

    def _count(self, events, outcome):
        self._answered += outcome.predictions.size
        self._observed = self.worker.status.events

    def append(self, events):
        """Add events or raw lines to the file, and wait until the worker has published their results."""
        lines = [event if isinstance(event, str) else json.dumps(event) for event in events]
        expected = self.worker.status.events + len(lines)
        with self.input.open("a") as file:
            file.write("".join(f"{line}\n" for line in lines))
        self.wait_for(expected)

    def wait_for(self, events):
        status = self.worker.status
        eventually(lambda: self._observed >= events and status.predictions == self._answered)

    def predictions(self):
        return [json.loads(line) for line in self.output.read_text().splitlines()]

    def activity(self, **query):
        return self.client.get("/page/activity", params=query).json()

    def metrics(self):
        """Each sample's value, by its name without the prefix and then its label values."""
        families = text_string_to_metric_families(self.client.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return {(s.name.removeprefix("stream_cls_"), *s.labels.values()): s.value for s in samples}


@contextlib.contextmanager
def live(folder, settings=None, *, inputs=None, state=None, address="127.0.0.1:0"):
    settings = changed(Settings(), {"model.memory_mib": 16} | (settings or {}))
    if not inputs:
        (folder / "in.jsonl").touch()
    job = Job(
        inputs or [str(folder / "in.jsonl")],
        str(folder / "out.jsonl"),
        review=str(folder / "review.jsonl") if settings.review.share else None,
        state=state,
        follow=True,
    )
    worker = Worker(job, settings)
    with (
        serve(worker, address) as url,
        httpx.Client(base_url=url, timeout=120, trust_env=False) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        running = pool.submit(worker.run)
        try:
            eventually(lambda: running.done() or worker.status.unready is None, 280)
            yield Live(worker, client, folder)
        finally:
            worker.stop()
            running.result()
