"""What the examples log costs, and what a rebuild and an erasure of a million examples cost a worker.

The cost of the log is the throughput from file to file with a state, against the same with
`examples.max_mib=0`. During each command a labelled document is appended to the worker's file every 10 ms.
"""

import argparse
import json
import shutil
import subprocess
import tempfile
import time
from itertools import islice, pairwise
from pathlib import Path
from statistics import median

import psutil
from labelled import load
from timing import STREAM_CLS, Event, cost_of, lengthened, write_events

TURNS = 5


def log_cost(source: Path, folder: Path, count: int) -> None:
    one = write_events(folder / "one.jsonl", [{"text": "one", "label": "a"}])
    seconds: dict[tuple[Path, int], list[float]] = {}
    for _ in range(TURNS):
        for events, budget in ((one, 0), (source, 0), (source, 2048)):
            shutil.rmtree(folder / "state", ignore_errors=True)
            flags = [
                "--state",
                folder / "state",
                "--output",
                folder / "out",
                f"--set=examples.max_mib={budget}",
            ]
            wall = cost_of([*STREAM_CLS, "run", "--input", events, *flags]).wall
            seconds.setdefault((events, budget), []).append(wall)
    start_up, without, logged = map(median, seconds.values())
    size = sum(path.stat().st_size for path in (folder / "state/examples").iterdir())
    quick, slow = count / (without - start_up), count / (logged - start_up)
    print(f"Events a second: {quick:,.0f} without the log, {slow:,.0f} with it")
    print(f"The log costs {1 - slow / quick:.1%}, and {size / count:.0f} bytes a label")


def rebuild_cost(source: Path, folder: Path, events: list[Event]) -> None:
    state, output = folder / "state", folder / "out"
    run = [*STREAM_CLS, "run", "--follow", "--http=127.0.0.1:0", "--input", source, "--output", output]
    with (
        subprocess.Popen([*run, "--state", state], stderr=subprocess.DEVNULL) as worker,
        source.open("a") as file,
    ):
        answered, coming, peaks = [], iter(events), {}

        def step(*processes: subprocess.Popen[bytes]) -> None:
            size = output.stat().st_size
            print(json.dumps(next(coming)), file=file, flush=True)
            time.sleep(0.01)
            if output.stat().st_size > size:
                answered.append(time.perf_counter())
            for each in processes:
                peaks[each] = max(peaks.get(each, 0), psutil.Process(each.pid).memory_info().rss / 2**20)

        while len(answered) < 200:
            step()
        model = max(path.stat().st_size for path in (state / "checkpoints").iterdir()) / 2**20
        for words in (["rebuild"], ["erase", "ticket-7"]):
            before, began = psutil.Process(worker.pid).memory_info().rss / 2**20, time.perf_counter()
            del answered[:-1]
            peaks.clear()
            with subprocess.Popen([*STREAM_CLS, *words, "--yes", "--state", state]) as command:
                while command.poll() is None:
                    step(worker, command)
            answered.append(time.perf_counter())
            if command.returncode:
                worker.kill()
                raise SystemExit(f"{words[0]} failed")
            gap = max(later - earlier for earlier, later in pairwise(answered))
            print(f"{words[0]} took {answered[-1] - began:.1f} s; the longest gap was {gap:.2f} s")
            print(
                f"MiB: the model {model:.0f}; the worker {before:.0f}, at most {peaks[worker]:.0f};", end=" "
            )
            print(f"the command at most {peaks[command]:.0f}")
        worker.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "file", type=Path, help="of short labelled texts, which are repeated in new alphabets"
    )
    parser.add_argument("--examples", type=int, default=1_000_000)
    given = parser.parse_args()
    stream = ({"id": f"ticket-{i}"} | event for i, event in enumerate(lengthened(load(given.file), 1e6)))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        source = write_events(folder / "in.jsonl", islice(stream, given.examples))
        log_cost(source, folder, given.examples)
        rebuild_cost(source, folder, list(islice(stream, 50_000)))


if __name__ == "__main__":
    main()
