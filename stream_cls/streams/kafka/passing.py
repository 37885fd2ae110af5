"""What a prediction's record takes over from the record that it answers, beside its key."""

from collections.abc import Sequence

from stream_cls.batch import Ints, Records
from stream_cls.settings.kafka import KafkaSettings
from stream_cls.streams.kafka.client import Headers

_TRACE_HEADERS = ("traceparent", "tracestate")
_OF_THE_INPUT = {"__key_schema_id", "__value_schema_id"}  # A reader would take the prediction for the event.


class PassThrough:
    def __init__(self, settings: KafkaSettings) -> None:
        names = (*settings.keep_headers, *_TRACE_HEADERS * settings.keep_trace_headers)
        self._names = (
            frozenset(name.lower() for name in names) - _OF_THE_INPUT
        )  # W3C has them read in any case.
        self._keeps_time = settings.keep_time

    def headers(self, origin: Records, records: Ints) -> Sequence[Headers] | None:
        """kafka-python cannot send a header that has no value, so neither client does."""
        if not (origin.headers and self._names):
            return None
        names = self._names
        kept = [
            [(name, value) for name, value in own or () if value is not None and name.lower() in names]
            for own in map(origin.headers.__getitem__, records.tolist())
        ]
        return kept if any(kept) else None

    def times(self, origin: Records, records: Ints) -> Sequence[int] | None:
        return origin.times[records].tolist() if self._keeps_time and origin.times is not None else None
