"""The classes that `encoder.descriptions` makes before any label names them."""

from collections.abc import Iterable

from stream_cls.batch import NO_CLASS
from stream_cls.engine.candidates import Candidate
from stream_cls.engine.classes import Classes
from stream_cls.errors import SettingsError
from stream_cls.labels import class_id
from stream_cls.settings import Settings


def described_labels(candidates: Iterable[Candidate]) -> list[str]:
    return [
        label.strip() for each in candidates if each.encoded for label in each.settings.encoder.descriptions
    ]


def newly_described(settings: Settings, now: list[str], before: list[str], classes: Classes) -> list[str]:
    """Return the labels that must become classes. One that was described and then dropped stays dropped."""
    if settings.encoder.descriptions and not now:
        raise SettingsError("encoder.descriptions needs features.encoder")
    allowed = {class_id(label) for label in settings.model.allowed_labels}
    new: dict[int, str] = {}
    for label in now:
        if not label:
            raise SettingsError("encoder.descriptions: a label cannot be empty")
        if label in before or classes.column(label) != NO_CLASS:
            continue
        if allowed and class_id(label) not in allowed:
            raise SettingsError(f"encoder.descriptions: {label!r} is not in model.allowed_labels")
        new[class_id(label)] = label
        if len(classes) + len(new) > settings.model.max_classes:
            raise SettingsError(f"encoder.descriptions: {label!r} would be a class past model.max_classes")
    return list(new.values())
