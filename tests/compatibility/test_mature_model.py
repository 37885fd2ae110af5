"""A mature model of format 1 answers as it did, and is protected from then on.

The release of that format saved it, with `python -m tests.compatibility.test_mature_model`. It has no sample
to replay, and its labels were learned at their own weight of 1,000.
"""

import copy
import json
import lzma
import tempfile
from pathlib import Path

import pytest

from stream_cls import Classifier
from tests.engine.feedback import macro_f1, mail, relabelled

MODEL, ANSWERS = (Path(__file__).with_name(f"format-1-mature.{end}") for end in ("bin.xz", "json"))
SHARES, WEIGHT = (4, 3, 2, 2), 1000
HISTORY, MORE, TEST = (mail(1500, seed, SHARES) for seed in range(3))
TEXTS = [event["text"] for event in TEST]
MISHAPS = {
    "misclicks": relabelled([e for e in MORE if e["label"] == "ham"][:40], {"ham": "spam"}),
    "one class only": [e for e in MORE if e["label"] == "spam"],
    "junk": [e | {"label": f"T-{i}"} for i, e in enumerate(MORE[:100])],
}


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model").write_bytes(lzma.decompress(MODEL.read_bytes()))
    return Classifier.load(tmp_path / "model")


def teach(model, events):
    model.learn_many([e["text"] for e in events], [e["label"] for e in events], [WEIGHT] * len(events))


def score(model):
    return macro_f1(TEST, [{"label": label} for label in model.predict_many(TEXTS)])


def test_it_answers_as_it_did(model):
    for got, wanted in zip(
        model.predict_proba_many(TEXTS[:10]), json.loads(ANSWERS.read_text()), strict=True
    ):
        assert got == pytest.approx(wanted, abs=1e-6)


@pytest.mark.parametrize("mishap", MISHAPS)
def test_it_is_protected(model, mishap):
    before = score(model)
    teach(model, MISHAPS[mishap])
    assert score(model) > before - 3


def test_one_class_alone_does_little_harm_before_there_is_a_sample_to_replay():
    """Format 1 is a state without what screening keeps. Two balanced classes suffer most."""
    model, test = Classifier({"model.memory_mib": 8}), mail(1500, 2, (1, 1))
    teach(model, mail(300, 0, (1, 1)))
    state = model.__getstate__()
    del state["engine"]["learner"]["models"]["blend"]["model"]["screening"]
    model.__setstate__(copy.deepcopy(state))

    def right():
        return sum(
            said == e["label"]
            for said, e in zip(model.predict_many([e["text"] for e in test]), test, strict=True)
        )

    before = right()
    teach(model, [event for event in mail(3000, 1, (1, 1)) if event["label"] == "spam"])
    assert right() > before - 0.03 * len(test)


def test_new_labels_count_as_much_as_the_old_which_can_still_be_taken_back(model):
    teach(model, MORE[:3])
    model.retract_one(HISTORY[-1]["text"])
    stored = model.__getstate__()["engine"]["learner"]["models"]["blend"]["model"]
    assert stored["columns"]["labels"].sum() == pytest.approx(1502 * WEIGHT)


if __name__ == "__main__":
    saved = Classifier({"model.memory_mib": 1, "features.word_ngrams": 1}, remember=5)
    teach(saved, HISTORY)
    with tempfile.TemporaryDirectory() as folder, lzma.open(MODEL, "xb") as file:
        saved.save(Path(folder, "model"))
        file.write(Path(folder, "model").read_bytes())
    ANSWERS.write_text(json.dumps(saved.predict_proba_many(TEXTS[:10])) + "\n")
