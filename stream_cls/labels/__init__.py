"""When two labels are the same, and how a list of them is written."""

from stream_cls.labels.identity import class_id, spelling_id, trimmed
from stream_cls.labels.lists import pack_labels, parse_printed, unpack_labels

__all__ = ["class_id", "pack_labels", "parse_printed", "spelling_id", "trimmed", "unpack_labels"]
