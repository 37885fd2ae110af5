"""Finds the field of an event that a dead letter complains of."""

import re

from stream_cls.events import DeadLetter
from stream_cls.settings import Settings

_ROLES = {
    r"the id |a retraction needs|the event has no .* for its label$": "id",
    r"the title ": "title",
    r"the text |the event has no ": "text",
    r"(a|the|each) label |the event has more than \d+ labels": "label",
    r"the weight ": "weight",
    r"retract |a retraction ": "retract",
}


def field_at_fault(letter: DeadLetter, settings: Settings) -> str | None:
    """Return its name in this worker's events, or None if the event is wrong as a whole."""
    role = next((role for opening, role in _ROLES.items() if re.match(opening, letter.detail)), "")
    return settings.input.field_names.get(
        "labels" if role == "label" and settings.model.multi_label else role
    )
