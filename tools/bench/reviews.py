"""How quickly a long review queue answers, and whether its memory is bounded.

    python tools/bench/reviews.py FILE [--waiting 100000]

A worker learns FILE, and then follows its texts, repeated under new ids, with all of them sent for review.
Requests go one after another. Then five times as many documents overflow the queue.
"""

import argparse
import json
import re
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from itertools import cycle, islice
from pathlib import Path

import httpx
import numpy as np
import psutil
from labelled import load
from timing import STREAM_CLS, write_events

REQUESTS = 200


def report(name: str, request: Callable[[], httpx.Response]) -> None:
    seconds = []
    for _ in range(REQUESTS):
        began = time.perf_counter()
        request().raise_for_status()
        seconds.append(time.perf_counter() - began)
    median, tail = 1000 * np.quantile(seconds, [0.5, 0.99])
    print(f"{name}: median {median:.1f} ms, 99% {tail:.1f} ms")


def measure(client: httpx.Client, waiting: int, rarest: str) -> None:
    report("The first page", lambda: client.get("/reviews"))
    report("The last page", lambda: client.get("/reviews", params={"after": waiting - 20}))
    report("The rarest class", lambda: client.get("/reviews", params={"class": rarest}))

    def claim() -> httpx.Response:
        return client.post("/reviews/claim", json={"holder": "one", "limit": 10})

    def claim_and_label() -> httpx.Response:
        review = claim().json()["reviews"][0]
        seen = {key: review[key] for key in ("id", "revision")}
        return client.post(
            "/reviews/label",
            json=seen | {"holder": "one", "request": "one", "labeller": "one", "labels": [rarest]},
        )

    report("A claim", claim)
    report("A claim, and a label until it is learned", claim_and_label)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument("--waiting", type=int, default=100_000)
    arguments = parser.parse_args()
    events, waiting = load(arguments.file), arguments.waiting
    documents = ({"id": n, "text": event["text"]} for n, event in enumerate(cycle(events)))
    with tempfile.TemporaryDirectory() as folder:
        source = write_events(Path(folder, "in.jsonl"), [*events, *islice(documents, waiting)])
        flags = ["--follow", "--http=127.0.0.1:0", "--set=review.share=1", "--set=join.max_mib=16"]
        run = [*STREAM_CLS, "run", "--input", source, "--output=/dev/null", f"--state={folder}/state", *flags]
        with subprocess.Popen(run, stderr=subprocess.PIPE, text=True) as worker:
            assert worker.stderr
            url = next(found[0] for line in worker.stderr if (found := re.search(r"http://[\d.:]+", line)))
            client, process = httpx.Client(base_url=url, timeout=60), psutil.Process(worker.pid)

            def once_through(count: int) -> None:
                while client.get("/model").json()["counts"]["documents"] < len(events) + count:
                    time.sleep(0.5)
                queued, mib = client.get("/reviews").json()["waiting"], process.memory_info().rss >> 20
                print(f"{count:,} documents: {queued:,} wait, in a process of {mib} MiB")

            try:
                once_through(waiting)
                measure(client, waiting, Counter(event["label"] for event in events).most_common()[-1][0])
                for times in range(2, 7):
                    with source.open("a") as file:
                        file.writelines(json.dumps(each) + "\n" for each in islice(documents, waiting))
                    once_through(times * waiting)
            finally:
                worker.terminate()


if __name__ == "__main__":
    main()
