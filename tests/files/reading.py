"""Shows what a source gives as plain (place, value) pairs."""

import json
from contextlib import closing

from stream_cls.events import DeadLetter
from stream_cls.settings import Settings
from stream_cls.streams.files import FileSource


def pairs(items):
    """A record's value is its parsed JSON, and a dead letter's is its reason."""
    shown = []
    for item in items:
        if isinstance(item, DeadLetter):
            shown.append((int(item.source.rpartition(":")[2]), item.reason.value))
        else:
            shown += zip(item.places.tolist(), map(json.loads, item.values), strict=True)
    return shown


def read_to_end(path, settings=None, position=None):
    """Return the pairs from a position on, and the position at the end."""
    shown = []
    with closing(FileSource(path, settings or Settings())) as source:
        source.open(position)
        while not source.finished:
            shown += pairs(source.read(1))
        return shown, json.loads(json.dumps(source.position()))


def numbered(numbers):
    return b"".join(b'{"n": %d}\n' % number for number in numbers)


def in_pieces(new_format, pieces):
    """Parse as a source would, but restarting from the stored state after each piece."""
    items, pending, state = [], b"", {}
    for i, piece in enumerate(pieces, 1):
        parser = new_format(**state)
        found, used = parser.parse(pending + piece, last=i == len(pieces))
        items, pending, state = items + found, (pending + piece)[used:], parser.state()
    return items
