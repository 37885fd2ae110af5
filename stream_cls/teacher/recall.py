"""Gives the engine the stored replies to some events. A replay takes the same way, and so asks nothing."""

from stream_cls.batch import Events
from stream_cls.engine.replies import Heard, Replies, with_labels
from stream_cls.settings import Settings
from stream_cls.teacher.ledger import Ledger, record_key, text_of, unlabelled_in


def with_replies(events: Events, ledger: Ledger, settings: Settings) -> tuple[Events, Replies]:
    """Return the events with the teacher's labels, and the replies to weigh."""
    replies: Replies = {}
    for i in unlabelled_in(events):
        reply = ledger.for_record(record_key(events, i, text_of(events.documents, i)))
        if reply and reply.labels is not None:
            replies[i] = Heard(reply.labels, is_new=bool(reply.question))
    return with_labels(events, replies, multi_label=settings.model.multi_label), replies
