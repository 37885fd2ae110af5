"""Classify a stream of text, and learn from every label as it arrives."""

from typing import TYPE_CHECKING, Any

from stream_cls.errors import SettingsError, StateError, StreamClsError

if TYPE_CHECKING:
    from stream_cls.classifier import Classifier, MultiLabelClassifier

__all__ = ["Classifier", "MultiLabelClassifier", "SettingsError", "StateError", "StreamClsError"]


def __getattr__(name: str) -> Any:
    """Import numba and river only when they are needed, which `stream-cls --help` does not."""
    if name not in ("Classifier", "MultiLabelClassifier"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from stream_cls import classifier

    return getattr(classifier, name)
