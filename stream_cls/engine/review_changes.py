"""What a batch does to the review queue. It follows the join, which knows the text that a label is for."""

from collections.abc import Callable, Iterator
from operator import itemgetter

import numpy as np

from stream_cls.batch import (
    ABSTAINED,
    AUDITED,
    DOUBTED,
    LABEL,
    LABEL_ACTIONS,
    LEARN,
    PREDICT,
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
from stream_cls.engine.review_labels import Verdict
from stream_cls.engine.review_queue import (
    Added,
    Change,
    Dropped,
    Edited,
    Labelled,
    Review,
    Served,
    Settled,
    Text,
)
from stream_cls.engine.scoring import score_rows
from stream_cls.join import Plan, counters
from stream_cls.join.conditions import conditions_of, revisions
from stream_cls.join.taught import are_taught, of_people
from stream_cls.spans import hashes, texts

MISTAKES = 20  # The most that one batch adds, since each takes as long as ten documents do.
_SCORED_AT_ONCE = 256
_REFUSALS: dict[int, Verdict] = {
    counters.FORGOTTEN: "forgotten",
    counters.TEXT_CHANGED: "edited",
    counters.LABEL_CHANGED: "labelled",
    counters.LABEL_STANDS: "labelled",
}

Knows = Callable[[list[int]], set[int]]
"""Picks the keys that the queue may hold."""
_Changes = Iterator[tuple[int, Change]]  # Each with its event.


def review_changes(
    events: Events, plan: Plan, answers: Answers, learner: Learner, knows: Knows
) -> list[Change]:
    """`answers` has a row for each operation."""
    changes = [
        *_of_operations(events, plan, answers, learner, knows),
        *_of_unmatched_labels(events, plan, knows),
        *_of_conditions(events, plan),
    ]
    return [change for _, change in sorted(changes, key=itemgetter(0))]


def _of_operations(events: Events, plan: Plan, answers: Answers, learner: Learner, knows: Knows) -> _Changes:
    operations, documents, classes = plan.operations, plan.operations.documents, learner.classes
    own_ids, actions = events.ids.take(plan.events), of_people(operations.actions)
    ids = _with_made_ids(own_ids, documents) if learner.settings.review.share else own_ids
    keys, has_key = hashes(*ids), ids.ends > ids.starts
    sampled = plan.unlabelled & (answers.flags & (DOUBTED | AUDITED) > 0) & (answers.flags & UNSERVED == 0)
    mistakes = _last_mistakes(operations, answers, classes)

    # Only these few need any Python: what the batch adds, and what it does to those or to what is there.
    added = sampled.copy()
    added[list(mistakes)] = True
    queued = has_key & np.isin(keys, [*knows(keys[has_key].tolist()), *keys[sampled].tolist()])
    known = queued | (has_key & np.isin(keys, keys[added]))
    edits = (known & plan.unlabelled) | (queued & (actions & PREDICT > 0))
    rows = added | edits | (known & (actions & LABEL_ACTIONS > 0))
    rows, examples = np.flatnonzero(rows & ~learner.removed.has_erased(ids)), _keys_of(operations)

    for i, revision in zip(rows.tolist(), revisions(documents.take(rows)).tolist(), strict=True):
        key, event = int(keys[i]) if has_key[i] else revision, int(plan.events[i])
        title, text = documents.part(i, TITLE), documents.part(i, TEXT)
        content = Text(title, text, further_fields(learner.settings, documents, i))
        has_past = bool(operations.served[i] != i)
        if sampled[i]:
            served, is_random = _served(answers, i), answers.flags[i] & AUDITED
            review = Review(ids.text(i), revision, content, "random" if is_random else "uncertain", served)
            yield event, Added(key, review, has_past)
        elif edits[i] and (title or text):
            is_remembered = bool(plan.unlabelled[i])
            yield event, Edited(key, revision, content, _served(answers, i), is_remembered, has_past)
        if i in mistakes:
            yield event, Added(key, Review(own_ids.text(i), revision, content, "mistake", mistakes[i]))
        if actions[i] & LABEL_ACTIONS:
            labels = classes.labels_in(operations.labels.text(i)) if actions[i] & (LEARN | REPEAT) else None
            labeller, is_repeat = plan.labellers.text(i), bool(actions[i] & REPEAT)
            yield event, Labelled(key, revision, labels, labeller, is_repeat, int(examples[i]))


def _of_unmatched_labels(events: Events, plan: Plan, knows: Knows) -> _Changes:
    """The queue may hold a document that the join has forgotten. A label for it causes no operation."""
    unmatched = events.kinds == LABEL
    unmatched[plan.events] = unmatched[list(plan.refused)] = False
    if (taught := are_taught(events)) is not None:
        unmatched &= ~taught
    if len(rows := np.flatnonzero(unmatched)):
        known = knows(keys := hashes(*events.ids.take(rows)).tolist())
        yield from ((e, Dropped(key)) for e, key in zip(rows.tolist(), keys, strict=True) if key in known)


def _of_conditions(events: Events, plan: Plan) -> _Changes:
    for e, condition in conditions_of(events).items():
        key, verdict = hashes(*events.ids.take(slice(e, e + 1))).item(), _REFUSALS.get(plan.refused.get(e, 0))
        own = _keys_of(plan.operations)[plan.events == e]
        yield e, Settled(key, condition.request, verdict or "accepted", int(own[-1]) if len(own) else 0)
        if verdict in ("edited", "labelled"):  # If it still waits as it was, it could never be labelled.
            yield e, Dropped(key, (condition.revision, condition.label_key))


def _keys_of(operations: Operations) -> Ints:
    return operations.serials if operations.keys is None else operations.keys


def _with_made_ids(ids: Strings, documents: Documents) -> Strings:
    """A label needs an id to be taken back, so a document without one is known by its text."""
    if (ids.ends > ids.starts).all():
        return ids
    made = (f"text-{revision:016x}" for revision in revisions(documents).view(np.uint64).tolist())
    return Strings.of([own or other for own, other in zip(texts(ids), made, strict=True)])


def _served(answers: Answers, i: int) -> Served:
    classes = () if answers.flags[i] & ABSTAINED else tuple(filter(None, answers.classes[i].tolist()))
    return Served(classes, float(answers.confidences[i]))


def _last_mistakes(operations: Operations, answers: Answers, classes: Classes) -> dict[int, Served]:
    """Return what was served, by operation. Looking from the end spares scoring most of a batch."""
    labels: Ints = np.flatnonzero(of_people(operations.actions) & LEARN)
    found, size = dict[int, Served](), _SCORED_AT_ONCE
    while len(labels) and (wanted := MISTAKES - len(found)):
        rows, served, right = score_rows(operations, answers, classes, labels[-size:])
        wrong = np.flatnonzero(~right & (served.flags & (ABSTAINED | UNSERVED) == 0))
        found |= {int(rows[m]): _served(served, m) for m in wrong[-wanted:].tolist()}
        labels, size = labels[:-size], 4 * size
    return found
