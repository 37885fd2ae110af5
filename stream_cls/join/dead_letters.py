"""Dead letters for labels and retractions that the join could not use."""

import functools
from typing import Any

import msgspec
import numpy as np

from stream_cls.batch import Events
from stream_cls.events import DeadLetter, Reason
from stream_cls.join.records import Buffer, waiting_label
from stream_cls.labels import unpack_labels
from stream_cls.settings import Settings


class DeadLetterWriter:
    """A payload is what the join knows of an event, under the user's field names, fit to be sent again."""

    def __init__(self, settings: Settings) -> None:
        self._multi_label = settings.model.multi_label
        self._input_of = functools.cache(lambda source: settings.for_input(source).input)

    def for_label(self, buffer: Buffer, record: int, why: str) -> DeadLetter:
        """Describe the waiting label that a record holds."""
        spans, weight, place = waiting_label(buffer, record)
        id_, label, source, labeller = (buffer.data[start:end].tobytes().decode() for start, end in spans)
        event = self._label_event(id_, label, labeller, weight)
        return self._letter(f"no document with this id came {why}", f"{source}:{place}", event)

    def for_retraction(self, events: Events, e: int, source: str) -> DeadLetter:
        event, place = {"id": events.ids.text(e), "retract": True}, f"{source}:{events.places[e]}"
        return self._letter("no document or label with this id is remembered", place, event)

    def for_stale(self, events: Events, e: int, source: str, why: str) -> DeadLetter:
        assert events.conditions
        id_, label = events.ids.text(e), events.labels.text(e)
        labeller = events.labellers.text(e) if events.labellers else ""
        event = (
            self._label_event(id_, label, labeller, events.weights[e])
            if label
            else {"id": id_, "retract": True}
        )
        event["if_unchanged"] = events.conditions.text(e)
        detail = f"the document {why} before this label came"
        return self._letter(detail, f"{source}:{events.places[e]}", event, Reason.STALE_LABEL)

    def _label_event(self, id_: str, label: str, labeller: str, weight: float) -> dict[str, Any]:
        event: dict[str, Any] = {"id": id_}
        event |= {"labels": unpack_labels(label, multi_label=True)} if self._multi_label else {"label": label}
        if labeller:
            event["labeller"] = labeller
        if weight:
            event["weight"] = float(np.format_float_scientific(np.float32(weight)))  # Its shortest digits.
        return event

    def _letter(
        self, detail: str, place: str, event: dict[str, Any], reason: Reason = Reason.UNMATCHED_LABEL
    ) -> DeadLetter:
        payload = self._input_of(place.rpartition(":")[0]).event_of(event, {})
        return DeadLetter(reason, detail, place, msgspec.json.encode(payload).decode())
