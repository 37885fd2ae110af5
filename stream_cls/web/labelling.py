"""Labels a document for the page, or takes its label back, and waits to hear what became of that.

The event goes to the input with a condition: the revision and the label that the join should have. Only the
join can check that, since other events may be ahead of it. The queue then keeps the verdict for the request.
"""

import asyncio
import time
from collections import deque
from typing import Annotated, Any, Literal

import msgspec
from fastapi.concurrency import run_in_threadpool

from stream_cls.batch import Documents, Events, Strings
from stream_cls.engine import Learner
from stream_cls.engine.removed import fingerprints
from stream_cls.engine.review_labels import Verdict, key_of_labels, standing_of
from stream_cls.engine.review_queue import MOST_VERDICTS, Entry, ReviewQueue, Text, key_of
from stream_cls.events import MAX_EVENT_BYTES, MAX_LABEL_CHARACTERS, Reason
from stream_cls.join.conditions import revisions
from stream_cls.labels import unpack_labels
from stream_cls.labels.condition import Condition
from stream_cls.labels.teacher import TEACHER
from stream_cls.settings import Settings
from stream_cls.spans import empty_strings, hashes
from stream_cls.wall_clock import now_ms
from stream_cls.web.inbox import Inbox, request_settings
from stream_cls.web.replies import Refusal
from stream_cls.web.reviews import (
    EDITED,
    GONE,
    MAX_CLAIMED,
    Holder,
    Id,
    Revision,
    entry_of,
    hold,
    revision_number,
)
from stream_cls.web.submissions import Submission, SubmissionReader
from stream_cls.worker import Worker
from stream_cls.worker.shortening import longest_within

WAIT_SECONDS, _POLL_SECONDS = 2.0, 0.005
# A topic's usual limit is about that of an event, and also counts the key and the framing.
_EVENT_BYTES = MAX_EVENT_BYTES - (64 << 10)

_UNDONE = 409, "undone", "An operator has undone this very label, so it would not be learned."
_SET_ASIDE = {
    "near_copy": "The model has learned enough near copies of this document with this label.",
    "disputed": "Labels keep contradicting confident answers, so the model holds this one back for now.",
}


class LabelRequest(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Give `labels` if the document still has those of `before`. Null stands for no label.

    A document that is not from the queue has its `text` in place of a `revision`.
    """

    id: Id
    revision: Revision | None = None
    text: Annotated[str, msgspec.Meta(pattern=r"\S")] | None = None
    holder: Holder
    request: Holder  # The same in each repeat of a request, and in no other of this holder's.
    labeller: Annotated[str, msgspec.Meta(max_length=MAX_LABEL_CHARACTERS)]
    labels: list[str] | None
    before: list[str] | None = None

    def __post_init__(self) -> None:
        if (self.revision is None) == (self.text is None):
            raise ValueError("give either `revision` or `text`")

    @property
    def seen(self) -> int:
        if self.revision:
            return revision_number(self.revision)
        return int(revisions(Documents.of([""], [self.text])).item())

    @property
    def is_first(self) -> bool:
        return self.before is None and self.labels is not None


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
        """A queued text goes along only if the join lacks it, so that the input seldom gets a copy."""
        deadline = time.monotonic() + WAIT_SECONDS
        verdict = await self._settled(request, deadline, is_forgotten=False)
        if verdict == "forgotten" and request.is_first:
            verdict = await self._settled(request, deadline, is_forgotten=True)
        return await run_in_threadpool(self._reply, request, verdict)

    async def _settled(self, request: LabelRequest, deadline: float, *, is_forgotten: bool) -> Verdict | None:
        key, runtime = _request_hash(request, is_forgotten), self._worker.runtime
        if key not in runtime.reviews.verdicts and key not in self._sent:
            await run_in_threadpool(self._send, request, key, is_forgotten)
        while key not in runtime.reviews.verdicts and time.monotonic() < deadline:
            if key_of(request.id) in runtime.learner.removed.erased:  # Its events never reach the join.
                raise Refusal(*GONE)
            await asyncio.sleep(_POLL_SECONDS)
        return runtime.reviews.verdicts.get(key)

    def _send(self, request: LabelRequest, key: int, is_forgotten: bool) -> None:
        settings = request_settings(self._worker.job, self._worker.settings)
        _check_shape(request, settings)
        with self._worker.reviewing() as (queue, learner):
            entry = entry_of(queue, request.id, request.seen)
            condition = Condition(*_expected(request, entry, learner), key)
        text = Text("", request.text, {}) if request.text and request.labels is not None else None
        if entry and request.is_first and (is_forgotten or condition.revision != request.seen):
            text = entry.review.content
        submission = self._submission(request, condition, text, settings)
        with self._worker.reviewing() as (queue, learner):
            _refuse_if_lost(request, submission.events, entry, queue, learner)
        self._inbox.append(submission.lines(), submission.events.ids)
        self._sent.append(key)

    def _submission(
        self, request: LabelRequest, condition: Condition, text: Text | None, settings: Settings
    ) -> Submission:
        """A queued text that leaves no room for its label is cut. A model reads only its beginning."""
        labels = request.labels
        event: dict[str, Any] = {
            "id": request.id,
            "labeller": request.labeller,
            "if_unchanged": condition.text,
        }
        if labels is None:
            event["retract"] = True
        else:
            event |= {"labels": labels} if settings.model.multi_label else {"label": labels[0]}

        def cut_to(length: int | None) -> dict[str, Any]:
            parts = {"title": text.title, "text": text.text} if text else {}
            fields = {name: value[:length] for name, value in text.fields.items()} if text else {}
            own = {role: part[:length] for role, part in parts.items() if part}
            return settings.input.event_of(event | own, fields)

        if len(body := msgspec.json.encode(cut_to(None))) > _EVENT_BYTES and not request.text:
            body = longest_within(_EVENT_BYTES, cut_to)
        try:
            return self._reader.events(body)
        except Refusal as refusal:
            raise _invalid(refusal.problem.detail) from None

    def _reply(self, request: LabelRequest, verdict: Verdict | None) -> LabelReply:
        key = key_of(request.id)
        with self._worker.reviewing() as (queue, learner):
            _raise_if_refused(request, verdict, queue, learner)
            waiting, detail = len(queue.waiting.entries), _why_not_learned(request, verdict, learner)
            held = [key, *(each for each in queue.held_by(request.holder) if each != key)]
            is_back = verdict and request.labels is None and key in queue.waiting.entries
        if is_back:
            hold(self._worker, request.holder, held[:MAX_CLAIMED])
        if verdict is None:
            return LabelReply("sent", waiting)
        return LabelReply("kept" if detail else "learned", waiting, detail)


def _request_hash(request: LabelRequest, is_forgotten: bool) -> int:
    return int(hashes(*Strings.of([msgspec.json.encode((request, is_forgotten)).decode()])).item())


def _check_shape(request: LabelRequest, settings: Settings) -> None:
    given = request.labels, request.before
    if not settings.model.multi_label and any(each is not None and len(each) != 1 for each in given):
        raise _invalid("give one label, since model.multi_label is off")
    if request.labeller == TEACHER:
        raise _invalid(f"the name {TEACHER!r} is kept for a language model", "labeller")


def _expected(request: LabelRequest, entry: Entry | None, learner: Learner) -> tuple[int, int]:
    """Return the revision and the label's key that the join has, if nothing has changed since they were seen.

    The queue shows the latest text and the label that stands, and the join may remember others for them.
    """
    standing, id_of = entry and standing_of(entry.remembered, learner), learner.classes.id_of
    seen, present = (
        None if labels is None else set(map(id_of, labels))
        for labels in (request.before, standing.labels if standing else None)
    )
    if not entry or seen != present:
        return request.seen, key_of_labels(request.before, learner)
    revision, label_key = entry.condition(learner)
    # A correction is learned on the remembered text, so that must be the one that was seen.
    return revision if request.is_first or request.labels is None else request.seen, label_key


def _refuse_if_lost(
    request: LabelRequest, events: Events, entry: Entry | None, queue: ReviewQueue, learner: Learner
) -> None:
    """Refuse a label that would not be learned, or that is another person's to give."""
    key, packed = key_of(request.id), events.labels.text(0)
    if key in queue.waiting.entries and queue.holders(now_ms()).get(key, request.holder) != request.holder:
        raise Refusal(409, "claimed", "Someone else is labelling this document.")
    waiting = queue.waiting.entries.get(key)
    if (
        waiting
        and request.is_first
        and waiting.condition(learner)[0] == request.seen != waiting.review.revision
    ):
        raise Refusal(*EDITED)  # The join would accept it, since it has kept the text from before the edit.
    labels = unpack_labels(packed, multi_label=learner.settings.model.multi_label) if packed else []
    _refuse_if_no_room(labels, learner)
    if entry:
        seen = Documents.of([entry.review.content.title], [entry.review.content.text])
        own = fingerprints(events.ids, seen, events.labels, events.labellers or empty_strings(1))
        if learner.removed.fingerprints.has(own)[0]:
            raise Refusal(*_UNDONE)


def _refuse_if_no_room(labels: list[str], learner: Learner) -> None:
    if refusal := learner.classes.refusal(learner.classes.new_among(labels)):
        raise Refusal(422, Reason.TOO_MANY_CLASSES, _sentence(refusal), "labels")


def _raise_if_refused(
    request: LabelRequest, verdict: Verdict | None, queue: ReviewQueue, learner: Learner
) -> None:
    if verdict == "forgotten":
        raise Refusal(409, "gone", "The worker no longer remembers this document.")
    if verdict == "edited":
        raise Refusal(*EDITED)
    if verdict == "undone":
        raise Refusal(*_UNDONE)
    if verdict == "labelled":
        detail, entries = "Someone else has changed this document's label.", queue.find(key_of(request.id))
        if entries and (standing := standing_of(entries[0].remembered, learner)):
            given = ", ".join(standing.labels) or "with none"
            detail = f"{standing.labeller or 'Someone'} has labelled this document {given}."
        raise Refusal(409, "labelled", detail)
    if verdict and not learner.frozen:  # Another label may have taken the last room for a class.
        _refuse_if_no_room(request.labels or [], learner)


def _why_not_learned(request: LabelRequest, verdict: Verdict | None, learner: Learner) -> str:
    if learner.frozen:
        return "The model is frozen, so this label only scores it."
    if new := learner.classes.new_among(request.labels or ()):
        return _sentence(f"{new[0]!r} is new, and is learned once it has more labels")
    return _SET_ASIDE.get(verdict or "", "")


def _invalid(detail: str, field: str = "labels") -> Refusal:
    return Refusal(422, "invalid_label", _sentence(detail), field)


def _sentence(detail: str) -> str:
    return f"{detail[:1].upper()}{detail[1:]}."
