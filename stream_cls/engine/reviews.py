"""Writes the documents that are worth a label. Add a label to one, and it is an event."""

import msgspec
import numpy as np

from stream_cls.batch import AUDITED, DOUBTED, FIRST_FIELD, TEXT, TITLE, Documents, Ints, Strings
from stream_cls.decide.decisions import Decisions
from stream_cls.settings import Settings


def further_fields(settings: Settings, documents: Documents, i: int) -> dict[str, str]:
    return {name: documents.part(i, FIRST_FIELD + p) for p, name in enumerate(settings.event_fields)}


def encode_reviews(
    settings: Settings, decisions: Decisions, documents: Documents, ids: Strings, events: Ints
) -> Strings:
    """`events` gives each operation's place in `ids`."""
    flags, lines = decisions.answers.flags, []
    for i in np.flatnonzero(flags & (DOUBTED | AUDITED)).tolist() if settings.review.share else ():
        review = settings.input.event_of(
            {"id": ids.text(events[i]) or None}
            | ({"title": title} if (title := documents.part(i, TITLE)) else {})
            | {"text": documents.part(i, TEXT)},
            further_fields(settings, documents, i),
        )
        key = "review"
        while key in review:  # The user's own field has that name.
            key = f"_{key}"
        review[key] = {
            "reason": "random" if flags[i] & AUDITED else "uncertain",
            "probabilities": {label: round(p, 6) for label, p in decisions.probabilities(i).items()},
            "model_version": int(decisions.versions[i]),
        }
        lines.append(msgspec.json.encode(review) + b"\n")
    lengths = np.array([len(line) for line in lines], np.int64)
    ends = np.cumsum(lengths)
    return Strings(np.frombuffer(bytearray().join(lines), np.uint8), ends - lengths, ends - 1)
