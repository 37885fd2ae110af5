"""Reads a file of events as examples. The join matches late labels, corrections and retractions."""

import os
from typing import NamedTuple

import msgspec
import numpy as np

from stream_cls.batch import (
    LEARN,
    TAUGHT,
    UNLEARN,
    Answers,
    Bytes,
    Documents,
    Events,
    Flags,
    Floats,
    Ints,
    Strings,
)
from stream_cls.distinct import distinct
from stream_cls.engine.classes import Classes
from stream_cls.errors import StreamError
from stream_cls.evaluation.dataset import Dataset, LabelSets
from stream_cls.events import DeadLetter, Reason
from stream_cls.features import Featuriser
from stream_cls.join import Join, MemoryStore
from stream_cls.labels import pack_labels, unpack_labels
from stream_cls.reading import read_events
from stream_cls.settings import Settings, changed
from stream_cls.spans import packed

_NAMED_OF_EACH_REASON = 3
_NO_EXPIRY = {"join.max_age_days": 36_500, "join.max_mib": 1e9, "quality.confirm_after_seconds": 0}


class Rejection(msgspec.Struct, frozen=True):
    reason: Reason
    source: str
    detail: str


class Reading(msgspec.Struct):
    """What became of a file's events."""

    examples: int = 0
    unlabelled: int = 0  # Documents that never had a label.
    blank: int = 0
    taught: int = 0  # Left out, since only the teacher labelled them.
    corrections: int = 0
    retractions: int = 0
    repeats: int = 0
    skipped: int = 0
    rejected: dict[Reason, int] = {}
    first_rejected: list[Rejection] = []

    def reject(self, reason: Reason, source: str, detail: str) -> None:
        self.rejected[reason] = self.rejected.get(reason, 0) + 1
        if self.rejected[reason] <= _NAMED_OF_EACH_REASON:
            self.first_rejected.append(Rejection(reason, source, detail))

    def skip(self, count: int) -> None:
        self.skipped += count

    def remarks(self) -> list[str]:
        """Say, a line each, what was not simply a labelled document."""
        counts = {
            "corrections applied": self.corrections,
            "retractions applied": self.retractions,
            "repeated labels counted once": self.repeats,
            "unlabelled documents left out": self.unlabelled,
            "labels of the teacher left out": self.taught,
            "blank documents left out": self.blank,
            "events skipped by skip_when or missing_texts": self.skipped,
        } | {f"events rejected as {reason}": count for reason, count in self.rejected.items()}
        named = [f"{each.source}: {each.detail}" for each in self.first_rejected]
        return [f"{what}: {count:,}" for what, count in counts.items() if count] + named


class _Labelled(NamedTuple):
    """The labels that some events gave, each with its document."""

    serials: Ints
    places: Ints
    weights: Floats
    times: Ints
    blank: Flags
    taught: Flags
    lengths: Ints  # (labels, strings): of the id, the label, the labeller, and each part of the document.
    data: Bytes  # Those strings, one after another.


def read_examples(
    path: str | os.PathLike[str], settings: Settings, erased: list[str] | None = None, *, taught: bool = False
) -> tuple[Dataset, Reading]:
    """Return the documents that end with a label, in the order of the file. No label is too late.

    The ids of `erase` events are added to `erased`. The teacher's labels are kept only if `taught`: a model
    can learn from them, but not be scored against them.
    """
    reading, join = Reading(), Join(changed(settings, _NO_EXPIRY), MemoryStore())
    blanks = {"max_tokens": 1, "html": settings.features.html}
    featuriser = Featuriser(changed(Settings(), {"features": blanks}))  # Only to tell what is blank.
    source, batches, taken_back = os.fspath(path), [], []

    def reject(letters: list[DeadLetter]) -> None:
        for letter in letters:
            reading.reject(letter.reason, letter.source, letter.detail)

    for events in read_events(path, settings, reading.skip):
        if isinstance(events, DeadLetter):
            reject([events])
            continue
        if erased is not None and events.erasures is not None:
            erased += map(events.ids.text, np.flatnonzero(events.erasures).tolist())
        labelled, unlearned, letters = _match(join, events, featuriser, settings.answer_width)
        batches.append(labelled)
        taken_back.append(unlearned)
        reject(letters)
        source = events.source
    reject(join.drain())
    joined = join.report()
    reading.corrections, reading.retractions = joined.corrections, joined.retractions
    reading.repeats, reading.unlabelled = joined.repeats, joined.documents_seen - joined.documents_labelled
    if not batches:
        raise _nothing_labelled(source, settings, reading)

    labelled = _Labelled(*map(np.concatenate, zip(*batches, strict=True)))
    batches.clear()
    standing = ~np.isin(labelled.serials, np.concatenate(taken_back))
    of_teacher = int(np.count_nonzero(standing & labelled.taught))
    reading.unlabelled -= of_teacher
    if not taught:
        reading.taught, standing = of_teacher, standing & ~labelled.taught
    reading.blank = int(np.count_nonzero(standing & labelled.blank))
    kept = np.flatnonzero(standing & ~labelled.blank)
    examples = _examples(source, labelled, kept[np.argsort(labelled.places[kept])], settings, reading)
    reading.examples = examples.size
    if not examples.size:
        raise _nothing_labelled(source, settings, reading)
    return examples, reading


def _match(
    join: Join, events: Events, featuriser: Featuriser, width: int
) -> tuple[_Labelled, Ints, list[DeadLetter]]:
    """Return the labels given, the serials of those taken back, and those that found no document."""
    plan = join.plan(events)
    operations = plan.operations
    # The join keeps an answer with each document and hands it to the label. Here that is its line.
    answers = Answers.blank(len(plan.events), width)
    answers.classes[:, 0] = events.places[plan.events]
    lines = np.concatenate([answers.classes[:, 0], operations.recalled.classes[:, 0]])
    rows = np.flatnonzero(operations.actions & LEARN)
    documents, served = operations.documents.take(rows), operations.served[rows]
    title_and_text = Documents(documents.data, documents.starts[:, :2].copy(), documents.ends[:, :2].copy())
    parts = (
        Strings(documents.data, *spans) for spans in zip(documents.starts.T, documents.ends.T, strict=True)
    )
    labelled = _Labelled(
        operations.serials[rows],
        lines[np.where(served >= 0, served, rows)],
        operations.weights[rows],
        plan.times[rows],
        featuriser.transform(title_and_text).blank.copy(),
        operations.actions[rows] & TAUGHT > 0,
        *_interleave(
            [
                events.ids.take(plan.events[rows]),
                operations.labels.take(rows),
                plan.labellers.take(rows),
                *parts,
            ]
        ),
    )
    taken_back = operations.previous_serials[operations.actions & UNLEARN > 0]
    join.remember(plan, answers)
    return labelled, taken_back, plan.dead_letters


def _interleave(columns: list[Strings]) -> tuple[Ints, Bytes]:
    """Copy the first string of each column, then the second, and so on. Also return their lengths."""
    lengths = np.stack([column.ends - column.starts for column in columns])
    by_column, ends = np.concatenate([packed(*column) for column in columns]), _ends(lengths)
    return lengths.T, packed(by_column, (ends - lengths).T, ends.T)


def _ends(lengths: Ints) -> Ints:
    return np.cumsum(lengths).reshape(lengths.shape)


def _examples(source: str, labelled: _Labelled, kept: Ints, settings: Settings, reading: Reading) -> Dataset:
    ends = _ends(labelled.lengths)
    starts = ends - labelled.lengths
    texts, codes = distinct(Strings(labelled.data, starts[kept, 1], ends[kept, 1]))
    classes, code_of_text, refusals = _label_sets(texts, settings)
    refused = np.flatnonzero(code_of_text[codes] < 0)
    for line, text in zip(labelled.places[kept[refused]].tolist(), codes[refused].tolist(), strict=True):
        reading.reject(Reason.TOO_MANY_CLASSES, f"{source}:{line}", refusals[text])
    codes = code_of_text[codes]
    kept, codes = kept[codes >= 0], codes[codes >= 0]
    spelled = [classes.names_of(code) for code in range(len(classes.sets))]
    labels = Strings.of([pack_labels(each) if settings.model.multi_label else each[0] for each in spelled])
    return Dataset(
        source,
        labelled.places[kept],
        Strings(labelled.data, starts[kept, 0], ends[kept, 0]),
        Documents(labelled.data, starts[kept, 3:], ends[kept, 3:]),
        labels.take(codes),
        labelled.weights[kept],
        Strings(labelled.data, starts[kept, 2], ends[kept, 2]),
        labelled.times[kept],
        codes,
        classes,
        settings.features,
    )


def _label_sets(texts: list[str], settings: Settings) -> tuple[LabelSets, Ints, dict[int, str]]:
    """Number the classes and their sets. A text that brings a class too many gets -1, and a reason."""
    classes, codes, refusals = Classes(settings), np.full(len(texts), -1), {}
    sets: dict[tuple[int, ...], int] = {}
    for k, text in enumerate(texts):
        labels = unpack_labels(text, multi_label=settings.model.multi_label)
        if refusal := classes.refusal(new := classes.new_among(labels)):
            refusals[k] = refusal
            continue
        for label in new:
            classes.add(label, 0)
        codes[k] = sets.setdefault(tuple(sorted(set(map(classes.column, labels)))), len(sets))
    for label in classes.new_among(rule.label for rule in settings.rules if rule.label):
        classes.add(label, 0)
    return LabelSets(classes.names, list(sets)), codes, refusals


def _nothing_labelled(source: str, settings: Settings, reading: Reading) -> StreamError:
    settings = settings.for_input(source)
    if settings.model.multi_label:
        hint = f"labels are read from the field {settings.input.labels_field!r} (input.labels_field)"
    else:
        hint = (
            f"a label is read from the field {settings.input.label_field!r} (input.label_field), "
            "and lists of labels need model.multi_label=true"
        )
    return StreamError("; ".join([f"{source} has no labelled document", *reading.remarks(), hint]))
