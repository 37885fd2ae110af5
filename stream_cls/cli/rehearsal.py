"""Small jobs that together reach every kernel of the default settings.

The model's loop takes about as long to compile as all the rest, so one job goes straight to it, and the other
needs it as late as it can.
"""

import json
import logging
import tempfile
from pathlib import Path

import numpy as np

from stream_cls.batch import PREDICT, Documents, Features, Strings
from stream_cls.engine import Learner, operations, warm_up
from stream_cls.features.featuriser import Featuriser
from stream_cls.features.fields import text_keys
from stream_cls.group.repartition import warm_up_kernels
from stream_cls.join import erasure
from stream_cls.join.index import Index
from stream_cls.join.records import Buffer
from stream_cls.settings import Settings, changed
from stream_cls.worker import Job, Worker

_SETTINGS = changed(Settings(), {"model.memory_mib": 16, "quality.confirm_after_seconds": 1})


def rehearse_model() -> None:
    model, none = Learner(_SETTINGS).served_by.model, np.zeros(0, np.float32)
    blank, forced = np.ones(1, np.bool_), np.full(1, -1, np.int32)
    features = Features(np.zeros(2, np.int64), np.zeros(0, np.uint64), none, none, blank, forced)
    model.add_class(0)
    model.score(Documents.of([""], [""]), features, np.full(1, PREDICT, np.uint8), spend=False)
    model.attribute(Documents.of([""], [""]), features)
    warm_up(_SETTINGS)


def rehearse_worker() -> None:
    """Reach the kernels outside the engine too, which decode events and reopen a state."""
    logging.getLogger("stream_cls.worker").setLevel(logging.ERROR)  # Some of its events are bad on purpose.
    warm_up_kernels()
    _rehearse_rare_work()
    unusual = [{"id": "early", "label": "a"}, {"id": 1, "retract": True}, {"other": [[[]]] * 1000}]
    with_ids = [{"id": n, "text": f"word{n}", "label": n % 20, "time": n} for n in range(5000)]
    without_ids = [{"text": "one", "label": "a"}]
    with tempfile.TemporaryDirectory(prefix="stream-cls-") as folder:
        source = Path(folder, "in.jsonl")
        job = Job([str(source)], str(Path(folder, "out.jsonl")), state=Path(folder, "state"))
        for events in (unusual, without_ids, with_ids, unusual):
            with source.open("a") as file:
                file.writelines(f"{json.dumps(event)}\n" for event in events)
            Worker(job, _SETTINGS).run()


def _rehearse_rare_work() -> None:
    """That is unusual text, `explain`, `train`, `evaluate` and `erase`."""
    document, featuriser = Documents.of([""], ["<p>Zoë's pаy</p>"]), Featuriser(_SETTINGS)
    featuriser.transform(document)
    featuriser.describe(document, 0)
    text_keys(document, _SETTINGS.features)
    operations.direct_operations(0, document, Strings.of(["a"]))
    erasure.forget_records(Index.empty(), erasure.records_in(Buffer.over(np.zeros(0, np.uint8)), 0))
