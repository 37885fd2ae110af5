"""Gives the engine the stored replies to some events. A replay takes the same way, and so asks nothing."""

from stream_cls.batch import Events
from stream_cls.engine.replies import GivenReply, Replies, with_labels
from stream_cls.settings import Settings
from stream_cls.teacher.replies import ReplyCache, record_key, text_of, unlabelled_in


def with_replies(events: Events, cache: ReplyCache, settings: Settings) -> tuple[Events, Replies]:
    """Return the events with the teacher's labels, and the replies to weigh."""
    replies: Replies = {}
    for i in unlabelled_in(events):
        reply = cache.for_record(record_key(events, i, text_of(events.documents, i)))
        if reply and reply.labels is not None:
            replies[i] = GivenReply(reply.labels, reply.is_label)
    return with_labels(events, replies, multi_label=settings.model.multi_label), replies
