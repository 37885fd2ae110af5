"""What is wrong with the records of a batch."""

from typing import NamedTuple

from stream_cls.events import Reason


class Fault(NamedTuple):
    detail: str
    reason: Reason = Reason.INVALID_EVENT
    role: str | None = None  # The field at fault, such as "id", unless the event is wrong as a whole.


Faults = dict[int, Fault | None]
"""The first fault of each record that gives no event, by its index. None is for one that is just skipped."""
