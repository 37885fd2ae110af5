"""Earlier checkpoints that are set aside for rollback."""

import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from stream_cls.batch import Snapshot
from stream_cls.errors import explained
from stream_cls.settings.process import StateSettings
from stream_cls.state.checkpoint import Checkpoint, detached
from stream_cls.state.checkpoint_file import read_checkpoint, write_checkpoint
from stream_cls.state.durable import replacing

_HOUR_SECONDS = 3600
_FEW_VERSIONS = 100  # Models that are closer than this are much alike, however recent.
_TIME_FORMAT = "%Y%m%dT%H%M%S.%fZ"
_NAME = re.compile(r"(\d{8}T\d{6}\.\d{6}Z)-version-(\d+)\.checkpoint")


class KeptModel(NamedTuple):
    time: datetime
    model_version: int
    path: Path

    def learner(self) -> Snapshot:
        return Checkpoint.of(read_checkpoint(self.path)).learner


def kept_models(folder: Path) -> list[KeptModel]:
    """List the models in a folder, oldest first."""
    return sorted(
        KeptModel(datetime.strptime(name[1], _TIME_FORMAT).replace(tzinfo=UTC), int(name[2]), path)
        for path in folder.glob("*.checkpoint")
        if (name := _NAME.fullmatch(path.name))
    )


def keep_model(folder: Path, checkpoint: Checkpoint) -> None:
    """Keep a model for one who is not the directory's worker. That thins them out in its own time."""
    if all(each.model_version != checkpoint.model_version for each in kept_models(folder)):
        with explained(f"cannot keep a model in {folder}"):
            folder.mkdir(exist_ok=True)
        path = _path_of(folder, datetime.now(UTC), checkpoint.model_version)
        write_checkpoint(path, detached(checkpoint.snapshot())[0])


def _path_of(folder: Path, time: datetime, model_version: int) -> Path:
    return folder / f"{time:{_TIME_FORMAT}}-version-{model_version}.checkpoint"


def offer_model(
    folder: Path, checkpoint: Path, model_version: int, now: datetime, settings: StateSettings, *, force: bool
) -> None:
    """Keep a checkpoint if its model is new and it is time for one, then thin out those kept."""
    models = kept_models(folder)
    if models:
        waited = abs(now - models[-1].time) / timedelta(seconds=1)
        wanted = model_version != models[-1].model_version and (
            force or waited >= settings.keep_every_seconds
        )
    else:
        wanted = model_version > 0
    if wanted and settings.keep_models:
        folder.mkdir(exist_ok=True)
        _link_or_copy(checkpoint, _path_of(folder, now, model_version))
        models = kept_models(folder)
    while len(models) > settings.keep_models:
        models.pop(_least_needed(models, now, settings)).path.unlink()


def _least_needed(models: list[KeptModel], now: datetime, settings: StateSettings) -> int:
    """Return the index of the model to drop, so that the intervals between the others widen with age.

    Age is counted in versions, so restarts that learn little displace only each other.
    """
    reach = 2 * settings.keep_models * max(settings.keep_every_seconds, _HOUR_SECONDS)
    too_few_to_space = settings.keep_models <= 2
    if too_few_to_space or (now - models[1].time).total_seconds() > reach:
        return 0  # Otherwise the oldest stays, until the next one reaches back far enough.
    ages = [abs(models[-1].model_version - model.model_version) + _FEW_VERSIONS for model in models]
    # The gap that a model would leave is the ratio of its neighbours' ages.
    return min(range(1, len(models) - 1), key=lambda i: ages[i - 1] / ages[i + 1])


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:  # Some network and container volumes have no hard links.
        with source.open("rb") as original, replacing(target) as copy:
            shutil.copyfileobj(original, copy)
