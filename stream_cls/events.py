"""Wire types: what is said about an event that cannot be used."""

from enum import StrEnum

import msgspec


class Reason(StrEnum):
    """Why an event became a dead letter."""

    INVALID_JSON = "invalid_json"
    INVALID_EVENT = "invalid_event"
    TOO_LARGE = "too_large"
    LABEL_NOT_ALLOWED = "label_not_allowed"
    TOO_MANY_CLASSES = "too_many_classes"
    UNMATCHED_LABEL = "unmatched_label"


class DeadLetter(msgspec.Struct, frozen=True):
    reason: Reason
    detail: str
    source: str
    payload: str
