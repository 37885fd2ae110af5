"""What a batch does to the review queue. It follows the join, which knows the text that a label is for."""

from collections.abc import Callable
from operator import itemgetter

import numpy as np

from stream_cls.batch import (
    ABSTAINED,
    AUDITED,
    DOUBTED,
    FIRST_FIELD,
    LABEL_ACTIONS,
    LEARN,
    REPEAT,
    TEXT,
    TITLE,
    UNSERVED,
    Answers,
    Documents,
    Events,
    Ints,
    Operations,
    Strings,
)
from stream_cls.engine.classes import Classes
from stream_cls.engine.learner import Learner
from stream_cls.engine.output import further_fields
from stream_cls.engine.review_queue import (
    Added,
    Change,
    Edited,
    Labelled,
    Reason,
    Refused,
    Review,
    Text,
)
from stream_cls.engine.scoring import score_rows
from stream_cls.join import Plan
from stream_cls.join.taught import of_people
from stream_cls.spans import hashes, texts

_ODD = np.int64(0x2545F4914F6CDD1D)
MISTAKES = 20  # The most that one batch adds, since each takes as long as ten documents do.
_SCORED_AT_ONCE = 256


def review_changes(
    events: Events, plan: Plan, answers: Answers, learner: Learner, knows: Callable[[list[int]], set[int]]
) -> list[Change]:
    """`answers` has a row for each operation, and `knows` picks the keys that the queue may hold."""
    operations, documents, classes = plan.operations, plan.operations.documents, learner.classes
    sampled = plan.unlabelled & (answers.flags & (DOUBTED | AUDITED) > 0) & (answers.flags & UNSERVED == 0)
    ids = events.ids.take(plan.events)
    has_id = ids.ends > ids.starts
    if learner.settings.review.share and not has_id.all():
        ids = _named(ids, documents)
    keys, named = hashes(*ids), ids.ends > ids.starts
    actions = of_people(operations.actions)
    mistakes = _last_mistakes(operations, answers, classes)
    known = knows(keys[named].tolist()) | {*keys[sampled].tolist(), *keys[list(mistakes)].tolist()}
    touched = named & np.isin(keys, list(known)) & (plan.unlabelled | (actions & LABEL_ACTIONS > 0))
    touched[list(mistakes)] = True

    rows = np.flatnonzero(touched & ~learner.removed.has_erased(ids))
    changes: list[tuple[int, Change]] = []
    for i, revision in zip(rows.tolist(), revisions(documents.take(rows)).tolist(), strict=True):
        key, event, labels = int(keys[i]), int(plan.events[i]), None
        parts = documents.part(i, TITLE), documents.part(i, TEXT)
        content = Text(*parts, further_fields(learner.settings, documents, i))
        if actions[i] & (LEARN | REPEAT):
            labels = classes.labels_in(operations.labels.text(i))
        labeller = plan.labellers.text(i) if labels is not None else ""
        if sampled[i]:
            reason: Reason = "random" if answers.flags[i] & AUDITED else "uncertain"
            changes.append(
                (event, Added(key, Review(ids.text(i), revision, content, reason, *_of(answers, i))))
            )
        elif plan.unlabelled[i]:
            changes += [(event, Edited(key, revision, content))] * any(parts)
        elif named[i]:
            changes.append(
                (event, Labelled(key, revision, labels, labeller, bool(operations.actions[i] & REPEAT)))
            )
        if i in mistakes:
            id_ = ids.text(i) if has_id[i] else ""
            review = Review(id_, revision, content, "mistake", *mistakes[i], labels, labeller)
            changes.append((event, Added(key if named[i] else revision, review)))
    if plan.stale:
        stale = events.take(np.array(plan.stale))
        refusals = map(Refused, hashes(*stale.ids).tolist(), revisions(stale.documents).tolist())
        changes += zip(plan.stale, refusals, strict=True)
    return [change for _, change in sorted(changes, key=itemgetter(0))]


def revisions(documents: Documents) -> Ints:
    parts = hashes(documents.data, documents.starts[:, :FIRST_FIELD], documents.ends[:, :FIRST_FIELD])
    return parts[:, TITLE] * _ODD + parts[:, TEXT]


def _named(ids: Strings, documents: Documents) -> Strings:
    """A label needs an id to be taken back, so a document without one is known by its text."""
    made = (f"text-{revision:016x}" for revision in revisions(documents).view(np.uint64).tolist())
    return Strings.of([own or other for own, other in zip(texts(ids), made, strict=True)])


_Served = tuple[list[int], bool, float]


def _of(answers: Answers, i: int) -> _Served:
    classes = [id_ for id_ in answers.classes[i].tolist() if id_]
    return classes, bool(answers.flags[i] & ABSTAINED), float(answers.confidences[i])


def _last_mistakes(operations: Operations, answers: Answers, classes: Classes) -> dict[int, _Served]:
    """Return what was served, by operation. Looking from the end spares scoring most of a batch."""
    labels, found, size = (
        np.flatnonzero(of_people(operations.actions) & LEARN),
        dict[int, _Served](),
        _SCORED_AT_ONCE,
    )
    while len(labels) and len(found) < MISTAKES:
        rows, served, right = score_rows(operations, answers, classes, labels[-size:])
        wrong = np.flatnonzero(~right & (served.flags & (ABSTAINED | UNSERVED) == 0))
        found |= {int(rows[m]): _of(served, m) for m in wrong[len(found) - MISTAKES :].tolist()}
        labels, size = labels[:-size], 4 * size
    return found
