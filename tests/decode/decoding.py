"""Shows decoded events as plain dictionaries, with only the fields that they have."""

import json

import numpy as np

from stream_cls.batch import DOCUMENT, LABEL, RETRACTION, Records
from stream_cls.decode import Decoder
from stream_cls.settings import Settings, changed

KINDS = {DOCUMENT: "document", LABEL: "label", RETRACTION: "retraction"}


def settings_with(**sections):
    return changed(Settings(), sections)


def plain(events):
    shown = []
    for i in range(len(events.kinds)):
        title, text, *further = (events.documents.part(i, p) for p in range(events.documents.starts.shape[1]))
        fields = {
            "kind": KINDS[events.kinds[i]],
            "id": events.ids.text(i),
            "title": title,
            "text": text,
            "further": further,
            "label": events.labels.text(i),
            "weight": float(events.weights[i]),
            "time": int(events.times[i]),
        }
        shown.append({name: value for name, value in fields.items() if value})
    return shown


def records_of(values, first=1, **more):
    encoded = [v if v is None or isinstance(v, bytes) else json.dumps(v).encode() for v in values]
    return Records("in", encoded, np.arange(first, first + len(values)), **more)


def decode(values, settings=None, **more):
    events, dead_letters = Decoder(settings or Settings()).decode(records_of(values, **more))
    return plain(events), dead_letters
