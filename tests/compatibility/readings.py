"""What a user would see of each part of an unpacked fixture, as plain values.

`make_fixture.py` stores these beside the parts, and every later release must read the same. Each reading
runs in the fixture's folder, and may change it. Answers are read before anything more is learned.
"""

import contextlib
import json
import threading
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np

from stream_cls import Classifier
from stream_cls.batch import Documents, Records
from stream_cls.decode import Decoder
from stream_cls.engine.reporting import report_of
from stream_cls.engine.review_queue import ReviewQueue
from stream_cls.examples_log.standing import standing_examples
from stream_cls.group.address import Address
from stream_cls.group.entries import Base, decode_entry
from stream_cls.group.log import TopicLog
from stream_cls.group.messages import Forwarded, Handover, decode_message
from stream_cls.group.replica import Replica
from stream_cls.group.shared import SharedCheckpoints
from stream_cls.group.tasks import Task
from stream_cls.settings.process import GroupSettings
from stream_cls.spans import texts
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.state.journal import Journal
from stream_cls.state.models import kept_models, learner_in, read_state
from stream_cls.state.replies import read_replies
from stream_cls.web import reviews
from tests.decode.decoding import records_of
from tests.examples_log.desk import Desk
from tests.group.stored_topic import StoredTopic
from tests.teacher.server import Teacher
from tests.teacher.world import truth
from tests.worker.events import document

SETTINGS = {
    "model__memory_mib": 1,
    "model__max_classes": 5,
    "features__fields": ["plan"],
    "review__share": 1,
    "quality__window": 50,
    "quality__confirm_after_seconds": 1,
    "drift__detector": "none",
    "shadows__bayes__model__kind": "naive_bayes",
}
TEXTS = ["bi1 bi2 w3", "re7 ac9 t1w2 t0w3", "a3 b9 b2 a7", "Résumé ПОЧТА 服务差 पैसा 👍🏽"]


def checkpoint():
    stored = read_state(Path("alone/state"))
    return model_in(learner_in(stored)) | queue_in(ReviewQueue(stored.reviews), learner_in(stored))


def kept():
    return [model_in(learner_in(Checkpoint(each.learner()))) for each in kept_models(Path("alone/state"))]


def examples_log():
    desk = Desk(Path("alone"), **SETTINGS)
    exported = desk.export()
    desk("rebuild")
    return {"exported": exported, "rebuilt": labels_in(desk.learner)}


def remembered_documents():
    """A late label, a correction, the document of a label that waits, and a label for an erased id."""
    desk = Desk(Path("alone"), **SETTINGS)
    before = desk.export()
    late = [{"id": id_, "label": "repair"} for id_ in ("d50", "foreign", "secret")]
    answers = desk.run([*late, {"id": "early", "text": "ac1 ac2"}])
    changed = [{k: v for k, v in each.items() if k != "time"} for each in desk.export() if each not in before]
    return {
        "answered": [each["id"] for each in answers],
        "changed": changed,
        "labels": labels_in(desk.learner),
    }


def replies():
    """The texts that were paid for come again under other ids, and cost no call."""
    stored, desk = read_replies(Path("alone/state/replies.jsonl")).whole(), Desk(Path("alone"), **SETTINGS)
    paid = [each["text"] for each in desk.export() if each.get("labeller") == "teacher"]
    with Teacher(truth) as teacher:
        again = [{"id": f"again{n}", "text": text} for n, text in enumerate(paid)]
        answers = desk.run(again, **teacher.settings(share=1))
    assert paid and not teacher.asked
    return {"stored": stored, "answered_by": [each.get("answered_by") for each in answers]}


def journal():
    commit = read_state(Path("interrupted")).commit
    return {"commit": commit, "entries": Journal(Path("interrupted/journal")).entries(commit.number)}


def classifiers():
    found = {}
    for path in sorted(Path("classifiers").iterdir()):
        model = Classifier.load(path)
        answers = model.predict_proba_many(TEXTS)
        model.retract_one(TEXTS[0])
        model.save(path)
        left = labels_in(learner_in(Checkpoint.of(Classifier.load(path).__getstate__())))
        found[path.name] = {"answers": answers, "left": left}
    return found


def group_state():
    """The shared checkpoint may be the older, so it catches up."""
    address, topic = Address.read(Path("group/state")), stored_topic()
    shared = next(SharedCheckpoints(address.group, GroupSettings(checkpoints="group/shared")).later_than(-1))
    own = read_state(Path("group/state"))
    return {
        "model": model_in(learner_in(own)),
        "own": replica_from(topic, own),
        "shared": replica_from(topic, Checkpoint.of(shared)),
    }


def examples_topic():
    """A new worker reads it from its beginning, or from where the group would have truncated it."""
    [records] = records_in("examples")
    entries = (decode_entry(value, "here") for _, _, key, value in records if not key)
    base = [each for each in entries if isinstance(each, Base)][-1]
    return {
        "whole": replica_from(stored_topic()),
        "truncated": replica_from(stored_topic(base.offset)),
    }


def documents_topic():
    settings, found = read_state(Path("group/state")).all_settings(), []
    ids = [*(document(i)[0]["id"] for i in range(130)), "foreign", "gone"]
    events, _ = Decoder(settings).decode(records_of([{"id": id_, "label": "late"} for id_ in ids]))
    for number, records in enumerate(records_in("documents")):
        offsets, _, _, values = zip(*records, strict=True)
        with contextlib.closing(Task(Path(f"task-{number}"), settings)) as task:
            task.take_in(Records("documents", list(values), np.array(offsets)))
            task.settle(settings, offsets[-1] + 1)
            plan = task.join.plan(events)
            own = plan.operations
            rows = [
                [ids[e], own.documents.part(i, 0), own.documents.part(i, 1), own.previous_labels.text(i)]
                for i, e in enumerate(plan.events.tolist())
            ]
            found.append({"offsets": sorted(task.last_commit.offsets.values()), "documents": rows})
    return found


def repartition_topic():
    found = []
    for number, records in enumerate(records_in("repartition")):
        with contextlib.closing(
            Task(Path(f"task-{number}"), read_state(Path("group/state")).all_settings())
        ) as task:
            for *_, value in records:
                if isinstance(message := decode_message(value, "here"), Forwarded):
                    events, _, served = message.events().unpack()
                    parts = [events.documents.part(i, 1) for i in range(len(events.kinds))]
                    found.append(
                        [texts(events.ids), parts, texts(events.labels), served.confidences.tolist()]
                    )
                elif isinstance(message, Handover):
                    task.join.adopt(message.records, message.fields, 0)
                    found.append(task.join.report().documents_remembered)
                else:
                    found.append([message.tasks, message.time, message.asks])
    return found


READINGS = {
    each.__name__: each
    for each in (
        *(checkpoint, kept, examples_log, remembered_documents, replies, journal, classifiers),
        *(group_state, examples_topic, documents_topic, repartition_topic),
    )
}


def read(name):
    return json.loads(msgspec.json.encode(READINGS[name]()))


def records_in(topic):
    """Return each partition's records."""
    return msgspec.msgpack.decode(Path(f"group/{topic}.msgpack").read_bytes())


def stored_topic(first=0):
    return StoredTopic(records_in("examples")[0], int(Path("group/examples.end").read_text()), first)


def labels_in(learner):
    names = learner.classes.names
    return dict(zip(names, learner.served_by.model.columns.labels[: len(names)].tolist(), strict=True))


def model_in(learner):
    report, blank = report_of(learner), [""] * len(TEXTS)
    decisions = learner.predict(Documents.of(blank, TEXTS, ["gold"] * len(TEXTS)))
    return {
        "version": learner.version,
        "serving": learner.serving,
        "labels": labels_in(learner),
        "quality": [report.window, report.confirmed, report.accuracy],
        "answers": [decisions.probabilities(i) for i in range(len(TEXTS))],
    }


def queue_in(queue, learner):
    worker = SimpleNamespace(reviewing=lambda **_: contextlib.nullcontext((queue, learner)))
    shown = {
        "waiting": reviews.page_of(worker, 100, 0, None).reviews,
        "mistakes": reviews.mistakes_of(worker).mistakes,
    }
    shown = {
        name: [msgspec.structs.replace(each, suggestions=[]) for each in own] for name, own in shown.items()
    }
    labelled = {
        id_: [each.condition(learner) for each in queue.find(reviews.key_of(id_))] for id_ in ("d51", "d111")
    }
    return shown | {"labelled": labelled, "claims": queue.claims, "verdicts": list(queue.verdicts.items())}


def replica_from(topic, stored=None):
    """What it learns on the way is learned by the present release's rules, so this reads no answers."""
    replica = Replica(topic, threading.Lock())
    replica.open(stored)
    replica.catch_up()
    learner, log = replica.learner, TopicLog(topic, replica)
    return queue_in(replica.reviews, learner) | {
        "version": learner.version,
        "serving": learner.serving,
        "labels": labels_in(learner),
        "log": [
            pair
            for own in standing_examples(learner, log)
            for pair in zip(texts(own.ids), texts(own.labels), strict=True)
        ],
        "replies": replica.replies.whole(),
    }
