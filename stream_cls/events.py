"""Wire types: the limits on an event, and what is said about one that cannot be used."""

from enum import StrEnum

import msgspec

MAX_EVENT_BYTES = 1 << 20
MAX_NESTING = 256
MAX_ID_BYTES = 1024
MAX_LABEL_CHARACTERS = 256
MAX_LABELS_PER_EVENT = 256
MIN_WEIGHT, MAX_WEIGHT = 1e-6, 1e6  # Their squares, summed over any stream, are ordinary float32 numbers.

# JSON spends at most six bytes on a character, so a dead letter always fits a Kafka record.
MAX_PAYLOAD_CHARACTERS = 1 << 16

TOO_LARGE_DETAIL = "the event is larger than 1 MiB"
NOT_UTF8_DETAIL = "the event is not valid UTF-8; if its file has another encoding, set input.encoding"


class Reason(StrEnum):
    """Why an event became a dead letter."""

    INVALID_JSON = "invalid_json"
    INVALID_ROW = "invalid_row"
    INVALID_EVENT = "invalid_event"
    TOO_LARGE = "too_large"
    LABEL_NOT_ALLOWED = "label_not_allowed"
    TOO_MANY_CLASSES = "too_many_classes"
    UNMATCHED_LABEL = "unmatched_label"


class DeadLetter(msgspec.Struct, frozen=True):
    """An event that was not used. An oversized payload is cut, and the detail says so."""

    reason: Reason
    detail: str
    source: str
    payload: str

    def __post_init__(self) -> None:
        if len(self.payload) > MAX_PAYLOAD_CHARACTERS:
            msgspec.structs.force_setattr(self, "payload", self.payload[:MAX_PAYLOAD_CHARACTERS])
            msgspec.structs.force_setattr(self, "detail", f"{self.detail} (payload cut)")


def payload_of(record: bytes) -> str:
    """Return a record as text for a dead letter, with `\\xNN` for each byte that is not UTF-8."""
    enough = 4 * (MAX_PAYLOAD_CHARACTERS + 1)
    return record[:enough].rstrip(b"\r\n").decode(errors="backslashreplace")
