"""Labels a document of the review queue, or takes its label back, and waits to see what became of that.

A first label goes to the input with the text that was seen, so the join refuses it if an edit or another
label got there first. A labelled text no longer changes, so what follows needs only the id.
"""

import time
from typing import Annotated, Any, Literal

import msgspec

from stream_cls.batch import Documents, Events
from stream_cls.engine import Learner
from stream_cls.engine.removed import fingerprints
from stream_cls.engine.review_queue import Review, ReviewQueue, key_of
from stream_cls.events import MAX_LABEL_CHARACTERS, Reason
from stream_cls.labels import unpack_labels
from stream_cls.spans import empty_strings
from stream_cls.state.examples import now_ms
from stream_cls.web.inbox import Inbox, request_settings
from stream_cls.web.replies import Refusal
from stream_cls.web.reviews import MAX_CLAIMED, Holder, Seen, as_seen, hold
from stream_cls.web.submissions import Submission, SubmissionReader
from stream_cls.worker import Worker

WAIT_SECONDS, _POLL_SECONDS = 5.0, 0.01

Labels = list[str] | None


class LabelRequest(Seen, frozen=True, forbid_unknown_fields=True):
    """Give `labels` if the document still has those of `before`. Null stands for a document that waits."""

    holder: Holder
    labeller: Annotated[str, msgspec.Meta(min_length=1, max_length=MAX_LABEL_CHARACTERS)]
    labels: Labels
    before: Labels = None


class LabelReply(msgspec.Struct, frozen=True):
    """A `kept` label is accepted but not learned for now. The worker has yet to read a `sent` one."""

    status: Literal["learned", "kept", "sent"]
    waiting: int
    detail: str = ""


class Labelling:
    def __init__(self, worker: Worker, inbox: Inbox) -> None:
        self._worker, self._inbox, self._reader = worker, inbox, SubmissionReader(worker)

    def label(self, request: LabelRequest) -> LabelReply:
        """Asking again is safe, since the join takes the same label twice for a repeat."""
        with self._worker.reviewing() as (queue, _):
            review = as_seen(queue, request)
        submission = self._submission(request, review)
        request = msgspec.structs.replace(request, labels=self._labels_in(submission, request))
        with self._worker.reviewing() as (queue, learner):
            if not (reply := _outcome(request, queue, learner)):
                _refuse_if_lost(request, submission.events, queue, learner)
        if not reply:
            self._inbox.append(submission.lines(), submission.events.ids)
            reply = self._wait_for(request)
        if request.labels is None and reply.status != "sent":
            self._give_back(request)
        return reply

    def _submission(self, request: LabelRequest, review: Review) -> Submission:
        settings = request_settings(self._worker.job, self._worker.settings)
        event: dict[str, Any] = {"id": request.id, "labeller": request.labeller}
        further = {}
        if request.labels is None:
            event["retract"] = True
        elif settings.model.multi_label:
            event["labels"] = request.labels
        elif len(request.labels) == 1:
            event["label"] = request.labels[0]
        else:
            raise Refusal(422, "invalid_label", "Give one label, since model.multi_label is off.", "labels")
        if request.labels is not None and request.before is None:
            title, text, further = msgspec.structs.astuple(review.content)
            event |= ({"title": title} if title else {}) | {"text": text, "if_unchanged": True}
        try:
            return self._reader.events(msgspec.json.encode(settings.input.event_of(event, further)))
        except Refusal as refusal:
            if refusal.problem.field == settings.input.field_names.get("if_unchanged"):
                raise _no_label(request) from None
            raise Refusal(422, "invalid_label", _sentence(refusal.problem.detail), "labels") from None

    def _labels_in(self, submission: Submission, request: LabelRequest) -> Labels:
        """Return the labels as the worker will read them."""
        if request.labels is None:
            return None
        if not (packed := submission.events.labels.text(0)):
            raise _no_label(request)
        return unpack_labels(packed, multi_label=submission.settings.model.multi_label)

    def _wait_for(self, request: LabelRequest) -> LabelReply:
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            time.sleep(_POLL_SECONDS)
            with self._worker.reviewing() as (queue, learner):
                if reply := _outcome(request, queue, learner):
                    return reply
                if time.monotonic() > deadline:
                    return LabelReply("sent", len(queue.waiting.entries))

    def _give_back(self, request: LabelRequest) -> None:
        key = key_of(request.id)
        with self._worker.reviewing() as (queue, _):
            held = queue.claims[request.holder].keys if request.holder in queue.claims else []
            waits = key in queue.waiting.entries
        if waits:
            hold(self._worker, request.holder, [key, *(each for each in held if each != key)][:MAX_CLAIMED])


def _outcome(request: LabelRequest, queue: ReviewQueue, learner: Learner) -> LabelReply | None:
    """Return None while the document is as the labeller saw it, and raise if another has changed it."""
    review, waiting = as_seen(queue, request), len(queue.waiting.entries)
    is_own = request.before is not None or request.labels is None or review.labeller == request.labeller
    if is_own and _are_same(review.labels, request.labels, learner):
        new = learner.classes.new_among(request.labels or ())
        if learner.frozen:
            return LabelReply("kept", waiting, "The model is frozen, so this label only scores it.")
        if new:
            detail = (
                learner.classes.refusal(new) or f"{new[0]!r} is new, and is learned once it has more labels"
            )
            return LabelReply("kept", waiting, _sentence(detail))
        return LabelReply("learned", waiting)
    if _are_same(review.labels, request.before, learner):
        return None
    if review.labels is None:
        raise Refusal(409, "labelled", "Someone took this document's label back.")
    given = ", ".join(review.labels) or "with none"
    raise Refusal(409, "labelled", f"{review.labeller or 'Someone'} has labelled this document {given}.")


def _refuse_if_lost(request: LabelRequest, events: Events, queue: ReviewQueue, learner: Learner) -> None:
    """Refuse a label that would not be learned, or that is another person's to give."""
    key = key_of(request.id)
    if key in queue.waiting.entries and queue.holders(now_ms()).get(key, request.holder) != request.holder:
        raise Refusal(409, "claimed", "Someone else is labelling this document.")
    if refusal := learner.classes.refusal(learner.classes.new_among(request.labels or ())):
        raise Refusal(422, Reason.TOO_MANY_CLASSES, _sentence(refusal), "labels")
    content = as_seen(queue, request).content
    seen, labellers = Documents.of([content.title], [content.text]), events.labellers or empty_strings(1)
    if learner.removed.fingerprints.has(fingerprints(events.ids, seen, events.labels, labellers))[0]:
        raise Refusal(409, "undone", "An operator has undone this very label, so it would not be learned.")


def _are_same(first: Labels, second: Labels, learner: Learner) -> bool:
    if first is None or second is None:
        return first is second
    return set(map(learner.classes.id_of, first)) == set(map(learner.classes.id_of, second))


def _no_label(request: LabelRequest) -> Refusal:
    detail = f"{', '.join(request.labels or ())!r} is read as no label (see input.missing_labels)."
    return Refusal(422, "invalid_label", detail, "labels")


def _sentence(detail: str) -> str:
    return f"{detail[:1].upper()}{detail[1:]}."
