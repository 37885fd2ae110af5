"""How time and memory grow with the events, their length and the classes, and the pause for a checkpoint.

The text is synthetic: a fifth of the words belong to the class, a fifth have never been seen, and the rest
follow Zipf's law. Every document has an id and a label, and the document store has a budget of 64 MiB.
"""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import STREAM_CLS, cost_of

from stream_cls.settings import Settings, changed
from stream_cls.worker import Job, Worker

CASES = (  # Events, words a document, classes.
    (100_000, 10, 10),
    (1_000_000, 10, 10),
    (10_000_000, 10, 10),
    (100_000, 100, 10),
    (100_000, 1000, 10),
    (100_000, 10, 100),
    (100_000, 10, 1000),
    (1_000_000, 10, 1000),
    (1_000_000, 10, 10_000),
)


def write_stream(path: Path, events: int, words: int, classes: int) -> Path:
    rng, size = np.random.default_rng(0), min(events, 1_000_000 // words)
    with path.open("wb") as file:
        for first in range(0, events, size):
            labels, numbers = rng.integers(classes, size=(size, 1)), rng.zipf(1.2, (size, words)) % 50_000
            numbers[:, ::5] = 50_000 + labels * 10 + rng.integers(10, size=(size, words // 5))
            numbers[:, 1::5] = rng.integers(26**7, size=(size, words // 5))
            letters = np.full((size, words, 8), ord(" "), np.uint8)
            letters[:, :, :7] = ord("a") + numbers[:, :, None] // 26 ** np.arange(7) % 26
            rows = zip(
                letters.reshape(size, -1).view(f"S{words * 8}").ravel().tolist(),
                labels.ravel().tolist(),
                strict=True,
            )
            file.writelines(
                b'{"id":"%d","text":"%s","label":"c%d"}\n' % (first + i, *row) for i, row in enumerate(rows)
            )
    return path


def checkpoint_pauses(folder: Path) -> list[float]:
    """Time each save of a worker whose table has been full, as its loop sees it."""
    source = write_stream(folder / "in.jsonl", 2_000_000, 10, 10)
    job = Job([str(source)], str(folder / "out.jsonl"), state=folder / "state")
    worker, pauses = Worker(job, changed(Settings(), {"state.checkpoint_seconds": 0.5})), []
    save = worker._save

    def timed_save(*, clean: bool) -> None:
        started = time.perf_counter()
        save(clean=clean)
        pauses.extend([] if clean else [time.perf_counter() - started])

    worker._save = timed_save
    worker.run()
    return pauses[1:]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "in.jsonl")
        run = [
            *STREAM_CLS,
            "run",
            "--input",
            source,
            "--output",
            os.devnull,
            "--set",
            "join.max_mib=64",
            "--set",
            "model.max_classes=10000",
        ]
        write_stream(source, 10, 10, 10)
        start_up = min(cost_of(run) for _ in range(3))
        print("| Events | Words | Classes | Wall µs | CPU µs | Peak MiB |")
        for events, words, classes in CASES:
            write_stream(source, events, words, classes)
            cost = cost_of(run)
            wall, cpu = ((a - b) * 1e6 / events for a, b in zip(cost[:2], start_up[:2], strict=True))
            figures = f"{wall:.1f} | {cpu:.1f} | {cost.peak_megabytes:.0f}"
            print(f"| {events:,} | {words:,} | {classes:,} | {figures} |", flush=True)
        pauses = np.array(checkpoint_pauses(Path(folder))) * 1000
    print(
        f"{len(pauses)} checkpoints: median pause {np.median(pauses):.0f} ms, longest {pauses.max():.0f} ms"
    )


if __name__ == "__main__":
    main()
