"""Wire types: the limits on an event, and what is said about one that cannot be used."""

from collections.abc import Iterable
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
MAX_ORIGINAL_BYTES = 448 << 10  # What then still fits beside the payload, in base 64.

PREDICTION_FIELDS = frozenset(
    ("id", "label", "labels", "confidence", "probabilities", "model_version", "rule", "answered_by")
)
KEY_SCHEMA_HEADER, VALUE_SCHEMA_HEADER = "__key_schema_id", "__value_schema_id"
# Other headers may hold credentials.
_HEADERS_OF_LETTERS = (KEY_SCHEMA_HEADER, VALUE_SCHEMA_HEADER, "traceparent", "tracestate")

PAYLOAD_CUT = " (payload cut)"
TOO_LARGE_DETAIL = "the event is larger than 1 MiB"
NOT_UTF8_DETAIL = "the event is not valid UTF-8; if its file has another encoding, set input.encoding"


class Reason(StrEnum):
    """Why an event became a dead letter."""

    INVALID_JSON = "invalid_json"
    INVALID_ROW = "invalid_row"
    INVALID_RECORD = "invalid_record"
    UNKNOWN_SCHEMA = "unknown_schema"
    INVALID_EVENT = "invalid_event"
    TOO_LARGE = "too_large"
    LABEL_NOT_ALLOWED = "label_not_allowed"
    TOO_MANY_CLASSES = "too_many_classes"
    UNMATCHED_LABEL = "unmatched_label"
    STALE_LABEL = "stale_label"


class Original(msgspec.Struct, frozen=True, omit_defaults=True):
    """What it takes, beside the payload, to publish a record again. JSON has its bytes in base 64."""

    key: bytes | None = None
    value: bytes | msgspec.UnsetType | None = (
        msgspec.UNSET
    )  # Unset if it is the payload; None for a tombstone.
    headers: dict[str, bytes] = {}


class DeadLetter(msgspec.Struct, frozen=True, omit_defaults=True):
    """An event that was not used. An oversized payload is cut, and the detail says so."""

    reason: Reason
    detail: str
    source: str
    payload: str
    record: Original | None = None

    def __post_init__(self) -> None:
        if len(self.payload) > MAX_PAYLOAD_CHARACTERS:
            msgspec.structs.force_setattr(self, "payload", self.payload[:MAX_PAYLOAD_CHARACTERS])
            msgspec.structs.force_setattr(self, "detail", self.detail + PAYLOAD_CUT)


def dead_letter_for(
    reason: Reason,
    detail: str,
    source: str,
    value: bytes | None,
    *,
    shown: bytes | None = None,
    key: bytes | None = None,
    headers: Iterable[tuple[str, bytes | None]] = (),
) -> DeadLetter:
    """Describe a record so that it can be fed again. `shown` is the JSON that its value became, if any."""
    payload = payload_of(shown or value or b"")
    own = {name: each for name, each in headers if name in _HEADERS_OF_LETTERS and each is not None}
    kept = Original(key, value, own)
    if sum(map(len, filter(None, (key, value, *own.values())))) > MAX_ORIGINAL_BYTES:
        cut = len(payload) <= MAX_PAYLOAD_CHARACTERS  # Or else the letter says so by itself.
        return DeadLetter(reason, detail + PAYLOAD_CUT * cut, source, payload)
    is_text = value is not None and VALUE_SCHEMA_HEADER not in own and not value.startswith((b"\0", b"\1"))
    if (
        is_text
        and len(payload) <= MAX_PAYLOAD_CHARACTERS
        and payload.encode() == (value or b"").rstrip(b"\r\n")
    ):
        kept = Original(key, headers=own)
    return DeadLetter(reason, detail, source, payload, kept if kept != Original() else None)


def payload_of(record: bytes) -> str:
    """Return a record as text for a dead letter, with `\\xNN` for each byte that is not UTF-8."""
    enough = 4 * (MAX_PAYLOAD_CHARACTERS + 1)
    return record[:enough].rstrip(b"\r\n").decode(errors="backslashreplace")
