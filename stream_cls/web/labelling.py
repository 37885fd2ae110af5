"""Labels a document of the review queue, or takes its label back, and waits to hear what became of that.

The event goes to the input with a condition: the revision and the label that the labeller saw. Only the join
can check that, since other events may be ahead of it. The queue then keeps the verdict for the request.
"""

import asyncio
import time
from collections import deque
from typing import Annotated, Any, Literal

import msgspec
from fastapi.concurrency import run_in_threadpool

from stream_cls.batch import Documents, Events
from stream_cls.engine import Learner
from stream_cls.engine.removed import fingerprints
from stream_cls.engine.review_queue import MOST_VERDICTS, ReviewQueue, Text, Verdict, key_of
from stream_cls.events import MAX_LABEL_CHARACTERS, Reason
from stream_cls.join.gather import label_key
from stream_cls.labels import pack_labels, unpack_labels
from stream_cls.labels.condition import Condition
from stream_cls.labels.teacher import TEACHER
from stream_cls.spans import empty_strings
from stream_cls.state.examples import now_ms
from stream_cls.web.inbox import Inbox, request_settings
from stream_cls.web.replies import Refusal
from stream_cls.web.reviews import EDITED, GONE, MAX_CLAIMED, Holder, Seen, hold
from stream_cls.web.submissions import Submission, SubmissionReader
from stream_cls.worker import Worker

WAIT_SECONDS, _POLL_SECONDS = 2.0, 0.005

_SET_ASIDE = {
    "near_copy": "The model has learned enough near copies of this document with this label.",
    "disputed": "Labels keep contradicting confident answers, so the model holds this one back for now.",
}


class LabelRequest(Seen, frozen=True, forbid_unknown_fields=True):
    """Give `labels` if the document still has those of `before`. Null stands for no label."""

    holder: Holder
    request: Holder  # The same in each repeat of a request, and in no other of this holder's.
    labeller: Annotated[str, msgspec.Meta(max_length=MAX_LABEL_CHARACTERS)]
    labels: list[str] | None
    before: list[str] | None = None


class LabelReply(msgspec.Struct, frozen=True):
    """A `kept` label is accepted but not learned for now. The worker has yet to read a `sent` one."""

    status: Literal["learned", "kept", "sent"]
    waiting: int
    detail: str = ""


class Labelling:
    def __init__(self, worker: Worker, inbox: Inbox) -> None:
        self._worker, self._inbox, self._reader = worker, inbox, SubmissionReader(worker)
        self._sent = deque[int](maxlen=MOST_VERDICTS)

    async def label(self, request: LabelRequest) -> LabelReply:
        """The text goes along only if the join has forgotten it, so that the input seldom gets a copy."""
        deadline = time.monotonic() + WAIT_SECONDS
        verdict = await self._settled(request, None, deadline)
        if verdict == "forgotten" and (text := await run_in_threadpool(self._waiting_text, request)):
            verdict = await self._settled(request, text, deadline)
        return await run_in_threadpool(self._reply, request, verdict)

    async def _settled(self, request: LabelRequest, text: Text | None, deadline: float) -> Verdict | None:
        key, runtime = _request_key(request, with_text=bool(text)), self._worker.runtime
        if key not in runtime.reviews.verdicts and key not in self._sent:
            await run_in_threadpool(self._send, request, text, key)
        while key not in runtime.reviews.verdicts and time.monotonic() < deadline:
            if key_of(request.id) in runtime.learner.removed.erased:  # Its events never reach the join.
                raise Refusal(*GONE)
            await asyncio.sleep(_POLL_SECONDS)
        return runtime.reviews.verdicts.get(key)

    def _waiting_text(self, request: LabelRequest) -> Text | None:
        """Once it has been sent the document may wait no more, so this does not ask whether it does."""
        if request.labels is None or request.before is not None:
            return None
        with self._worker.reviewing() as (queue, _):
            review = queue.find(key_of(request.id))
        return review.content if review and review.revision == request.revision_number else None

    def _send(self, request: LabelRequest, text: Text | None, key: int) -> None:
        submission = self._submission(request, text, key)
        with self._worker.reviewing() as (queue, learner):
            _refuse_if_lost(request, submission.events, queue, learner)
        self._inbox.append(submission.lines(), submission.events.ids)
        self._sent.append(key)

    def _submission(self, request: LabelRequest, text: Text | None, key: int) -> Submission:
        settings = request_settings(self._worker.job, self._worker.settings)
        multi_label, labels = settings.model.multi_label, request.labels
        if not multi_label and any(each is not None and len(each) != 1 for each in (labels, request.before)):
            raise _invalid("give one label, since model.multi_label is off")
        if request.labeller == TEACHER:
            raise _invalid(f"the name {TEACHER!r} is kept for a language model", "labeller")
        before = request.before
        packed = "" if before is None else pack_labels(before) if multi_label else before[0]
        condition = Condition(request.revision_number, label_key(packed, multi_label=multi_label), key)
        event: dict[str, Any] = {
            "id": request.id,
            "labeller": request.labeller,
            "if_unchanged": condition.text,
        }
        if labels is None:
            event["retract"] = True
        else:
            event |= {"labels": labels} if multi_label else {"label": labels[0]}
        if text:
            event |= {role: part for role, part in (("title", text.title), ("text", text.text)) if part}
        try:
            body = msgspec.json.encode(settings.input.event_of(event, text.fields if text else {}))
            return self._reader.events(body)
        except Refusal as refusal:
            raise _invalid(refusal.problem.detail) from None

    def _reply(self, request: LabelRequest, verdict: Verdict | None) -> LabelReply:
        key = key_of(request.id)
        with self._worker.reviewing() as (queue, learner):
            _raise_if_refused(verdict, queue, key)
            waiting, detail = len(queue.waiting.entries), _why_not_learned(request, verdict, learner)
            held = [key, *(each for each in queue.held_by(request.holder) if each != key)]
            is_back = verdict and request.labels is None and key in queue.waiting.entries
        if is_back:
            hold(self._worker, request.holder, held[:MAX_CLAIMED])
        if verdict is None:
            return LabelReply("sent", waiting)
        return LabelReply("kept" if detail else "learned", waiting, detail)


def _request_key(request: LabelRequest, *, with_text: bool) -> int:
    return key_of(msgspec.json.encode((request, with_text)).decode())


def _refuse_if_lost(request: LabelRequest, events: Events, queue: ReviewQueue, learner: Learner) -> None:
    """Refuse a label that would not be learned, or that is another person's to give."""
    key, packed = key_of(request.id), events.labels.text(0)
    if key in queue.waiting.entries and queue.holders(now_ms()).get(key, request.holder) != request.holder:
        raise Refusal(409, "claimed", "Someone else is labelling this document.")
    labels = unpack_labels(packed, multi_label=learner.settings.model.multi_label) if packed else []
    if refusal := learner.classes.refusal(learner.classes.new_among(labels)):
        raise Refusal(422, Reason.TOO_MANY_CLASSES, _sentence(refusal), "labels")
    if review := queue.find(key):
        seen = Documents.of([review.content.title], [review.content.text])
        own = fingerprints(events.ids, seen, events.labels, events.labellers or empty_strings(1))
        if learner.removed.fingerprints.has(own)[0]:
            raise Refusal(
                409, "undone", "An operator has undone this very label, so it would not be learned."
            )


def _raise_if_refused(verdict: Verdict | None, queue: ReviewQueue, key: int) -> None:
    if verdict == "forgotten":
        raise Refusal(409, "gone", "The worker no longer remembers this document.")
    if verdict == "edited":
        raise Refusal(*EDITED)
    if verdict == "labelled":
        detail = "Someone else has changed this document's label."
        if (review := queue.find(key)) and review.labels is not None:
            given = ", ".join(review.labels) or "with none"
            detail = f"{review.labeller or 'Someone'} has labelled this document {given}."
        raise Refusal(409, "labelled", detail)


def _why_not_learned(request: LabelRequest, verdict: Verdict | None, learner: Learner) -> str:
    if learner.frozen:
        return "The model is frozen, so this label only scores it."
    if new := learner.classes.new_among(request.labels or ()):
        waits = f"{new[0]!r} is new, and is learned once it has more labels"
        return _sentence(learner.classes.refusal(new) or waits)
    return _SET_ASIDE.get(verdict or "", "")


def _invalid(detail: str, field: str = "labels") -> Refusal:
    return Refusal(422, "invalid_label", _sentence(detail), field)


def _sentence(detail: str) -> str:
    return f"{detail[:1].upper()}{detail[1:]}."
