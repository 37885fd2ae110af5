"""Which of the log's labels stand in the model, and what they are called now."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_cls.batch import LABEL_ACTIONS, LEARN, REPEAT, Flags, Ints
from stream_cls.distinct import distinct
from stream_cls.engine import Learner
from stream_cls.engine.removed import IntSet
from stream_cls.examples_log.blocks import ExampleLog, Examples
from stream_cls.labels import class_id


def missing_labels(learner: Learner, log: ExampleLog) -> int:
    """Count the labels that the model was given and the log cannot give again."""
    end = max(log.start, learner.commands_from)
    removed = learner.removed.serials.members
    removed = removed[: removed.searchsorted(end, "right")]
    accepted = learner.standing.accepted
    ends = np.minimum([*accepted.snapshot()["serials"], end], end)  # Of runs that are all accepted, or none.
    given = np.diff(ends, prepend=0)[accepted.remaining(ends) > 0].sum()
    return int(given - np.count_nonzero(accepted.remaining(removed)))


def took_effect(learner: Learner, serials: Ints) -> Flags:
    """Whether each label came to a model that was learning, and was neither rolled back nor removed."""
    return (learner.standing.accepted.remaining(serials) > 0) & ~learner.removed.serials.has(serials)


def present_names(learner: Learner, examples: Examples) -> tuple[list[list[str] | None], Ints]:
    """Return distinct lists of classes, and each example's index among them.

    A name is left out if it is no class, or if its class was dropped since. None says that none is left.
    """
    classes, (texts, codes), serials = learner.classes, distinct(examples.labels), examples.serials
    eras = np.unique(classes.snapshot()["since"][:, 1]).searchsorted(serials, "right")
    _, firsts, found = np.unique(codes + len(texts) * eras, return_index=True, return_inverse=True)
    lists: list[list[str] | None] = []
    for code, serial in zip(codes[firsts].tolist(), serials[firsts].tolist(), strict=True):
        given = classes.labels_in(texts[code]) if texts[code] else []
        names = [classes.names[classes.column(name)] for name in given if classes.covers(name, serial)]
        lists.append(list(dict.fromkeys(names)) if names or not given else None)
    return lists, found


class _Latest(NamedTuple):
    serial: int
    label: frozenset[int] | None  # None once it is retracted.


def standing_examples(learner: Learner, log: ExampleLog) -> Iterator[Examples]:
    """Read the log twice, and yield the example that gave each document the label that it has now.

    A document goes by the key of its first label. Only one that had several takes memory.
    """
    documents: dict[int, int] = {}  # By the key of a later label.
    latest: dict[int, _Latest] = {}
    for *_, examples in log.read():
        _follow(learner, log.start, examples.take(~_is_first(examples)), documents, latest)
        yield examples.take(slice(0))
    changed = np.array(sorted(latest), np.int64)
    last = np.array(sorted(each.serial for each in latest.values() if each.label is not None), np.int64)
    for *_, examples in log.read():
        facts, serials = examples.facts, examples.serials
        unchanged = _is_first(examples) & took_effect(learner, serials)
        unchanged &= ~IntSet(changed).has(facts["keys"])
        yield examples.take(
            unchanged | (IntSet(last).has(serials) & (facts["actions"] & (LEARN | REPEAT) > 0))
        )


def _is_first(examples: Examples) -> Flags:
    return np.asarray(examples.facts["actions"] & LABEL_ACTIONS == LEARN)


def _follow(
    learner: Learner, start: int, examples: Examples, documents: dict[int, int], latest: dict[int, _Latest]
) -> None:
    """Take corrections, repeats and retractions into account."""
    facts, previous = examples.facts, examples.facts["previous_serials"].copy()
    columns = facts["actions"], facts["serials"], facts["keys"], facts["previous_keys"]
    effects = took_effect(learner, examples.serials), took_effect(learner, previous) & (previous > start)
    rows = zip(*(each.tolist() for each in (*columns, *effects)), strict=True)
    for i, (actions, serial, key, previous_key, counts, previous_counts) in enumerate(rows):
        document = documents.get(previous_key, previous_key)
        if actions & LEARN:
            documents[key] = document
        if counts:
            text = examples.labels.text(i)
            label = frozenset(map(class_id, learner.classes.labels_in(text))) if text else None
            stands = latest[document].label == label if document in latest else previous_counts
            if not (
                actions & REPEAT and stands and _is_covered(learner, text, latest, document, previous[i])
            ):
                latest[document] = _Latest(serial, label)


def _is_covered(learner: Learner, text: str, latest: dict[int, _Latest], document: int, first: int) -> bool:
    """A label whose class was dropped is learned anew when it is repeated."""
    serial = latest[document].serial if document in latest else int(first)
    names = learner.classes.labels_in(text)
    return serial in learner.probation.held or all(learner.classes.covers(name, serial) for name in names)
