"""A model of format 1 with an encoder answers as it did, and goes on learning with its linear head.

The release of that format made the fixture, by running this file. It holds the encoder, which is `tiny.py`'s.
"""

import json
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest

from stream_cls import Classifier

FIXTURE = Path(__file__).with_name("format-1.tar.xz")
SETTINGS = {
    "single": {"encoder.descriptions": {"k0": "t0w1 t0w2", "k9": "t3w1"}, "encoder.prefix": "t1w1 "},
    "multi": {"model.multi_label": True, "encoder.pooling": "max"},
}


def texts(count, start=0):
    """Text i is mostly about topic i % 3."""
    return [f"t{i % 3}w{i % 11} t{i % 4}w{i % 7} t{i % 3}w{i % 5}" for i in range(start, start + count)]


def teach(model, name, count):
    for i, text in enumerate(texts(count)):
        model.learn_one(text, [f"k{i % 3}", "odd"][: 1 + i % 2] if name == "multi" else f"k{i % 3}")


@pytest.mark.parametrize("name", SETTINGS)
def test_it_answers_as_it_did_and_keeps_its_head(name, tmp_path):
    with tarfile.open(FIXTURE) as archive, chdir(tmp_path):
        archive.extractall(filter="data")
        Classifier.load(name).save("again")
        for model in (Classifier.load(name), Classifier.load("again")):
            wanted = json.loads(Path(f"{name}.json").read_text())
            assert model.predict_proba_many(texts(12, 100)) == [pytest.approx(p, abs=1e-5) for p in wanted]
        before = model.__getstate__()["engine"]["learner"]["models"]["blend"]["model"]["encoder"]
        before = before["head"]["sums"].copy()
        teach(model, name, 3)
    after = model.__getstate__()["engine"]["learner"]["models"]["blend"]["model"]["encoder"]
    assert "neighbours" not in after and np.abs(after["head"]["sums"] - before).max() > 0.5


if __name__ == "__main__":
    import tiny

    with tarfile.open(FIXTURE, "x:xz") as archive, tempfile.TemporaryDirectory() as folder, chdir(folder):
        tiny.write(Path("tiny"))
        for name, settings in SETTINGS.items():
            saved = Classifier({"model.memory_mib": 1, "features.encoder": "tiny"} | settings, remember=5)
            teach(saved, name, 40)
            saved.save(name)
            Path(f"{name}.json").write_text(json.dumps(saved.predict_proba_many(texts(12, 100))))
        archive.add(".")
