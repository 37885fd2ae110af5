"""Measures accuracy against the share of documents that the teacher is asked about.

    python tools/bench/teacher.py banking77_gpt4.jsonl --encoder Xenova/all-MiniLM-L6-v2 --plot plot.svg
    python tools/bench/teacher.py trec.jsonl agnews_test.jsonl --share 0.33

A real worker asks a server on loopback. It is first given a few labelled documents of each class, and then
the others without their labels. The server replies with a row's `teacher` field. If there is none, it gives
the row's label, but a random other class for one document in six.
"""

import gzip
import json
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import typer

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from stream_cls.encoder.embedder import Embedder
from stream_cls.settings import changed, load_settings
from stream_cls.worker import Job, Worker
from tests.teacher.server import Teacher

Row = dict[str, Any]
SHARES = (0.0, 0.05, 0.1, 0.2, 0.33, 0.5, 1.0)
WRONG = 1 / 6


class Point(NamedTuple):
    asked: float  # In per cent, like the others.
    accuracy: float
    right_if_asked: float
    confidence_if_asked: float


def split(path: Path, labels: int, documents: int) -> tuple[list[Row], list[Row]]:
    """Return the rows whose labels are given, and the stream."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as lines:
        rows = [json.loads(line) for line in lines if line.strip()]
    classes, rng, seen = sorted({row["label"] for row in rows}), random.Random(0), Counter[str]()
    recorded, given, stream = any("teacher" in row for row in rows), [], []
    for row in rows:
        if "teacher" not in row and seen[row["label"]] < labels:
            seen[row["label"]] += 1
            given.append(row)
        elif "teacher" in row or not recorded:
            others = [each for each in classes if each != row["label"]]
            stream.append({"teacher": rng.choice(others) if rng.random() < WRONG else row["label"]} | row)
    return given, stream[:documents]


def measure(given: list[Row], stream: list[Row], assignments: list[str]) -> Point:
    replies = {"\n\n".join(filter(None, (row.get("title"), row["text"]))): row["teacher"] for row in stream}
    events = [_only(row, "title", "text", "label") for row in given]
    events += [_only(row, "title", "text") for row in stream]
    with Teacher(replies.get) as teacher, tempfile.TemporaryDirectory() as folder:
        source, sink = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
        source.write_text("".join(json.dumps(event) + "\n" for event in events))
        own = {"teacher.url": teacher.url, "teacher.model": "test"}
        own["model.allowed_labels"] = sorted({row["label"] for row in given + stream})
        Worker(Job([str(source)], str(sink)), changed(load_settings(None, assignments), own)).run()
        said = list(map(json.loads, sink.read_bytes().splitlines()))[len(given) :]
    right = np.array([row["label"] == each["label"] for row, each in zip(stream, said, strict=True)])
    asked = np.array(["answered_by" in each for each in said])
    confidences = np.array([each["confidence"] for each in said])
    if_asked = (100 * each[asked].mean() if asked.any() else np.nan for each in (right, confidences))
    return Point(100 * len(teacher.requests) / len(stream), 100 * right.mean(), *if_asked)


def encode_each_text_once() -> None:
    embed, vectors = Embedder.text, {}

    def recall(self: Embedder, text: str) -> Any:
        if text not in vectors:
            vectors[text] = embed(self, text)
        return vectors[text]

    Embedder.text = recall


def main(
    files: list[Path],
    encoder: Annotated[str, typer.Option(help="Measure with this encoder too.")] = "",
    shares: Annotated[list[float] | None, typer.Option("--share")] = None,
    labels: Annotated[int, typer.Option(help="Given for each class.")] = 3,
    documents: int = 3080,
    plot: Annotated[Path | None, typer.Option(help="Draw the last file's curves.")] = None,
    changes: Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE")] = None,
) -> None:
    encode_each_text_once()
    models = {
        "words alone": [],
        **({encoder.rpartition("/")[2]: [f"features.encoder={encoder}"]} if encoder else {}),
    }
    print(f"{'set':16} {'model':18} teacher  asked accuracy | where asked: right confidence")
    for path in files:
        given, stream = split(path, labels, documents)
        alone, curves = 100 * np.mean([row["teacher"] == row["label"] for row in stream]), {}
        for name, own in models.items():
            for share in shares or SHARES:
                point = measure(given, stream, [*own, f"teacher.share={share}", *(changes or [])])
                curves.setdefault(name, []).append(point)
                figures = "{:6.1f} {:8.1f} | {:18.1f} {:10.1f}".format(*point)
                print(f"{path.name.partition('.')[0]:16} {name:18} {alone:7.1f} {figures}", flush=True)
    if plot:
        draw(curves, alone, plot)


def draw(curves: dict[str, list[Point]], alone: float, path: Path) -> None:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7.5, 4.4), layout="constrained")
    axes = figure.subplots()
    for name, points in curves.items():
        axes.plot([each.asked for each in points], [each.accuracy for each in points], marker="o", label=name)
    axes.axhline(alone, color="grey", linestyle="--", label=f"the teacher on every document ({alone:.1f}%)")
    axes.set(xlabel="Calls for each 100 documents", ylabel="Accuracy of the published predictions (%)")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "stream-cls"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def _only(row: Row, *keys: str) -> Row:
    return {key: row[key] for key in keys if key in row}


if __name__ == "__main__":
    typer.run(main)
