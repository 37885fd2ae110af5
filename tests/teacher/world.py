"""Documents without labels, and a teacher that knows them."""

import functools

from tests.worker.events import LABELS, document

CLASSES = {"model__allowed_labels": LABELS}


def documents(start, stop):
    return [document(i)[0] for i in range(start, stop)]


@functools.cache
def _truths(count):
    return {each["text"]: label["label"] for each, label in map(document, range(count))}


def truth(text, count=3000):
    return _truths(count).get(text, LABELS[0])


def asked(predictions):
    return [each["id"] for each in predictions if each.get("answered_by") == "teacher"]
