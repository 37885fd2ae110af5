"""Measures the latency of /predict, idle and under load, and what an open page costs the stream.

    python tools/bench/api.py [FILE.jsonl] [--set KEY=VALUE]...

Each figure comes from a new `stream-cls run --follow`. Under load it works through a backlog made of FILE's
events, or of the demo's tickets, repeated under new ids. Requests go one after another on one connection,
with a random pause, so that they fall anywhere in a batch. The page is open in Chromium on the same machine.
"""

import contextlib
import http.client
import itertools
import json
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from playwright.sync_api import Browser, sync_playwright

from stream_cls.demo.tickets import labelled_tickets

MEAN_PAUSE_SECONDS = 0.004
TURN_SECONDS = 2  # Short turns, because a shared machine's speed wanders.


class RunningWorker:
    def __init__(self, address: str, events: int) -> None:
        self.url, self._events = f"http://{address}", events
        self._connection = http.client.HTTPConnection(address)

    def ask(self, path: str, body: bytes | None = None) -> bytes:
        self._connection.request("POST" if body else "GET", path, body)
        reply = self._connection.getresponse()
        if reply.status != 200:
            sys.exit(f"{path} answered {reply.status}: {reply.read().decode()}")
        return reply.read()

    def consumed(self) -> float:
        self._connection.close()  # The server may have dropped it for being idle.
        return float(re.findall(rb"^stream_cls_events_total (.+)$", self.ask("/metrics"), re.MULTILINE)[0])

    def wait_for(self, events: int) -> None:
        while self.consumed() < events:
            time.sleep(0.1)

    def consumed_of_backlog(self) -> float:
        if (consumed := self.consumed()) >= self._events:
            sys.exit("the backlog ran out before the measurement ended; raise --backlog")
        return consumed


@contextlib.contextmanager
def worker_on(file: Path, events: int, assignments: Sequence[str]) -> Iterator[RunningWorker]:
    flags = ["--input", str(file), "--follow", "--output", os.devnull, "--http", "127.0.0.1:0"]
    command = [sys.executable, "-m", "stream_cls", "run", *flags, *(f"--set={each}" for each in assignments)]
    log = file.with_suffix(".log")
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as process:
        try:
            while not (serving := re.search(r"serving http://([\d.:]+)", log.read_text())):
                if process.poll() is not None:
                    sys.exit(log.read_text())
                time.sleep(0.1)
            yield RunningWorker(serving[1], events)
        finally:
            process.terminate()


def latencies(worker: RunningWorker, bodies: Sequence[bytes], seconds: float) -> str:
    chance, taken, end = random.Random(0), [], time.monotonic() + seconds
    while time.monotonic() < end:
        time.sleep(chance.uniform(0, 2 * MEAN_PAUSE_SECONDS))
        started = time.perf_counter()
        worker.ask("/predict", chance.choice(bodies))
        taken.append(1000 * (time.perf_counter() - started))
    p50, p99, most = np.percentile(taken, [50, 99, 100])
    return f"p50 {p50:.2f} ms, p99 {p99:.2f} ms, at most {most:.2f} ms, of {len(taken):,} requests"


def throughput(worker: RunningWorker, browser: Browser | None, seconds: float) -> float:
    with contextlib.ExitStack() as stack:
        if browser:
            page = stack.enter_context(contextlib.closing(browser.new_page()))
            page.goto(worker.url)
            page.wait_for_selector(".status.live", timeout=0)
        time.sleep(0.5)  # Opening or closing a tab is no part of keeping it open.
        worker.wait_for(1)
        before, started = worker.consumed_of_backlog(), time.monotonic()
        time.sleep(seconds)
        return (worker.consumed_of_backlog() - before) / (time.monotonic() - started)


def write_repeated(path: Path, events: Sequence[dict[str, Any]], count: int) -> None:
    rests = [json.dumps({k: v for k, v in event.items() if k != "id"}).encode()[1:] for event in events]
    with path.open("wb") as file:
        file.writelines(b'{"id":"%d",%b\n' % pair for pair in zip(range(count), itertools.cycle(rests)))
        os.fsync(file.fileno())


def main(
    file: Annotated[Path | None, typer.Argument(help="Labelled documents, as plain JSON Lines.")] = None,
    backlog: Annotated[int, typer.Option(help="Events, enough to last one measurement.")] = 25_000_000,
    seconds: Annotated[float, typer.Option(help="The length of each measurement of latency.")] = 12.0,
    rounds: Annotated[int, typer.Option(help="Pairs of turns, without and with the page.", min=2)] = 16,
    assignments: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE")] = None,
) -> None:
    events = list(map(json.loads, file.read_bytes().splitlines()) if file else labelled_tickets(10_000))
    bodies, settings = [json.dumps({"text": event["text"]}).encode() for event in events], assignments or ()
    chromium = shutil.which("chromium") or sys.exit("this benchmark needs Chromium")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        short, long = Path(folder, "short.jsonl"), Path(folder, "long.jsonl")
        write_repeated(short, events, len(events))
        write_repeated(long, events, backlog)
        with worker_on(short, len(events), settings) as worker:
            worker.wait_for(len(events))
            print(f"/predict, idle: {latencies(worker, bodies, seconds)}")
        with worker_on(long, backlog, settings) as worker:
            worker.wait_for(len(events))
            before, summary = worker.consumed(), latencies(worker, bodies, seconds)
            rate = (worker.consumed_of_backlog() - before) / seconds
            print(f"/predict, beside {rate:,.0f} events a second: {summary}")

        browser = playwright.chromium.launch(executable_path=chromium)
        with worker_on(long, backlog, settings) as worker:
            turns = [
                [throughput(worker, viewer, TURN_SECONDS) for viewer in (None, browser)]
                for _ in range(rounds)
            ]
        closed, opened = np.array(turns).T
        costs = 1 - opened / closed
        print(f"events a second: {closed.mean():,.0f} without the page, {opened.mean():,.0f} with it")
        error = costs.std(ddof=1) / rounds**0.5
        print(f"an open page costs {costs.mean():.1%}, with a standard error of {error:.1%}")


if __name__ == "__main__":
    typer.run(main)
