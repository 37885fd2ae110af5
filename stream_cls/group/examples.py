"""From the join's operations and due answers to entries of the examples topic, and back."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain

import msgspec
import numpy as np

from stream_cls.batch import (
    FIRST_FIELD,
    LABEL_ACTIONS,
    PREDICT,
    UNSERVED,
    Answers,
    Documents,
    DueAnswers,
    Ints,
    Operations,
    Strings,
)
from stream_cls.group.entries import (
    EXAMPLES_PER_ENTRY,
    SEED_SERIALS,
    Due,
    Example,
    ExamplesEntry,
    first_place,
)
from stream_cls.group.topics import PIECE_BYTES
from stream_cls.join import Plan
from stream_cls.join.join import PROVISIONAL
from stream_cls.spans import texts


def examples_of(plan: Plan, ids: Strings, answers: Answers) -> list[Example]:
    """Return the plan's examples. A `previous` of -k means the example k earlier in the list."""
    operations = plan.operations
    rows = np.flatnonzero(operations.actions & LABEL_ACTIONS)
    if not len(rows):
        return []
    assert operations.answered is not None
    served = answers.followed_by(operations.recalled).take(operations.served[rows])
    previous = operations.previous_serials[rows]
    data, starts, ends = operations.documents.take(rows)
    parts, width = texts(Strings(data, starts.ravel(), ends.ravel())), starts.shape[1]
    columns = (
        (operations.actions[rows] & ~np.uint8(PREDICT)).tolist(),
        texts(ids.take(plan.events[rows])),
        [parts[at : at + width] for at in range(0, len(parts), width)],
        texts(operations.labels.take(rows)),
        operations.weights[rows].tolist(),
        texts(operations.previous_labels.take(rows)),
        operations.previous_weights[rows].tolist(),
        np.where(previous >= PROVISIONAL, previous - operations.serials[rows], previous).tolist(),
        *(column.tolist() for column in served),
        np.where(answers.flags[rows] & UNSERVED, -1, operations.answered[rows]).tolist(),
        texts(plan.labellers.take(rows)),
        plan.times[rows].tolist(),
    )
    return list(map(Example._make, zip(*columns, strict=True)))


def send_examples(examples: list[Example], send: Callable[[list[Example]], int]) -> Ints:
    """Cut examples into entries, and return their places. `send` returns that of an entry's first."""
    places = np.empty(len(examples), np.int64)
    for start, end in cuts([len(msgspec.json.encode(each)) for each in examples]):
        for i in range(start, end) if start else ():
            if 0 <= i + (back := examples[i].previous) < start and back < 0:
                examples[i] = examples[i]._replace(previous=int(places[i + back]))
        places[start:end] = send(examples[start:end]) + np.arange(end - start)
    return places


def operations_of(entries: Sequence[tuple[int, ExamplesEntry]], fields: Sequence[str]) -> Operations:
    """Put numbered entries, each given with the serial of its first example, into one batch."""
    columns = zip(*chain.from_iterable(entry.examples for _, entry in entries), strict=True)
    actions, _, _, labels, weights, old_labels, old_weights, old_serials, *context = columns
    classes, confidences, flags, answered, *_ = context
    size, fields = len(actions), list(fields)
    serials = np.concatenate([np.arange(first, first + len(entry.examples)) for first, entry in entries])
    data, starts, ends = Strings.of([*chain.from_iterable(_parts(entry, fields) for _, entry in entries)])
    return Operations(
        actions=np.array(actions, np.uint8),
        documents=Documents(data, starts.reshape(size, -1), ends.reshape(size, -1)),
        labels=Strings.of(labels),
        weights=np.array(weights, np.float32),
        serials=serials,
        previous_labels=Strings.of(old_labels),
        previous_weights=np.array(old_weights, np.float32),
        previous_serials=np.array(old_serials, np.int64),
        served=np.arange(size, 2 * size),
        recalled=Answers(
            np.array(classes, np.int64), np.array(confidences, np.float32), np.array(flags, np.uint8)
        ),
        answered=np.array(answered, np.int64),
    )


def keys_of(entries: Sequence[tuple[int, ExamplesEntry]]) -> tuple[Ints, Ints]:
    """Return the keys of the examples and of their previous labels, given each entry with its offset.

    A task knows a label by its place, which stays exact when `Numbering` no longer does. The keys are
    negative, apart from the serials that a seed's labels went by.
    """
    places = np.concatenate([first_place(at) + np.arange(len(entry.examples)) for at, entry in entries])
    previous = np.array([example.previous for _, entry in entries for example in entry.examples], np.int64)
    keys = -np.where(previous < 0, places + previous, previous)
    return -places, np.where(previous >= SEED_SERIALS, previous - SEED_SERIALS, keys)


def cuts(sizes: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Deal items of these sizes in bytes among entries, and yield where each begins and ends."""
    start = total = 0
    for end, size in enumerate(sizes, 1):
        total += size
        if total >= PIECE_BYTES or end - start == EXAMPLES_PER_ENTRY or end == len(sizes):
            yield start, end
            start, total = end, 0


def _parts(entry: ExamplesEntry, fields: list[str]) -> Iterator[str]:
    """An entry that was written just before a change of settings may have other fields."""
    if entry.fields == fields:
        return chain.from_iterable(example.parts for example in entry.examples)
    places = [FIRST_FIELD + entry.fields.index(field) if field in entry.fields else None for field in fields]
    return (
        "" if place is None else example.parts[place]
        for example in entry.examples
        for place in (*range(FIRST_FIELD), *places)
    )


def entries_of(due: DueAnswers) -> Iterator[Due]:
    """The labels come last, since each needs its answer to be in place."""
    for start in range(0, len(due.keys), EXAMPLES_PER_ENTRY):
        part = slice(start, start + EXAMPLES_PER_ENTRY)
        classes, confidences, flags = due.served.take(part)
        yield Due(due.keys[part].tolist(), classes.tolist(), confidences.tolist(), flags.tolist())
    labels = list(due.labels.items())
    for start in range(0, len(labels), EXAMPLES_PER_ENTRY):
        yield Due(labels=labels[start : start + EXAMPLES_PER_ENTRY])


def answers_of(entry: Due) -> DueAnswers:
    served = Answers(
        np.array(entry.served_classes, np.int64),
        np.array(entry.served_confidences, np.float32),
        np.array(entry.served_flags, np.uint8),
    )
    return DueAnswers(np.array(entry.keys, np.int64), served, dict(entry.labels))
