"""Earlier checkpoints that are set aside for rollback."""

import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

from stream_cls.settings.state import StateSettings
from stream_cls.state.durable import replacing

_TIME_FORMAT = "%Y%m%dT%H%M%S.%fZ"
_NAME = re.compile(r"(\d{8}T\d{6}\.\d{6}Z)-version-(\d+)\.checkpoint")


class KeptModel(NamedTuple):
    time: datetime
    model_version: int
    path: Path  # For `read_checkpoint`.


def kept_models(folder: Path) -> list[KeptModel]:
    """List the models in a folder, oldest first."""
    return sorted(
        KeptModel(datetime.strptime(name[1], _TIME_FORMAT).replace(tzinfo=UTC), int(name[2]), path)
        for path in folder.glob("*.checkpoint")
        if (name := _NAME.fullmatch(path.name))
    )


def offer_model(
    folder: Path, checkpoint: Path, model_version: int, now: datetime, settings: StateSettings, *, force: bool
) -> None:
    """Keep a checkpoint if its model is new and it is time for one, then drop the oldest."""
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
        _link_or_copy(checkpoint, folder / f"{now:{_TIME_FORMAT}}-version-{model_version}.checkpoint")
        models = kept_models(folder)
    for model in models[::-1][settings.keep_models :]:
        model.path.unlink()


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        target.hardlink_to(source)
    except OSError:  # Some network and container volumes have no hard links.
        with source.open("rb") as original, replacing(target) as copy:
            shutil.copyfileobj(original, copy)
