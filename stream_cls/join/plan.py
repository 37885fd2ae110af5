"""The arrays that a batch is planned in, and the result."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stream_cls.batch import (
    LEARN,
    PREDICT,
    TAUGHT,
    Answers,
    Bytes,
    Documents,
    Events,
    Flags,
    Floats,
    Ints,
    Operations,
    Strings,
)
from stream_cls.compiled import kernel
from stream_cls.events import DeadLetter
from stream_cls.join.records import Buffer
from stream_cls.join.taught import marked, of_people
from stream_cls.spans import empty_strings


class Unsealed(NamedTuple):
    """New records, from `start` up to `end`, that await the model's answers."""

    buffer: Buffer
    start: int
    end: int


@dataclass(slots=True)
class Plan:
    operations: Operations
    events: Ints  # Each operation's index among the events.
    labellers: Strings  # Who gave each operation's label, and when. One that waited had an event of its own.
    times: Ints
    unlabelled: Flags  # The operation brings the text that a first label of its id would now be for.
    refused: dict[int, int] = field(default_factory=dict)  # By event, why its condition was not met.
    dead_letters: list[DeadLetter] = field(default_factory=list)
    unsealed: Unsealed | None = None  # For `Join.remember` only.


class Incoming(NamedTuple):
    """A batch of events whose strings all lie in one `Buffer`, beside the records of their ids."""

    kinds: Bytes
    starts: Ints  # (events, strings), in the order of a document's record.
    ends: Ints
    id_keys: Ints
    label_keys: Ints  # Equal for labels that are the same.
    weights: Floats
    times: Ints
    places: Ints
    stored: Ints  # The offset of the id's record as the batch began, or -1.
    source_starts: Ints
    source_ends: Ints
    labeller_starts: Ints
    labeller_ends: Ints
    clock_rows: Ints
    conditional: Flags
    seen: Ints  # (events, 2): the revision and the label's key that a conditional event expects.


class Planned(NamedTuple):
    """Room for three operations an event. The fields are those of `Operations` and `Plan`."""

    events: Ints
    actions: Bytes
    part_starts: Ints
    part_ends: Ints
    label_spans: Ints  # (2, operations): the starts, then the ends.
    weights: Floats
    serials: Ints
    previous_spans: Ints
    previous_weights: Floats
    previous_serials: Ints
    served: Ints
    recalled: Answers  # Row j is for operation j.
    labeller_spans: Ints
    times: Ints
    unlabelled: Flags

    @staticmethod
    def blank(size: int, parts: int, width: int) -> "Planned":
        return Planned(
            events=np.empty(size, np.int64),
            actions=np.empty(size, np.uint8),
            part_starts=np.empty((size, parts), np.int64),
            part_ends=np.empty((size, parts), np.int64),
            label_spans=np.zeros((2, size), np.int64),
            weights=np.ones(size, np.float32),
            serials=np.empty(size, np.int64),
            previous_spans=np.zeros((2, size), np.int64),
            previous_weights=np.zeros(size, np.float32),
            previous_serials=np.zeros(size, np.int64),
            served=np.empty(size, np.int64),
            recalled=Answers.blank(size, width),
            labeller_spans=np.empty((2, size), np.int64),
            times=np.empty(size, np.int64),
            unlabelled=np.empty(size, np.bool_),
        )

    def plan(self, data: Bytes, count: int) -> Plan:
        operations = Operations(
            actions=self.actions[:count],
            documents=Documents(data, self.part_starts[:count], self.part_ends[:count]),
            labels=Strings(data, *self.label_spans[:, :count]),
            weights=self.weights[:count],
            serials=self.serials[:count],
            previous_labels=Strings(data, *self.previous_spans[:, :count]),
            previous_weights=self.previous_weights[:count],
            previous_serials=self.previous_serials[:count],
            served=self.served[:count],
            recalled=Answers._make(column[:count] for column in self.recalled),
        )
        labellers = Strings(data, *self.labeller_spans[:, :count])
        return Plan(operations, self.events[:count], labellers, self.times[:count], self.unlabelled[:count])


def plan_in_place(events: Events, actions: Bytes, weights: Floats, serials: Ints) -> Plan:
    """Return the plan for documents that have no past, which shares their strings."""
    actions = marked(actions, events)
    operations = Operations.without_past(actions, events.documents, events.labels, weights, serials)
    labellers = events.labellers or empty_strings(len(actions))
    return Plan(operations, operations.served, labellers, events.times, of_people(actions) == PREDICT)


@kernel
def count_answered(actions: Bytes, pending: int, answered: Ints) -> int:
    """Give each person's label the documents answered since the last, and return how many follow that."""
    for i in range(len(actions)):
        pending += (actions[i] & PREDICT) != 0
        if actions[i] & (LEARN | TAUGHT) == LEARN:
            answered[i], pending = pending, 0
    return pending
