"""The latest texts that people labelled. The teacher is neither asked about one, nor heard on it."""

from collections import OrderedDict

import numpy as np

from stream_cls.batch import LEARN, REPEAT, UNLEARN, Operations
from stream_cls.engine import Learner
from stream_cls.examples_log.standing import took_effect
from stream_cls.join.taught import of_people
from stream_cls.teacher.replies import MOST_REPLIES, put_bounded, secure_hash, text_of


class LabelledTexts:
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
