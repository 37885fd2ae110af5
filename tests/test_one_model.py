"""The same awkward events give the same model, whichever way they come in."""

import random

import pytest

from stream_cls import Classifier
from stream_cls.evaluation.training import train
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.state.models import learner_in, read_state
from stream_cls.worker import Job, Worker
from tests.engine.streams import text_about
from tests.group.team import Team, differences
from tests.worker.events import as_lines
from tests.worker.running import settings

SPELLINGS = [["billing", "Billing", " billing "], ["défaut", "DÉFAUT"], [7, "7"], [True, "true"]]
MODELS = {"blend": {}, "multi-label": {"model__multi_label": True}, "bayes": {"model__kind": "naive_bayes"}}


def awkward(changes, *, corrected=True, late=True):
    """Early, late, repeated, corrected and retracted labels; redeliveries, blanks, weights and junk."""
    rng, timed = random.Random(0), []

    def label(topic):
        name = rng.choice(SPELLINGS[topic]) if topic < 4 else f"stray-{topic}"
        return (
            {"labels": [name, *["tag"] * (topic % 2)]}
            if changes.get("model__multi_label")
            else {"label": name}
        )

    for i in range(600):
        topic = rng.randrange(4) if i < 200 or rng.random() < 0.97 else rng.randrange(4, 10)
        text = f"{text_about(topic, rng, 0.7)} «{rng.getrandbits(24):x}» 🙂" if i % 53 else " " * (i + 1)
        document, own = {"id": str(i), "text": text, "weight": rng.choice([1, 1, 0.5, 3, 1e5])}, label(topic)
        event, soon, later = {"id": str(i), **own}, i + rng.uniform(0.1, 9), i + rng.uniform(10, 90)
        stories = [[(i, document | own)], [(i, document)], [(i, document | own), (later, document | own)]]
        if late:
            stories += [
                [(i, document), (later, event)],
                [(i - 5.5, event), (i, document)],
                [(i, document | own), (soon, event)],
            ]
        stories *= 5
        if corrected:
            stories += [
                [(i, document | label((topic + 1) % 4)), (later, event)],
                [(i, document | own), (later, {"id": str(i), "retract": True})],
                [(i, document | own), (soon, {"id": str(i), "retract": True}), (later, event)],
            ]
        timed += rng.choice(stories)
    return [event for _, event in sorted(timed, key=lambda pair: pair[0])]


def run(folder, events, changes):
    (folder / "in.jsonl").write_bytes(as_lines(events))
    Worker(
        Job([str(folder / "in.jsonl")], str(folder / "out"), state=folder / "run"), settings(**changes)
    ).run()
    return learner_in(read_state(folder / "run"))


def trained(folder, changes, **options):
    train(folder / "in.jsonl", folder / "train", lambda _: settings(**changes), **options)
    return learner_in(read_state(folder / "train"))


def classifier(events, changes):
    """Match labels with documents in the plainest way, and make the calls that the events stand for."""
    model = Classifier(
        {key.replace("__", "."): value for key, value in changes.items()} | {"model.memory_mib": 8}
    )
    documents, waiting, labelled = {}, {}, set()
    for event in events:
        id_, label = event["id"], event.get("labels", event.get("label"))
        if "text" in event:
            documents[id_], label = event, waiting.pop(id_, label)
        if id_ not in documents:
            waiting[id_] = label
        elif event.get("retract"):
            model.retract_one(documents[id_]["text"])
            labelled.remove(id_)
        elif label is not None and id_ in labelled:
            model.correct_one(documents[id_]["text"], label)
        elif label is not None:
            model.learn_one(documents[id_]["text"], label, documents[id_]["weight"])
            labelled.add(id_)
    return learner_in(Checkpoint.of(model.__getstate__()))


def knowledge(learner):
    """All that answers rest on. Serials and the evidence about labels depend on what the way in can see."""
    model = learner.served_by.model.snapshot()
    columns = {name: model["columns"][name] for name in ("labels", "mass", "bias", "handicaps")}
    parts = {name: model[name] for name in ("table", "totals", "mixture")}
    return {"version": learner.version, "classes": learner.classes.ids, "columns": columns, **parts}


@pytest.fixture(params=MODELS)
def changes(request):
    return MODELS[request.param]


def test_a_classifier_learns_what_a_worker_does(tmp_path, changes):
    events = awkward(changes)
    expected = run(tmp_path, events, changes)
    assert expected.version > 500 and len(expected.classes) > 4
    assert differences(knowledge(expected), knowledge(classifier(events, changes))) == []


@pytest.mark.kafka
@pytest.mark.parametrize("changes", ["blend", "multi-label"], indirect=True)
def test_a_group_learns_what_a_worker_does(broker, tmp_path, changes):
    events = awkward(changes)
    expected = run(tmp_path, events, changes)
    with Team(broker, tmp_path, partitions=1, **changes) as team:
        team.start("a")
        team.publish(events)
        assert differences(knowledge(expected), knowledge(team.until_version(expected.version))) == []


def test_train_in_order_learns_what_a_worker_does_when_nothing_is_corrected(tmp_path, changes):
    expected = run(tmp_path, awkward(changes, corrected=False, late=False), changes)
    assert differences(knowledge(expected), knowledge(trained(tmp_path, changes, shuffle=False))) == []


def test_train_agrees_on_the_labels_that_stand(tmp_path):
    """Naive Bayes is its counts, which depend on nothing else."""
    changes = MODELS["bayes"]
    events = [event | {"weight": 1} if "text" in event else event for event in awkward(changes)]

    def counts(learner):
        model, columns = learner.served_by.model, learner.classes.ids.argsort()
        rows = model.table.plane("counts")[:, columns]
        return model.columns.labels[columns].tolist(), sorted(rows[rows.any(axis=1)].tolist())

    assert counts(run(tmp_path, events, changes)) == counts(trained(tmp_path, changes))
