"""What the benchmarks of speed share: long streams from short files, and the cost of a command."""

import json
import os
import random
import string
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

Event = dict[str, Any]
STREAM_CLS = [sys.executable, "-m", "stream_cls"]


class Cost(NamedTuple):
    wall: float
    cpu: float
    peak_megabytes: float


def cost_of(command: list[Any]) -> Cost:
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def lengthened(events: list[Event], megabytes: float) -> Iterator[Event]:
    """Repeat the documents, each round in an alphabet shuffled anew, so that none is already learned."""
    texts = [" ".join(filter(None, (event.get("title"), event.get("text")))) for event in events]
    rng, letters = random.Random(0), list(string.ascii_lowercase)
    for _ in range(max(1, round(megabytes * 1e6 / sum(map(len, texts))))):
        rng.shuffle(letters)
        table = str.maketrans(string.ascii_letters, "".join(letters) + "".join(letters).upper())
        for text, event in zip(texts, events, strict=True):
            yield {"text": text.translate(table), "label": event["label"]}


def write_events(path: Path, events: Iterable[Event]) -> Path:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(event, ensure_ascii=False) + "\n" for event in events)
    return path


def name_of(path: Path) -> str:
    return path.name.partition(".")[0]
