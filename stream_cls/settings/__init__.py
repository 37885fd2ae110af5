"""Typed settings, one module a section."""

from stream_cls.settings.loading import changed, load_settings
from stream_cls.settings.root import Settings

__all__ = ["Settings", "changed", "load_settings"]
