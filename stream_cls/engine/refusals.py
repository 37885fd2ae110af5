"""The dead letter for a label that the learner refused."""

from typing import Any

import msgspec

from stream_cls.batch import TEXT, TITLE, Operations
from stream_cls.engine.reviews import further_fields
from stream_cls.events import DeadLetter, Reason
from stream_cls.labels import unpack_labels
from stream_cls.settings import Settings


def too_many_classes(
    settings: Settings, operations: Operations, i: int, detail: str, id_: str, place: str
) -> DeadLetter:
    """The payload is the document of operation i with all its labels, fit to be sent again."""
    documents, multi_label = operations.documents, settings.model.multi_label
    labels = unpack_labels(operations.labels.text(i), multi_label=multi_label)
    by_role: dict[str, Any] = {
        "id": id_,
        "title": documents.part(i, TITLE),
        "text": documents.part(i, TEXT),
        **({"labels": labels} if multi_label else {"label": labels[0]}),
    }
    given = (by_role, further_fields(settings, documents, i))
    event = settings.input.event_of(*({k: v for k, v in each.items() if v} for each in given))
    return DeadLetter(
        Reason.TOO_MANY_CLASSES,
        detail,
        place,
        msgspec.json.encode(event).decode(),
    )
