"""The model in a state directory, for those who are not its worker."""

from collections.abc import Callable
from pathlib import Path

from stream_cls.engine import Learner
from stream_cls.engine.commands import rolled_back
from stream_cls.errors import StateError
from stream_cls.settings import Settings, changed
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


def change_model(folder: Path, change: Callable[[Learner], Learner | None]) -> Learner:
    """Save what `change` does to the learner, or returns in its place. Positions and documents stay."""
    read_only = StateDirectory(folder, Settings(), read_only=True)
    # The worker's own limit on kept models is not known here, so none is dropped.
    with (
        read_only,
        StateDirectory(
            folder, changed(Settings(), {"state.keep_models": len(read_only.models()) + 1})
        ) as directory,
    ):
        checkpoint = _load(directory)
        if not checkpoint.clean:
            raise StateError(
                f"the worker of {folder} did not stop cleanly, and has events to replay; "
                "run it again, stop it with SIGTERM or Ctrl-C, and repeat this command"
            )
        learner = learner_in(checkpoint)
        learner = change(learner) or learner
        checkpoint.learner = learner.snapshot()
        directory.replace(checkpoint.snapshot(), learner.version)
    return learner


def earlier_model(folder: Path, learner: Learner, version: int | None) -> KeptModel:
    """Find the kept model of that version, or else the latest that the present one has grown from."""
    present = learner.version
    models = [model for model in kept_models(folder) if model.model_version < present]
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


def roll_back(folder: Path, version: int | None) -> KeptModel:
    """Return to the model that `earlier_model` finds."""
    chosen: list[KeptModel] = []

    def change(learner: Learner) -> Learner:
        chosen.append(earlier_model(folder, learner, version))
        return rolled_back(learner, chosen[-1].learner())

    change_model(folder, change)
    return chosen[-1]


def _load(directory: StateDirectory) -> Checkpoint:
    checkpoint = directory.load()
    if checkpoint is None:
        raise StateError(f"{directory.path} holds no model yet")
    return Checkpoint.of(checkpoint)
