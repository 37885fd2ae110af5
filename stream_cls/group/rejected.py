"""What the examples topic holds that could not be learned, until its dead letter is committed."""

from collections.abc import Sequence

import msgspec

from stream_cls.batch import Strings
from stream_cls.engine.output import too_many_classes
from stream_cls.engine.removed import Removed
from stream_cls.events import DeadLetter, Reason
from stream_cls.group.entries import EXAMPLES_PER_ENTRY, ExamplesEntry
from stream_cls.group.examples import operations_of
from stream_cls.settings import Settings


class Rejected(msgspec.Struct, frozen=True):
    """Every worker finds the same ones, and keeps them in its checkpoints."""

    place: int  # In the log.
    text: str  # Why the label was refused, or else a record that is no entry.
    example: ExamplesEntry | None = None

    def is_erased(self, removed: Removed) -> bool:
        return bool(self.example and removed.has_erased(Strings.of([self.example.examples[0].id])).any())

    def dead_letter(self, settings: Settings, partition: str) -> DeadLetter:
        source = f"{partition}:{self.place // EXAMPLES_PER_ENTRY}"
        if self.example is None:
            return DeadLetter(Reason.INVALID_EVENT, "this group did not write the record", source, self.text)
        operations = operations_of([(0, self.example)], settings.event_fields)
        id_ = self.example.examples[0].id
        return too_many_classes(settings.for_labels(), operations, 0, self.text, id_, source)


def next_letters(
    rejected: Sequence[Rejected], start: int, room: int, settings: Settings, partition: str
) -> tuple[list[DeadLetter], int]:
    """Return about `room` bytes of dead letters from a place on, and the place just after them."""
    letters, end = [], start
    for each in sorted((each for each in rejected if each.place >= start), key=lambda each: each.place):
        if room <= 0 and each.place >= end:
            break
        letters.append(each.dead_letter(settings, partition))
        room, end = room - len(letters[-1].payload), each.place + 1
    return letters, end
