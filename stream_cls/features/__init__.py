"""From UTF-8 bytes to sparse raw counts."""

from stream_cls.features.cleaning import Cleaner
from stream_cls.features.description import Feature, Place
from stream_cls.features.featuriser import Featuriser
from stream_cls.features.fields import text_keys

__all__ = ["Cleaner", "Feature", "Featuriser", "Place", "text_keys"]
