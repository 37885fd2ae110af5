"""The model in a state directory, for those who are not its worker."""

from pathlib import Path

from stream_cls.engine import Learner
from stream_cls.errors import StateError
from stream_cls.settings import Settings
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.state.directory import GROUP_FILE, StateDirectory
from stream_cls.state.kept_models import KeptModel


def read_state(folder: Path) -> Checkpoint:
    """Return the latest checkpoint. This takes no lock, so a worker may be running."""
    with StateDirectory(folder, Settings(), read_only=True) as directory:
        return _load(directory)


def in_group(folder: Path) -> bool:
    return (folder / GROUP_FILE).exists()


def learner_in(checkpoint: Checkpoint) -> Learner:
    return Learner(checkpoint.model_settings(everything=True), checkpoint.learner)


def kept_models(folder: Path) -> list[KeptModel]:
    with StateDirectory(folder, Settings(), read_only=True) as directory:
        return directory.models()


def earlier_model(folder: Path, learner: Learner, version: int | None) -> KeptModel:
    """Find the kept model of that version, or else the latest that the present one has grown from."""
    present = learner.version
    models = [
        model for model in kept_models(folder) if learner.removed.clean_from <= model.model_version < present
    ]
    if version is None:
        source = present  # A model that has not changed since a rollback is the one that was restored.
        for restored, left in reversed(learner.abandoned):
            source = restored if source == left + 1 else source
            models = [model for model in models if not restored < model.model_version <= left]
        models = [model for model in models if model.model_version < source]
    if chosen := [model for model in models if version in (None, model.model_version)]:
        return chosen[-1]
    versions = ", ".join(str(model.model_version) for model in models)
    raise StateError(
        f"no model of version {version} is kept; the earlier versions are {versions}"
        if models
        else f"{folder} keeps no model from before version {present}"
    )


def _load(directory: StateDirectory) -> Checkpoint:
    checkpoint = directory.load()
    if checkpoint is None:
        raise StateError(f"{directory.path} holds no model yet")
    return Checkpoint.of(checkpoint)
