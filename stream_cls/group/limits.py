"""What a group can do in topics with less than it asks for, as on a managed service."""

import contextlib
from collections.abc import Mapping

import msgspec
import numpy as np

from stream_cls.batch import Events, Records
from stream_cls.errors import StreamError
from stream_cls.events import DeadLetter, Reason, dead_letter_for
from stream_cls.group.topics import (
    DAY_MILLISECONDS,
    LARGEST_RECORD,
    LEAST_RECORD_LIMIT,
    PIECE_BYTES,
    Topics,
    layout_of,
)
from stream_cls.settings import Settings
from stream_cls.streams.kafka.client import Client, TopicLayout

_LABEL_BYTES = 16 << 10  # For all of an event's labels. An example also has those that they correct.
_OTHER_BYTES = 32 << 10  # For ids, names, answers and framing.
_BYTES_IN_JSON = 6  # The most that one byte of text can take.


class TopicLimits:
    def __init__(self, group: str, layouts: Mapping[str, TopicLayout]) -> None:
        self._group, self._layouts = group, layouts
        sizes = {
            t: int(each.configs.get("max.message.bytes", LEAST_RECORD_LIMIT)) for t, each in layouts.items()
        }
        size, topic = min(((size, topic) for topic, size in sizes.items()), default=(LARGEST_RECORD, ""))
        self._cause = f"max.message.bytes of the topic {topic} is {size}"
        # A record of the group is a piece and one more event. None if any event fits.
        self.document_bytes = (
            size - PIECE_BYTES - 2 * _LABEL_BYTES - _OTHER_BYTES if size < LARGEST_RECORD else None
        )

    @staticmethod
    def of(client: Client, group: str) -> "TopicLimits":
        with contextlib.closing(client.admin()) as admin:
            return TopicLimits(group, {topic: layout_of(admin, topic) for topic in Topics.of(group).internal})

    def retention_days(self, topic: str) -> float | None:
        milliseconds = int(self._layouts[topic].configs.get("retention.ms", -1))
        return milliseconds / DAY_MILLISECONDS if milliseconds >= 0 else None

    def notes(self) -> list[str]:
        """Say what the group has to do without."""
        notes = [
            f"{topic} keeps records for {days:g} days"
            for topic in self._layouts
            if (days := self.retention_days(topic)) is not None
        ]
        if self.document_bytes:
            notes.append(
                f"a document over {self.document_bytes:,} bytes is a dead letter, since {self._cause}"
            )
        return notes

    def require_retention(self, settings: Settings) -> None:
        """Documents expire by the events' times, which stand still in a pause. So ask for as long again."""
        topics, age = Topics.of(self._group), settings.join.age_limit_days
        for topic in (topics.documents, topics.repartition):
            if (days := self.retention_days(topic)) is not None and days < 2 * age:
                raise StreamError(
                    f"the topic {topic} cannot serve the group {self._group}: its retention.ms is "
                    f"{days:g} days, and must be -1 or twice join.max_age_days, which is {age:g}; "
                    f"raise the one, or lower the other to {days / 2:g}"
                )

    def admit(
        self, records: Records, events: Events, invalid: list[DeadLetter]
    ) -> tuple[Events, list[DeadLetter]]:
        """Turn an event that the topics could not carry into a dead letter, or it would stop the group."""
        if (room := self.document_bytes) is None:
            return events, invalid
        documents, labels, faults = events.documents, events.labels, {}
        for i in np.flatnonzero(
            (documents.ends - documents.starts).sum(axis=1) > room // _BYTES_IN_JSON
        ).tolist():
            if (
                len(msgspec.json.encode([documents.part(i, p) for p in range(documents.starts.shape[1])]))
                > room
            ):
                faults[i] = f"the document is larger than {room:,} bytes"
        for i in np.flatnonzero(labels.ends - labels.starts > _LABEL_BYTES // _BYTES_IN_JSON).tolist():
            if len(msgspec.json.encode(labels.text(i))) > _LABEL_BYTES:
                faults[i] = f"the labels are larger than {_LABEL_BYTES:,} bytes"
        if not faults:
            return events, invalid
        letters = [
            _letter(records, int(events.records[i]), f"{fault}, which is the most while {self._cause}")
            for i, fault in sorted(faults.items())
        ]
        return events.take(np.delete(np.arange(len(events.kinds)), list(faults))), invalid + letters


def _letter(records: Records, i: int, detail: str) -> DeadLetter:
    key, headers = records.keys[i] if records.keys else None, records.headers[i] if records.headers else None
    place = f"{records.source}:{records.places[i]}"
    return dead_letter_for(Reason.TOO_LARGE, detail, place, records.values[i], key=key, headers=headers or ())
