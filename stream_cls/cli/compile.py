"""`stream-cls compile`: fills the kernel cache ahead of a worker's first start."""

import json
import logging
import tempfile
from pathlib import Path

from stream_cls.cli.options import Assignments, Config


def compile(config: Config = None, assignments: Assignments = None) -> None:
    """Compile now what a worker with these settings would compile when it starts.

    The machine code goes to NUMBA_CACHE_DIR, or else to the user's cache directory.
    """
    from stream_cls.engine import warm_up
    from stream_cls.group.repartition import warm_up_kernels
    from stream_cls.settings import load_settings

    warm_up(load_settings(config, assignments or ()))
    warm_up_kernels()
    with tempfile.TemporaryDirectory(prefix="stream-cls-") as folder:
        logging.getLogger("stream_cls.worker").setLevel(
            logging.ERROR
        )  # Some of its events are bad on purpose.
        _rehearse(Path(folder))


def _rehearse(folder: Path) -> None:
    """Reach the kernels outside the engine, which decode events and reopen a state, by running a worker."""
    from stream_cls.settings import Settings, changed
    from stream_cls.worker import Job, Worker

    without_ids = [{"text": "one", "label": "a"}]
    with_ids = [{"id": n, "text": f"word{n}", "label": n % 20, "time": n} for n in range(5000)]
    unusual = [{"id": "early", "label": "a"}, {"id": 1, "retract": True}, {"other": [[[]]] * 1000}]
    source = folder / "in.jsonl"
    job = Job([str(source)], str(folder / "out.jsonl"), state=folder / "state")
    settings = changed(Settings(), {"model.memory_mib": 16, "quality.confirm_after_seconds": 1})
    for events in (without_ids, with_ids, unusual):
        with source.open("a") as file:
            file.writelines(f"{json.dumps(event)}\n" for event in events)
        Worker(job, settings).run()
