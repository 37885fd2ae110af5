import random
import zlib

import numpy as np
import pytest

from stream_cls.batch import Documents, Strings
from stream_cls.encoder.embedder import Embedder
from stream_cls.encoder.mixture import CENTROID, NEIGHBOURS
from stream_cls.engine import direct_operations, explain
from stream_cls.engine.commands import Drop, Merge, Promote, Rename, execute, rolled_back
from stream_cls.engine.reporting import report_of
from stream_cls.errors import SettingsError
from stream_cls.state.checkpoint_file import read_checkpoint, write_checkpoint
from tests.encoder import tiny
from tests.encoder.examples import DESCRIPTIONS, MODEL, TAUGHT, UNSEEN, encoded
from tests.engine.feedback import troubled, with_ids
from tests.engine.streams import Harness, accuracy, frozen, labelled, messy, text_about, unlabelled

VARIANTS = {
    "plain": {},
    "cascade": {"encoder__budget": 0.4, "model__half_life_labels": 150},
    "described": {"encoder__descriptions": {"k1": "t1w1 t1w2", "never": "something else"}},
    "multi-label": {"model__multi_label": True, "encoder__budget": 0.7, "encoder__descriptions": {"z": "z"}},
    "naive Bayes": {"model__kind": "naive_bayes", "model__class_weights": {"k0": 3}},
}
variants = pytest.mark.parametrize("changes", VARIANTS.values(), ids=VARIANTS)


@pytest.fixture(scope="module", autouse=True)
def _keep_the_network_open():
    yield encoded()


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    """Settings for a tiny encoder, where what the vectors mean does not matter."""
    return {"features__encoder": str(tiny.write(tmp_path_factory.mktemp("tiny")))}


def stream_for(changes):
    return messy(250, multi_label="model__multi_label" in changes)


def head_of(harness):
    """The ridges' numbers, and what the neighbours say of one text."""
    ensemble = harness.head.ensemble
    nearness = ensemble.scores(harness.head.embedder.text("dinner t1w1")).nearness
    return np.concatenate([*nearness, *(a.ravel() for r in ensemble.ridges for a in r.snapshot().values())])


def weights_of(harness):
    return harness.head.ensemble.ridges[0].weights


def remembered(harness):
    """The neighbours' summed weight for each class."""
    own = harness.head.ensemble.neighbours.snapshot()
    return [own["weights"][(own["targets"] == c).any(axis=1)].sum() for c in range(harness.model.classes)]


def test_it_recognises_a_class_in_words_that_it_never_saw():
    words, both = Harness(), encoded()
    words.send(TAUGHT), both.send(TAUGHT)
    assert words.test(UNSEEN) < both.test(UNSEEN) == 1


def test_multi_label_puts_the_class_with_that_meaning_first():
    harness = encoded(model__multi_label=True)
    harness.send([{"text": event["text"], "labels": [event["label"]]} for event in TAUGHT])
    assert [p["labels"][0] for p in harness.send(unlabelled(UNSEEN))] == [e["label"] for e in UNSEEN]


def test_descriptions_answer_before_any_label_and_then_give_way():
    harness = encoded(encoder__descriptions=DESCRIPTIONS, drift__forget=False)
    assert harness.test(TAUGHT + UNSEEN) == 1
    assert harness.learner.version == 0
    other = {"Food": "Sport", "Sport": "Weather", "Weather": "Food"}
    harness.send([event | {"label": other[event["label"]]} for event in TAUGHT] * 10)
    assert harness.test([event | {"label": other[event["label"]]} for event in UNSEEN]) == 1


def test_the_first_label_of_each_described_class_does_not_turn_the_mixture_against_labels():
    words = [
        "cat",
        "rain",
        "bread",
        "piano",
        "tennis",
        "doctor",
        "train",
        "money",
        "river",
        "phone",
        "school",
        "flower",
        "army",
        "moon",
        "shoe",
    ]
    harness = encoded(encoder__descriptions={word: f"topic {i}" for i, word in enumerate(words)})
    harness.send([{"text": word, "label": word} for word in words])
    assert (harness.head.mixture.theta[[NEIGHBOURS, CENTROID]] > 1).all()
    assert harness.test([{"text": f"the {word}", "label": word} for word in words]) > 0.8


def test_a_class_described_later_joins_and_a_dropped_one_stays_out(tmp_path):
    harness = encoded()
    harness.send([event for event in TAUGHT if event["label"] != "Weather"])
    harness.restart(tmp_path, encoded(encoder__descriptions=DESCRIPTIONS).settings)
    assert harness.test(UNSEEN) == 1
    execute(harness.learner, Drop("weather"))
    harness.restart(tmp_path)
    assert harness.learner.classes.names == ["Food", "Sport"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model__max_classes": 2}, "past model.max_classes"),
        ({"model__allowed_labels": ["food", "sport"]}, "'Weather' is not in model.allowed_labels"),
    ],
)
def test_descriptions_that_cannot_work_are_refused(changes, message):
    with pytest.raises(SettingsError, match=message):
        encoded(encoder__descriptions=DESCRIPTIONS, **changes)


def test_described_labels_are_classes_without_an_encoder_too():
    assert Harness(encoder__descriptions=DESCRIPTIONS).learner.classes.names == list(DESCRIPTIONS)


def test_a_burst_of_labels_for_a_new_class_does_not_capture_the_others():
    harness, rng, test = encoded(), random.Random(0), labelled(100, classes=2, seed=1, clarity=0.2)
    harness.send(labelled(600, classes=2, clarity=0.2))
    before = harness.test(test)
    new = [{"text": text_about(9, rng, clarity=0.3), "label": "new"} for _ in range(50)]
    harness.send(new[:10])
    assert harness.test(new[10:]) > 0.8
    assert harness.test(test) > before - 0.2  # Where classes are this alike, the words alone lose some too.


def test_a_useless_encoder_is_ignored(monkeypatch):
    def noise(self, text):
        rng = np.random.default_rng(zlib.crc32(text.encode()))
        return rng.normal(size=sum(self.sizes)) / self.sizes[0] ** 0.5

    monkeypatch.setattr(Embedder, "text", noise)
    events, harness = labelled(2500, clarity=0.25), encoded()
    alone, mixed = (each.send(events)[500:] for each in (Harness(), harness))
    assert accuracy(events[500:], mixed) > accuracy(events[500:], alone) - 0.005
    assert report_of(harness.learner).accuracy["encoder"] < 0.3


@variants
def test_batch_boundaries_and_restarts_change_nothing(changes, quick, tmp_path):
    changes = changes | quick if changes else changes  # The real encoder has its turn in the plain variant.
    events, whole, pieces = stream_for(changes), encoded(**changes), encoded(**changes)
    rng, output, start = random.Random(1), b"", 0
    while start < len(events):
        end = start + rng.choice([1, 2, 7, 60])
        output += pieces.raw(events[start:end])
        if start < 150 <= end:
            pieces.restart(tmp_path)
        start = end
    assert output == whole.raw(events)
    assert frozen(pieces.head.snapshot()["encoder"]) == frozen(whole.head.snapshot()["encoder"])


@variants
def test_the_words_learn_as_they_would_alone(changes, quick):
    changes = changes | {"encoder__descriptions": {}}
    both, alone = encoded(**changes, **quick), encoded(**changes, features__encoder="")
    both.send(stream_for(changes)), alone.send(stream_for(changes))
    assert frozen(both.model.snapshot()) == frozen(alone.model.snapshot())


@variants
def test_explaining_adds_up_and_changes_nothing(changes):
    harness, kinds = encoded(**changes), set()
    harness.send(stream_for(changes))
    before = frozen(harness.learner.snapshot())
    for text in ["unheard of", " ", *(event["text"] for event in labelled(12, seed=3))]:
        classes = explain(harness.learner, Documents.of([None], [text]), 0, top=20).classes
        odds = np.exp([each.bias + sum(c.value for c in each.contributions) for each in classes])
        expected = odds / (1 + odds if "model__multi_label" in changes else odds.sum())
        assert [each.probability for each in classes] == pytest.approx(expected, abs=1e-4)
        kinds |= {c.kind for c in classes[0].contributions}
    assert "encoder" in kinds
    assert frozen(harness.learner.snapshot()) == before


def test_unlabelled_documents_do_not_change_what_a_cascade_learns():
    events, busy, quiet = labelled(200), encoded(encoder__budget=0.3), encoded(encoder__budget=0.3)
    quiet.send(events)
    busy.send([each for pair in zip(events, unlabelled(events[::-1]), strict=True) for each in pair])
    assert (head_of(busy) == head_of(quiet)).all()


def test_the_cascade_keeps_its_budget_and_spends_it_on_doubt(monkeypatch):
    events, harness, chosen, text = (
        labelled(600, clarity=0.25),
        encoded(encoder__budget=0.3),
        [],
        Embedder.text,
    )
    monkeypatch.setattr(Embedder, "text", lambda self, each: chosen.append(each) or text(self, each))
    alone, mixed = Harness().send(events), harness.send(events)
    was_encoded = np.isin([event["text"] for event in events], chosen)
    assert (was_encoded.cumsum() <= 0.3 * np.arange(1, 601) + 1e-9).all() and was_encoded.mean() > 0.2
    confidences = np.array([each["confidence"] or 0 for each in alone])
    assert confidences[was_encoded].mean() < confidences[~was_encoded].mean() - 0.1
    assert all(a == b for a, b, skip in zip(alone, mixed, was_encoded, strict=True) if not skip)


def test_late_and_corrected_labels_leave_the_head_as_prompt_ones_do():
    events, prompt, late = with_ids(TAUGHT), encoded(), encoded()
    other = {"Food": "Sport", "Sport": "Weather", "Weather": "Food"}
    prompt.send(events)
    late.send(events[:3] + unlabelled(events[3:]))
    late.send([{"id": event["id"], "label": other[event["label"]], "weight": 7} for event in events[3:]])
    late.send([{"id": event["id"], "label": event["label"], "weight": 1} for event in events[3:]])
    assert np.abs(head_of(late) - head_of(prompt)).max() < 1e-9


@pytest.mark.parametrize("changes", [{}, {"encoder__budget": 0.5}, {"model__half_life_labels": 40}])
def test_retracting_every_label_leaves_a_blank_head(changes):
    events, harness = with_ids(labelled(100)), encoded(drift__forget=False, **changes)
    harness.send(events)
    assert weights_of(harness).sum() > 10
    harness.send([{"id": event["id"], "retract": True} for event in events])
    for head in (ridge.snapshot() for ridge in harness.head.ensemble.ridges):
        assert np.abs(head["sums"]).max() < 1e-4 and np.abs(head["inverse"] - 2 * np.eye(385)).max() < 1e-4
    assert not harness.head.ensemble.neighbours.snapshot()["vectors"].any()


def test_the_head_follows_a_swap_too(quick):
    harness, swap = encoded(drift__threshold=1.5, **quick), {"k0": "k1", "k1": "k0"}
    harness.send(labelled(300, clarity=0.8))
    swapped = [e | {"label": swap.get(e["label"], e["label"])} for e in labelled(300, seed=1, clarity=0.8)]
    assert accuracy(swapped[150:], harness.send(swapped)[150:]) > 0.95
    assert harness.learner.class_drifts > 0
    assert weights_of(harness) == pytest.approx(harness.model.columns.labels[:4])
    for topic, label in enumerate(["k1", "k0", "k2"]):
        own = harness.head.ensemble.scores(harness.head.embedder.text(f"t{topic}w1 t{topic}w2 t{topic}w3"))
        assert {each.argmax() for each in own.nearness} == {harness.learner.classes.column(label)}


def test_the_head_learns_just_what_the_words_do_in_trouble(quick, tmp_path):
    harness, events = encoded(**quick), troubled()
    for start in range(0, len(events), 110):
        harness.send(events[start : start + 110])
        harness.restart(tmp_path)
        model = harness.model
        assert weights_of(harness) == pytest.approx(model.columns.labels[: model.classes])
        assert remembered(harness) == pytest.approx(weights_of(harness), rel=0.1, abs=0.5)
    assert all(report_of(harness.learner).set_aside.values()) and harness.drifts
    assert harness.test(labelled(100, seed=1, clarity=0.6)) > 0.95


def test_rename_merge_and_drop_reach_the_head():
    harness = encoded()
    harness.send(TAUGHT)
    execute(harness.learner, Rename("Weather", "Sky"))
    execute(harness.learner, Merge("Food", "Sky"))
    merged = encoded()
    merged.send([e | {"label": "Sport" if e["label"] == "Sport" else "Sky"} for e in TAUGHT[1:] + TAUGHT[:1]])
    assert np.abs(head_of(harness) - head_of(merged)).max() < 1e-9
    execute(harness.learner, Drop("Sport"))
    assert weights_of(harness).tolist() == [6]


def test_a_label_that_was_rolled_back_is_not_taken_back_again(tmp_path):
    events, harness = with_ids(TAUGHT), encoded()
    harness.send(events[:6])
    write_checkpoint(tmp_path / "kept", harness.learner.snapshot())
    before = head_of(harness)
    harness.send([events[0] | {"id": "again"}])
    harness.engine.learner = rolled_back(harness.learner, read_checkpoint(tmp_path / "kept"))
    harness.send([{"id": "again", "retract": True}])
    assert (head_of(harness) == before).all()


def test_rehearsal_and_a_frozen_model_leave_the_head_alone(tmp_path):
    harness = encoded()
    harness.send(with_ids(TAUGHT))
    before, documents = head_of(harness), Documents.of([None], ["Food"])
    labels = Strings.of(["Food"])
    harness.learner.rehearse(direct_operations(harness.learner.serial, documents, labels))
    harness.restart(tmp_path, encoded(model__frozen=True).settings)
    harness.send([*UNSEEN, {"id": "0", "retract": True}, {"text": "jazz", "label": "Music"}])
    assert (head_of(harness) == before).all()


def test_a_shadow_tries_the_encoder_without_changing_an_answer():
    harness, alone = Harness(shadows={"meaning": {"features": {"encoder": MODEL}}}), Harness()
    assert harness.settings.encodes and not alone.settings.encodes
    assert harness.send(TAUGHT + unlabelled(UNSEEN)) == alone.send(TAUGHT + unlabelled(UNSEEN))
    serving = encoded(encoder__max_tokens=None)
    serving.send(TAUGHT)
    figures, expected = (report_of(each.learner).accuracy for each in (harness, serving))
    assert (figures["meaning"], figures["encoder"]) == (expected["blend"], expected["encoder"]) > (0, 0)
    execute(harness.learner, Promote("meaning"))
    assert harness.test(UNSEEN) == 1


def test_extreme_weights_leave_every_number_finite():
    harness = encoded()
    events = [e | {"weight": (1e-30, 1, 1e30)[i % 3]} for i, e in enumerate(with_ids(labelled(60)))]
    harness.send(events + [{"id": event["id"], "retract": True} for event in events[:40]])
    assert np.isfinite(head_of(harness)).all()
    assert 0 < harness.ask("t1w1")["confidence"] <= 1
