"""Measures the memory and the disk that remembered documents take.

    python tools/bench/documents.py 5000000 --set join.max_mib=512

Memory is the resident set, less what it was once the kernels had run. The peak is sampled every millisecond.
"""

import contextlib
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import psutil
import typer

from stream_cls.batch import DOCUMENT, Answers, Documents, Events, Strings
from stream_cls.join import Join, MemoryStore
from stream_cls.settings import Settings, load_settings
from stream_cls.state.documents import DocumentFiles

BATCH = 4096


def feed(join: Join, settings: Settings, count: int, text_bytes: int) -> None:
    for first in range(0, count, BATCH):
        numbers = np.arange(first, min(first + BATCH, count))
        size = len(numbers)
        events = Events(
            source="bench",
            records=numbers - first,
            places=numbers,
            kinds=np.full(size, DOCUMENT, np.uint8),
            ids=Strings.of([f"document-{n:011}" for n in numbers.tolist()]),
            documents=Documents.of([None] * size, ["x" * text_bytes] * size),
            labels=Strings.of([None] * size),
            weights=np.zeros(size, np.float32),
            times=np.zeros(size, np.int64),
        )
        join.remember(join.plan(events), Answers.blank(size, settings.answer_width))


@contextlib.contextmanager
def memory_added(what: str, baseline: int) -> Iterator[None]:
    process, done, peak = psutil.Process(), threading.Event(), baseline

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.001):
            peak = max(peak, process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
    now = process.memory_info().rss
    added, at_peak = (now - baseline) / 1e6, (max(peak, now) - baseline) / 1e6
    print(f"{what}: {added:.0f} MB of memory, {at_peak:.0f} MB at the peak")


def main(
    count: int, text_bytes: int = 150, assignments: Annotated[list[str] | None, typer.Option("--set")] = None
) -> None:
    """Remember COUNT documents with ids of 20 bytes in a temporary folder, then restore them."""
    settings = load_settings(assignments=assignments or ())
    warm = Join(settings, MemoryStore())
    feed(warm, settings, 100, text_bytes)
    warm.restore(warm.snapshot())
    baseline = psutil.Process().memory_info().rss

    with tempfile.TemporaryDirectory() as folder, contextlib.closing(DocumentFiles(folder)) as store:
        join = Join(settings, store)
        with memory_added("remembering", baseline):
            feed(join, settings, count, text_bytes)
        snapshot, join = join.snapshot(), Join(settings, store)
        with memory_added("restoring", baseline):
            join.restore(snapshot)
        report, on_disk = join.report(), sum(path.stat().st_size for path in Path(folder).iterdir())
    print(f"{report.documents_remembered:,} of {count:,} documents are remembered")
    print(f"{report.store_bytes / 2**20:,.1f} MiB of the budget are used, {on_disk / 2**20:,.1f} on disk")


if __name__ == "__main__":
    typer.run(main)
