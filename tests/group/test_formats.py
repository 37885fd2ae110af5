"""What a group has stored stays readable. The files of a released format must never be rewritten."""

import contextlib
import threading
from pathlib import Path

import msgspec
import numpy as np
import pytest

from stream_cls.batch import LEARN, UNLEARN, Records
from stream_cls.decode import Decoder
from stream_cls.engine import Learner
from stream_cls.engine.commands import Drop, Merge, Promote, Rename
from stream_cls.engine.reporting import report_of
from stream_cls.errors import StateError
from stream_cls.group import entries
from stream_cls.group.address import Address
from stream_cls.group.entries import Example, Origin, Upload, decode_entry
from stream_cls.group.examples import answers_of, operations_of
from stream_cls.group.examples_topic import ExamplesTopic
from stream_cls.group.replica import Replica
from stream_cls.group.tasks import Task
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.state.checkpoint_file import read_checkpoint
from stream_cls.state.directory import GROUP_FILE
from tests.decode.decoding import records_of
from tests.worker.running import settings

STORED = Path(__file__).with_name("format-1")
ENTRIES = (STORED / "examples.jsonl").read_bytes().splitlines()
NEWER = {"format": 3, "shape": "unforeseen"}


class StoredLog(ExamplesTopic):
    """The stored entries at their offsets, and its own reader. Each uploaded model is a blank one."""

    def __init__(self):
        super().__init__(None, "tickets-examples", None)
        self.reader, self.offset = lambda: self, 0
        self._values = dict(zip((1, 2, 3, 4, 5, 6, 7, 9, 10), ENTRIES, strict=True))

    def download(self, upload):
        yield
        return Learner(settings()).snapshot()

    def bounds(self):
        return 0, 11

    def seek(self, offset):
        self.offset = offset

    def read_until(self, end):
        offsets, self.offset = [at for at in self._values if self.offset <= at < end], end
        values = [self._values[at] for at in offsets]
        yield Records(str(self.partition), values, np.array(offsets), [None] * len(values))


def test_every_kind_of_entry_opens_whole():
    founding, first, second, *orders = (decode_entry(value, "here") for value in ENTRIES)
    origin = Origin(["events"], {"events/0": 5}, serial=0, seeded=True)
    assert founding == entries.Bootstrap(origin, Upload("0123456789abcdef", start=0, end=1), format=1)
    assert (first.author, first.fields, len(first.examples)) == ("fedcba9876543210", [], 3)
    assert first.examples[2] == Example(
        actions=UNLEARN | LEARN,
        id="c",
        parts=["", "écran cassé 📱"],
        label="repair",
        weight=2,
        previous_label="billing",
        previous_weight=2,
        previous=-1,
        served_classes=[0],
        served_confidence=0,
        served_flags=0,
        answered=-1,
    )
    assert [each.actions for each in second.examples] == [UNLEARN | LEARN, LEARN, UNLEARN]
    assert second.examples[0].previous == entries.first_place(2)
    assert [msgspec.structs.replace(each, format=entries.FORMAT) for each in orders] == [
        entries.ModelCommand(Rename(label="repair", name="hardware")),
        entries.ModelCommand(Merge(label="refunds", into="billing")),
        entries.ModelCommand(Drop(label="account")),
        entries.ModelCommand(Promote(model="blend")),
        entries.Rollback(Upload("00112233aabbccdd", start=8, end=9)),
        entries.Reconfiguration({"model": {"memory_mib": 8, "frozen": True}}, after=9),
    ]


def test_format_2_has_the_documents_answered_and_the_answers_that_are_due():
    stored = (STORED.with_name("format-2") / "examples.jsonl").read_bytes().splitlines()
    old, new, *due = (decode_entry(value, "here") for value in (ENTRIES[1], *stored))
    assert operations_of([(1, old), (4, new)], ()).answered.tolist() == [-1, -1, -1, 41, 0]
    learner = Learner(settings(quality__confirm_after_seconds=1))
    for entry in due:
        learner.confirm(answers_of(entry))
    report = report_of(learner)
    assert (report.window, report.confirmed, report.accuracy["served"]) == (2, 1, 0.5)


def test_each_stored_example_and_order_changes_the_model():
    replica = Replica(StoredLog(), threading.Lock())
    replica.open(None)
    replica.catch_up(8)
    assert (replica.learner.version, len(replica.learner.classes)) == (6 + 4, 2)
    replica.catch_up()
    assert (replica.learner.version, replica.learner.settings.model.frozen) == (6 + 4 + 1, True)


def test_a_shared_checkpoint_gives_its_place_and_numbering():
    """The file leaves out the model, which is stored as a single worker's is."""
    unbroken, resumed = (Replica(StoredLog(), threading.Lock()) for _ in range(2))
    unbroken.open(None)
    unbroken.catch_up(3)
    stored = read_checkpoint(STORED / "shared.checkpoint") | {"engine": unbroken.checkpoint().engine}
    resumed.open(Checkpoint.of(stored))
    for replica in (unbroken, resumed):
        replica.catch_up(8)
        replica.extent.size = 0  # Format 1 does not say what the entries before its checkpoint took.
    np.testing.assert_equal(resumed.checkpoint().snapshot(), unbroken.checkpoint().snapshot())


def test_stored_documents_meet_their_labels(tmp_path):
    pieces = [(STORED / f"documents-{n}.msgpack").read_bytes() for n in range(2)]
    late = [{"id": "b", "label": "account"}, {"id": "a", "label": "billing"}, {"id": "d", "text": "win"}]
    with contextlib.closing(Task(tmp_path, settings())) as task:
        task.take_in(records_of(pieces))
        task.settle(settings(), offset=3)
        assert task.last_commit.offsets == {"events": 13}
        report = task.join.report()
        assert (report.documents_remembered, report.labels_waiting, report.corrections) == (4, 1, 2)
        operations = task.join.plan(Decoder(settings()).decode(records_of(late))[0]).operations
    assert [
        (operations.documents.part(i, 1), operations.labels.text(i), operations.previous_labels.text(i))
        for i in range(3)
    ] == [("cannot sign in", "account", ""), ("charged twice", "billing", "refunds"), ("win", "spam", "")]
    assert operations.previous_serials[1] == entries.first_place(3)


def test_a_stored_address_opens_whole():
    kafka = KafkaSettings(client="kafka-python")
    assert Address.read(STORED) == Address("tickets", ("broker:9092",), kafka, format=1)


def test_a_newer_format_is_refused_as_such_whatever_its_shape(tmp_path):
    (tmp_path / GROUP_FILE).write_bytes(msgspec.json.encode(NEWER))
    for read in (
        lambda: decode_entry(msgspec.json.encode(NEWER), "here"),
        lambda: Task(tmp_path, settings()).take_in(records_of([msgspec.msgpack.encode(NEWER)])),
        lambda: Address.read(tmp_path),
    ):
        with pytest.raises(StateError, match=r"format 3.*upgrade"):
            read()
