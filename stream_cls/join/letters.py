"""Dead letters for labels and retractions that found no document.

The payload is the event as the join knows it, in the standard field names.
"""

from typing import Any

import msgspec
import numpy as np

from stream_cls.batch import Events
from stream_cls.events import DeadLetter, Reason
from stream_cls.join import records
from stream_cls.join.records import Buffer
from stream_cls.labels import unpack_labels


def unmatched_label(buffer: Buffer, record: int, why: str, *, multi_label: bool) -> DeadLetter:
    """Describe the waiting label that a record holds."""
    spans = (records.string_span(buffer, record, s) for s in (records.ID, records.LABEL_TEXT, records.SOURCE))
    id_, label, source = (buffer.data[start:end].tobytes().decode() for start, end in spans)
    event: dict[str, Any] = {"id": id_}
    event |= {"labels": unpack_labels(label, multi_label=True)} if multi_label else {"label": label}
    if weight := buffer.floats[records.cell(record, records.LABEL_WEIGHT)]:
        event["weight"] = float(np.format_float_scientific(weight))  # The digits of a float32, no more.
    place = buffer.words[records.word(record, records.PLACE)]
    return _letter(f"no document with this id came {why}", f"{source}:{place}", event)


def unmatched_retraction(events: Events, e: int) -> DeadLetter:
    event = {"id": events.ids.text(e), "retract": True}
    return _letter(
        "no document or label with this id is remembered", f"{events.source}:{events.places[e]}", event
    )


def _letter(detail: str, place: str, event: dict[str, Any]) -> DeadLetter:
    return DeadLetter(Reason.UNMATCHED_LABEL, detail, place, msgspec.json.encode(event).decode())
