"""The latest documents that people labelled, a few for each class, to show in prompts.

They are kept in memory alone. At a start they are read from the examples log.
"""

from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np

from stream_cls.batch import LEARN, TAUGHT, UNLEARN, Operations, Strings
from stream_cls.distinct import distinct
from stream_cls.engine import Learner
from stream_cls.engine.removed import IntSet
from stream_cls.examples_log.standing import took_effect
from stream_cls.labels import class_id
from stream_cls.settings.retention import examples_age_ms
from stream_cls.spans import hashes
from stream_cls.teacher.prompt import Demonstration, Prompt, present_name
from stream_cls.teacher.replies import text_of

_PER_CLASS = 3
_MOST_CHARACTERS = 600
_CHECK_MILLISECONDS = 60_000


class _Kept(NamedTuple):
    serial: int
    id: int  # Its key.
    time: int  # When it was learned, in milliseconds since 1970.
    text: str
    labels: list[str]


class Demonstrations:
    def __init__(self) -> None:
        self._by_label: dict[int, list[_Kept]] = {}  # By class id, oldest first.
        self._checked: object = None  # What `prune` last saw of a learner.

    def observe(self, learner: Learner, operations: Operations, ids: Strings, time: int) -> None:
        """Take operations that the learner has been given, each with its document's id."""
        rows = np.flatnonzero(operations.actions & (LEARN | TAUGHT) == LEARN)
        rows = rows[
            took_effect(learner, operations.serials[rows]) & ~learner.removed.has_erased(ids.take(rows))
        ]
        texts, codes = distinct(operations.labels.take(rows))
        for code, packed in enumerate(texts):
            labels, latest = learner.classes.labels_in(packed), rows[codes == code][-_PER_CLASS:]
            for i, key in zip(latest.tolist(), hashes(*ids.take(latest)).tolist(), strict=True):
                text = text_of(operations.documents, i)[:_MOST_CHARACTERS]
                for label in labels if text.strip() else ():
                    own = self._by_label.setdefault(class_id(label), [])
                    kept = _Kept(operations.serials.item(i), key, time, text, labels)
                    own[:] = sorted([*own, kept])[-_PER_CLASS:]
        if (replacing := operations.actions & UNLEARN > 0).any():
            self._drop(set(operations.previous_serials[replacing].tolist()))

    def prune(self, learner: Learner, erasing: IntSet, now: int) -> None:
        """Drop what is undone, rolled back, erased or about to be, or past the examples log's age limit."""
        removed, settings = learner.removed, learner.settings
        seen = (
            id(learner),
            len(removed.serials),
            len(removed.erased),
            len(erasing),
            now // _CHECK_MILLISECONDS,
        )
        if self._checked != seen:
            self._checked, kept = seen, chain.from_iterable(self._by_label.values())
            serials, keys, times = np.array([each[:3] for each in kept], np.int64).reshape(-1, 3).T
            gone = ~took_effect(learner, serials) | removed.erased.has(keys) | erasing.has(keys)
            if max_age := examples_age_ms(settings.examples, settings.join):
                gone |= times < now - max_age
            self._drop(set(serials[gone].tolist()))

    def by_class(self, learner: Learner, prompt: Prompt) -> dict[str, list[Demonstration]]:
        """Return them under the present names of their classes, newest first."""
        classes, found = learner.classes, dict[str, list[Demonstration]]()
        for kept in sorted({each.serial: each for own in self._by_label.values() for each in own}.values())[
            ::-1
        ]:
            if all(classes.covers(label, kept.serial) for label in kept.labels):
                names = prompt.known([present_name(learner, label) for label in kept.labels])
                for name in names or ():
                    found.setdefault(name, []).append(Demonstration(kept.text, names or ()))
        return found

    def _drop(self, serials: set[int]) -> None:
        for own in self._by_label.values():
            own[:] = [each for each in own if each.serial not in serials]


def shown_for(
    ranking: Sequence[str], by_class: dict[str, list[Demonstration]], count: int
) -> list[Demonstration]:
    """Take one of each class that the model ranks, then a second. The likeliest comes last."""
    rounds = zip_longest(*(by_class.get(name, ()) for name in ranking))
    return [*dict.fromkeys(each for examples in rounds for each in examples if each)][:count][::-1]
