"""One document at a time, the shortcut and the batch path give the same bits."""

import random

import pytest

from stream_cls import Classifier
from stream_cls.engine.shortcut import Shortcut
from tests.engine.feedback import troubled
from tests.engine.streams import text_about


def stream(count):
    """Late classes, two that swap, ever-new words, titles, blanks, and a text too long for the shortcut."""
    rng = random.Random(0)
    for i in range(count):
        topic = rng.randrange(2 + i * 10 // count)
        text = " ".join(
            [text_about(topic, rng, 0.8), "Café", *(f"{rng.getrandbits(24):x}" for _ in range(6))]
        )
        text = " " if i % 97 == 5 else text * 1000 if i == 300 else text
        label = topic ^ 1 if topic < 2 and i > count // 3 else topic
        yield {"text": text, "title": "Re: ünï" * (i % 3)}, f"k{label}", rng.choice([1, 1, 0.5, 3])


def play(settings, path):
    model, answers = Classifier({"model.memory_mib": 1} | settings), []
    for i, (x, y, w) in enumerate(stream(1500)):
        if i % 7:
            answers += [model.predict_one(x), list(model.predict_proba_one(x).items())]
        model.learn_one(x, y, w)
        if i % 200 == 199:
            model.correct_one(x, "k1")
    model.save(path)
    return answers, path.read_bytes()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"model.half_life_labels": 100, "model.class_weights": {"k1": 2}},
        {"model.kind": "naive_bayes", "features.word_ngrams": 3, "features.max_tokens": 9},
        {"model.kind": "logistic", "logistic.optimiser": "sgd"},
    ],
    ids=str,
)
def test_answers_and_saved_state_are_those_of_the_batch_path(settings, tmp_path, monkeypatch):
    learn, taken = Shortcut.learn, []
    monkeypatch.setattr(Shortcut, "learn", lambda *given: taken.append(learn(*given)) or taken[-1])
    quick = play(settings, tmp_path / "quick")
    assert 1300 < sum(taken) < len(taken)
    monkeypatch.setattr(Shortcut, "serves", lambda _: False)
    assert quick == play(settings, tmp_path / "batched")


def test_it_screens_labels_as_the_batch_path_does(tmp_path, monkeypatch):
    def saved(path):
        model = Classifier({"model.memory_mib": 1})
        for event in (each for each in troubled() if "text" in each):
            model.predict_one(event["text"])
            model.learn_one(event["text"], event["label"], event.get("weight", 1))
        model.save(path)
        return path.read_bytes()

    quick = saved(tmp_path / "quick")
    monkeypatch.setattr(Shortcut, "serves", lambda _: False)
    assert quick == saved(tmp_path / "batched")


@pytest.mark.parametrize(
    "settings",
    [
        {"abstain.min_confidence": 0.9},
        {"abstain.target_precision": 0.99},
        {"prediction.thresholds": {"k1": 0.99}},
        {"features.stemmer": "english", "features.character_ngrams": [3]},
        {"logistic.batch_size": 4},
        {"model.frozen": True},
        {"shadows": {"other": {"model.kind": "naive_bayes"}}},
    ],
    ids=str,
)
def test_settings_that_it_cannot_honour_take_the_batch_path(settings, monkeypatch):
    monkeypatch.delattr(Shortcut, "predict")
    model = Classifier(settings)
    model.learn_one("refund", "k1")
    assert model.predict_one("refund") == model.predict_many(["refund"])[0]
