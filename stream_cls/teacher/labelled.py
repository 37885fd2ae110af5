"""Which documents have a label already. The teacher is neither asked about one, nor heard on it."""

from collections import OrderedDict
from collections.abc import Callable

import numpy as np

from stream_cls.batch import DOCUMENT, LEARN, REPEAT, UNLEARN, Bytes, Events, Flags, Ints, Operations, Strings
from stream_cls.engine import Learner
from stream_cls.examples_log.standing import took_effect
from stream_cls.join.rules import WAITING, transition
from stream_cls.join.taught import of_people
from stream_cls.teacher.replies import MOST_REPLIES, put_bounded, secure_hash, text_of

StatesOf = Callable[[Strings], Bytes]
"""Gives the state in the join of each id."""


class WaitingLabels:
    """Finds the documents whose labels came first. It follows a round's events, ahead of the join."""

    def __init__(self, states_of: StatesOf) -> None:
        self._states_of = states_of
        self._states: dict[int, int] = {}  # By the key of an id.

    def met_by(self, events: Events, keys: Ints) -> Flags:
        """Say which events bring the document of a waiting label. One without an id has the key 0."""
        met, stored = np.zeros(len(keys), np.bool_), self._states_of(events.ids).tolist()
        kinds, labelled = events.kinds.tolist(), (events.labels.ends > events.labels.starts).tolist()
        for i, key in enumerate(keys.tolist()):
            if key:
                state = self._states.get(key, stored[i])
                met[i] = state == WAITING and kinds[i] == DOCUMENT
                _, self._states[key] = transition(state, kinds[i], labelled[i], same_label=False)
        return met


class LabelledTexts:
    """The latest texts that people labelled."""

    def __init__(self) -> None:
        self._serials: OrderedDict[int, int] = OrderedDict()  # By the key of a text.

    def observe(self, learner: Learner, operations: Operations) -> None:
        actions = of_people(operations.actions)
        rows = np.flatnonzero(
            (actions & (LEARN | REPEAT | UNLEARN) > 0) & took_effect(learner, operations.serials)
        )
        for i in rows.tolist():
            key = secure_hash(text_of(operations.documents, i))
            self._serials.pop(key, None)
            if actions[i] & (LEARN | REPEAT):
                put_bounded(self._serials, key, operations.serials.item(i), MOST_REPLIES)

    def has(self, learner: Learner, key: int) -> bool:
        """The label may have been undone since."""
        return key in self._serials and bool(took_effect(learner, np.array([self._serials[key]]))[0])
