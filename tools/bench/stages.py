"""Where the time of an event goes, stage by stage on one thread, beside the floors under two of them."""

import argparse
import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from labelled import load
from timing import lengthened, name_of, write_events

from stream_cls.decode import Decoder
from stream_cls.engine import Engine, warm_up
from stream_cls.join import MemoryStore
from stream_cls.settings import Settings, changed
from stream_cls.streams.files import FileSink, FileSource


class Bare(msgspec.Struct, gc=False):
    text: str
    label: str


def measure(path: Path) -> dict[str, float]:
    settings, seconds, features = changed(Settings(), {"model.lexicon_words": 0}), Counter[str](), []

    def timed(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*arguments: Any, **options: Any) -> Any:
            started = time.perf_counter()
            result = function(*arguments, **options)
            seconds[name] += time.perf_counter() - started
            features.extend([len(result.keys)] if name == "featurise" else [])
            return result

        return wrapper

    source, sink, engine = FileSource(path, settings), FileSink(os.devnull), Engine(settings, MemoryStore())
    learner, decoder, bare = engine.learner, Decoder(settings), msgspec.json.Decoder(Bare).decode
    model = learner.served_by.model
    for name, owner, method in (
        ("read", source, "read"),
        ("decode", decoder, "decode"),
        ("featurise", learner.served_by.featuriser, "transform"),
        ("find rows", model.table.vocabulary, "assign"),
        ("make room", model, "_make_room"),
        ("model", model, "fold"),
        ("decide", learner.decider, "choose"),
        ("encode", engine.output.predictions, "lines"),
        ("engine", engine, "process"),
    ):
        setattr(owner, method, timed(name, getattr(owner, method)))
    source.open(None)
    sink.open(None)
    while not source.finished:
        for records in source.read(1.0):
            sink.write(engine.process(decoder.decode(records)[0]).predictions)
            timed("floor: parsing", list)(map(bare, records.values))
    seconds["other"] = seconds.pop("engine") - sum(
        seconds[k] for k in ("featurise", "model", "decide", "encode")
    )
    seconds["score and learn"] = seconds.pop("model") - seconds["find rows"] - seconds["make room"]
    slots = model.table.vocabulary.slots
    places = np.random.default_rng(0).integers(len(slots), size=sum(features))
    timed("floor: one random read a feature", slots.take)(places)
    return {name: 1e6 * each / learner.version for name, each in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--megabytes", type=float, default=30, help="of text to time, for each file")
    arguments, columns = parser.parse_args(), {}
    warm_up(Settings())
    for path in arguments.files:
        with tempfile.TemporaryDirectory() as folder:
            events = lengthened(load(path), arguments.megabytes)
            columns[name_of(path)] = measure(write_events(Path(folder, "in.jsonl"), events))
    print("| µs an event |", " | ".join(columns), "|")
    for stage in next(iter(columns.values())):
        print(f"| {stage} |", " | ".join(f"{column[stage]:.2f}" for column in columns.values()), "|")


if __name__ == "__main__":
    main()
