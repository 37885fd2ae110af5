"""Files, pipes and the standard streams."""

from stream_cls.streams.files.sink import FileSink
from stream_cls.streams.files.source import FileSource

__all__ = ["FileSink", "FileSource"]
