"""Writes the fixture of the present format: `python -m tests.compatibility.make_fixture`.

Run it once, for the release that introduces a format. Real workers write every part, on a broker that this
starts, and from made-up text. It fails if some kind of stored entry did not occur.
"""

import contextlib
import json
import logging
import shutil
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from typing import get_args
from unittest import mock

import msgspec

from stream_cls import Classifier
from stream_cls.engine.commands import Command
from stream_cls.engine.review_queue import Change, Claim, key_of
from stream_cls.group.entries import Entry, ModelCommand, Reviews, decode_entry
from stream_cls.group.messages import Message, decode_message
from stream_cls.models.table import FEW_CLASSES
from stream_cls.settings import changed
from stream_cls.state.checkpoint_file import FORMAT_VERSION
from stream_cls.streams.kafka.cluster import client_for
from stream_cls.worker import Job
from tests.compatibility.readings import READINGS, SETTINGS, TEXTS, read, records_in
from tests.compatibility.test_many_classes import CLASSES, lesson, without_owner
from tests.encoder import tiny
from tests.engine import streams
from tests.examples_log.desk import Desk, by
from tests.group.team import Team
from tests.group.test_remaking import operate
from tests.kafka.broker import Broker
from tests.teacher.server import Teacher
from tests.teacher.world import documents, truth
from tests.worker.events import LABELS, document, labelled
from tests.worker.running import Running, settings

FIXTURE = Path(__file__).resolve().with_name(f"format-{FORMAT_VERSION}.tar.xz")


def reviewed(n):
    """Events by which documents n to n + 5 meet every kind of change to the review queue."""
    own = documents(n, n + 6)
    ids, seen = [{"id": each["id"]} for each in own], [streams.condition(each["text"]) for each in own]
    return [
        *own,
        ids[1] | {"label": "account", "labeller": "ana", "if_unchanged": seen[1]},
        ids[1] | {"text": f"{own[1]['text']} again"},
        ids[2] | {"text": f"{own[2]['text']} again"},
        ids[2] | {"label": "account", "if_unchanged": seen[2]},
        ids[3] | {"label": "billing"},
        ids[3] | {"label": "repair", "labeller": "ben", "weight": 2},
        ids[4] | {"label": "billing"},
        ids[4] | {"retract": True},
    ]


def write_alone(teacher):
    desk = Desk(Path("alone"), **SETTINGS)
    foreign = {"id": "foreign", "title": "Écran", "text": TEXTS[-1], "plan": "gold", "label": "billing"}
    desk.run([*labelled(0, 30), foreign, {"id": "secret", "text": "zarbeck", "label": "billing"}])
    desk("erase", "secret")
    desk.run([*by("intern", labelled(40, 45)), {"text": "re1 w1", "label": "repairs"}])
    desk("undo", "--labeller", "intern")
    desk("classes", "merge", "repairs", "repair")
    desk.run(documents(30, 40), **teacher.settings(share=0.5))
    desk.run([*reviewed(50), {"id": "early", "label": "account"}, {"text": "w1 w2"}])
    assert teacher.asked and not desk.files_with("zarbeck")


def write_classifiers():
    Path("classifiers").mkdir()
    tiny.write(Path("tiny"))
    few = streams.labelled(40)
    for name, changes, lessons in (
        ("few", {"abstain.target_precision": 0.7}, few),
        ("many", {"model.max_classes": 200, "model.memory_mib": 2}, [*map(lesson, range(2 * CLASSES))]),
        (
            "multi-label",
            {"model.multi_label": True},
            [e | {"label": [e["label"], "odd"][: 1 + i % 2]} for i, e in enumerate(few)],
        ),
        ("encoder", {"features.encoder": "tiny", "encoder.descriptions": {"k9": "t3w1"}}, few),
    ):
        model = Classifier({"model.memory_mib": 1} | changes, remember=5)
        for each in (*lessons, lessons[0] | {"text": TEXTS[0]}):
            model.learn_one(each["text"], each["label"])
        model.save(Path("classifiers", name))
    assert len(Classifier.load("classifiers/many").predict_proba_one(TEXTS[0])) > FEW_CLASSES


def write_interrupted(broker, scratch):
    """The state of a worker from topic to topic, as a crash would leave it."""
    source, sink = broker.topic(2), broker.topic(1)
    job = Job([broker.url(source)], broker.url(sink), state=scratch / "interrupted")
    with Running(job, settings(**SETTINGS, state__checkpoint_seconds=3600)) as running:
        running.until_ready()
        for end in (5, 10):
            broker.publish(source, labelled(end - 5, end))
            broker.values(sink, end)
        shutil.copytree(job.state, "interrupted")


def write_group(broker, teacher, scratch):
    """Nothing is deleted from the topics, so that the entries from before the erasure stay."""
    own = SETTINGS | {"group__checkpoints": str(scratch / "shared"), "group__checkpoint_seconds": 0}
    own |= {"state__checkpoint_seconds": 0.2, "examples__erase_within_seconds": 0}
    with contextlib.closing(client_for((broker.address,), settings().kafka).admin()) as admin:
        no_deleting = mock.patch.object(type(admin), "delete_before")
    with no_deleting, Team(broker, scratch, partitions=2, **own) as team:

        def has(kind):
            return any(
                each.value.startswith(b'{"type":"%b"' % kind)
                for each in broker.records(f"{team.name}-examples")
            )

        def send(events):
            """Return once a last label, which goes through the same partition, is learned."""
            end = {"id": f"end{time.time_ns()}", "text": "w1", "label": "billing"}
            team.publish([*events, end], partition=0)
            team.until(
                lambda: any(
                    each.get("id") == end["id"]
                    for each in map(json.loads, operate(team, "a", "export").splitlines())
                )
            )

        team.start("a", "b", group__initial_state="alone/state", **teacher.settings(share=0.5))
        send([*labelled(60, 80), *documents(80, 90), {"id": "gone", "text": "quillon", "label": "billing"}])
        for member in "ab":
            team.stop(member)
        runtime = team.start("a", "b", join__max_mib=100).worker.runtime
        send([{"text": f"w{n}", "label": label} for n, label in enumerate(("test", "bills", "too many"))])
        operate(team, "a", "classes", "drop", "test")
        operate(team, "a", "rollback")
        for words in (("drop", "test"), ("merge", "bills", "billing"), ("rename", "account", "login")):
            operate(team, "a", "classes", *words)
        for name in ("bayes", "blend"):
            operate(team, "a", "promote", name, "--force")
        team.until(
            lambda: (
                runtime.learner.serving == "blend"
                and runtime.learner.classes.names == learner_of(team).classes.names
            )
        )
        runtime.reconfigure(changed(runtime.learner.settings, {"prediction.top": len(LABELS) + 1}))
        team.until(lambda: all(each.settings.prediction.top > len(LABELS) for each in team.learners()))
        send([{"id": "gone", "erase": True}])
        team.until(lambda: has(b"base"))
        send(reviewed(110))
        runtime.claim(Claim("ana", [key_of(document(110)[0]["id"])], 1, 2))
        ticks = [{"id": f"none{n}", "retract": True} for n in range(64)]
        team.until(lambda: [team.publish(ticks, partition=n) for n in range(2)] and has(b"due"))
        team.until(lambda: any((scratch / "shared").rglob("*.checkpoint")))
    shutil.copytree(scratch / "a", "group/state")
    shutil.copytree(scratch / "shared", "group/shared")
    with broker.reader(f"{team.name}-examples") as (consumer, [partition]):  # With its transactions' markers.
        Path("group/examples.end").write_text(str(consumer.end_offsets([partition])[partition]))
    for topic, count in (("examples", 1), ("documents", 2), ("repartition", 2)):
        records = broker.records(f"{team.name}-{topic}")
        rows = [
            [(r.offset, r.timestamp, r.key, r.value) for r in records if r.partition == n]
            for n in range(count)
        ]
        Path(f"group/{topic}.msgpack").write_bytes(msgspec.msgpack.encode(rows))


def learner_of(team):
    with team.site("a") as site:
        return site.learner


def require_every_kind():
    found = [decode_entry(value, "examples") for _, _, key, value in records_in("examples")[0] if not key]
    found += [each.command for each in found if isinstance(each, ModelCommand)]
    found += [change for each in found if isinstance(each, Reviews) for change in each.changes]
    found += [decode_message(value, "repartition") for own in records_in("repartition") for *_, value in own]
    if missing := set(get_args(Entry | Command | Change | Message)) - set(map(type, found)):
        sys.exit(f"the fixture would lack {sorted(each.__name__ for each in missing)}")


def main():
    if FIXTURE.exists():
        sys.exit(f"{FIXTURE.name} exists. Delete it first, but only if its format was never released")
    logging.disable(logging.WARNING)
    with tempfile.TemporaryDirectory() as name:
        scratch, expected = Path(name), {}
        (folder := scratch / "fixture").mkdir()
        with contextlib.chdir(folder), Teacher(truth) as teacher:
            write_alone(teacher)
            write_classifiers()
            with Broker(scratch / "broker") as broker:
                write_interrupted(broker, scratch)
                write_group(broker, teacher, scratch)
            require_every_kind()
        for reading in READINGS:
            with contextlib.chdir(shutil.copytree(folder, scratch / "copies" / reading)):
                expected[reading] = read(reading)
        (folder / "expected.json").write_text(json.dumps(expected))
        with tarfile.open(FIXTURE, "x:xz") as files:
            for each in sorted(folder.iterdir()):
                files.add(each, each.name, filter=without_owner)
    print(f"wrote {FIXTURE.name}: {FIXTURE.stat().st_size:,} bytes")


if __name__ == "__main__":
    main()
