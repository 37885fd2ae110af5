"""Files, pipes and the standard streams."""

from stream_cls.streams.files.sink import FileSink
from stream_cls.streams.files.source import FileSource
from stream_cls.streams.files.whole import read_events, read_records

__all__ = ["FileSink", "FileSource", "read_events", "read_records"]
