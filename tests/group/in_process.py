"""A group of one task and one replica, with a list for its examples topic and no broker."""

import threading
from types import SimpleNamespace

import msgspec
import numpy as np

from stream_cls.batch import Records
from stream_cls.decode import Decoder
from stream_cls.engine import Learner
from stream_cls.engine.engine import answer
from stream_cls.group.answered import Answered
from stream_cls.group.entries import Bootstrap, ExamplesEntry, Origin, Upload, first_place
from stream_cls.group.replica import Replica
from stream_cls.group.tasks import Tasks
from tests.engine.streams import Harness


class GroupHarness(Harness):
    """Each batch goes through the examples topic before the next one is answered."""

    def __init__(self, folder, **changes):
        super().__init__(**changes)
        self.tasks, self._offset = Tasks(folder), 0
        self.tasks.renew(0, self.settings)
        topic = SimpleNamespace(reader=lambda: None, download=self._download)
        self._replica = Replica(topic, threading.Lock())
        self._append(Bootstrap(Origin([]), Upload("", 0, 0)))

    @property
    def learner(self):
        return self._replica.learner

    def raw(self, events):
        values = [msgspec.json.encode(event) for event in events]
        decoded, _ = Decoder(self.settings).decode(Records("test", values, np.arange(len(events))))
        outcome = answer(self.learner, self.engine.output, decoded)
        joined = self.tasks.join(
            Answered.of(decoded, outcome.decisions.answers, decoded.times), 0, self.learner.removed
        )
        self.tasks.teach([joined], lambda examples: self._append(ExamplesEntry("", [], examples)))
        return outcome.predictions.data.tobytes()

    def install(self, learner):
        self._replica._install(learner)

    def _download(self, _):
        yield
        return Learner(self.settings).snapshot()

    def _append(self, entry):
        self._offset += 2
        self._replica._apply(Records("log", [msgspec.json.encode(entry)], np.array([self._offset]), [None]))
        return first_place(self._offset)
