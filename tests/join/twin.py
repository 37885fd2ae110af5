"""The join as a dictionary and a queue, one event at a time."""

import json
import math
import re
from collections import Counter, deque
from dataclasses import dataclass, field, replace

from stream_cls.join import DELAY_BOUNDS_SECONDS, JoinReport
from stream_cls.labels import spelling_id
from tests.join.driver import Operation


@dataclass
class Entry:
    id: str
    time: int
    parts: tuple[str, ...] | None = None  # None until the document comes.
    document_weight: float = 0.0
    served: int = -1
    label: str = ""
    weight: float = 0.0
    serial: int = 0
    ever_labelled: bool = False
    source: str = ""
    place: int = 0
    own_label: str = ""
    has_past: bool = False
    retracted: tuple[str, float, int] | None = None  # Kept, in case the model has not heard of it.


def is_revision(old, new):
    """For words of at most eight bytes."""
    a, b = (set(re.findall(r"\w+", " ".join(parts).lower())) for parts in (old, new))
    if not a & b:
        return a == b
    return len(a & b) >= 2 / 3 * math.sqrt(len(a) * len(b)) or len(a & b) == min(len(a), len(b)) >= 6


@dataclass
class Source:
    heard: int = 0
    clock: int = 0
    run: list[tuple[int, int]] = field(default_factory=list)  # Each event's time, and the head after it.


class Twin:
    def __init__(self, settings):
        self.multi_label, self.width = settings.model.multi_label, settings.answer_width
        self.budget = int(settings.join.max_mib * 2**20)
        self.max_age = round(settings.join.max_age_days * 86_400_000)
        self.idle_events = settings.join.idle_events
        self.entries, self.queue, self.sources, self.marks = {}, deque(), {}, []
        self.fed = self.serial = self.ticks = self.tail = self.head = self.too_old = 0
        self.counts, self.delays, self.letters = Counter(), [], []

    def feed(self, *events):
        operations = []
        for event in events:
            if event.text is not None:
                operations += self._document(event)
            else:
                operations.append(self._label(event) if event.label else self._retraction(event))
            if event.id:
                if event.time:
                    self._tick(event)
                self._expire()
            self.fed += 1
        return [operation for operation in operations if operation]

    def drain(self):
        self.letters = []
        while self.queue:
            self._drop_oldest()
        return self.letters

    def report(self):
        buckets = Counter(
            sum(delay > 1000 * bound for bound in DELAY_BOUNDS_SECONDS) for delay in self.delays
        )
        names = "documents_seen", "documents_labelled", "corrections", "retractions", "repeats", "unmatched"
        return JoinReport(
            documents_remembered=sum(entry.parts is not None for entry in self.entries.values()),
            store_bytes=self.head - self.tail,
            labels_waiting=sum(entry.parts is None and entry.label != "" for entry in self.entries.values()),
            delay_counts=tuple(buckets[b] for b in range(len(DELAY_BOUNDS_SECONDS) + 1)),
            delay_seconds=sum(self.delays) / 1000,
            **{name: self.counts[name] for name in names},
        )

    def _document(self, event):
        parts, old = (event.title, event.text, *event.fields), self.entries.get(event.id)
        titles_only = old and old.parts and old.parts[0] and parts[0] and bool(old.parts[1]) != bool(parts[1])
        compared = 1 if titles_only else 2
        is_known = old and old.parts and is_revision(old.parts[:compared], parts[:compared])
        entry = replace(old) if is_known else Entry(event.id, event.time, served=self.fed)
        entry.has_past = bool(is_known or (old and old.parts is None))
        self.counts["documents_seen"] += not is_known
        label = event.label
        if not (is_known and titles_only and not event.text):
            entry.parts = entry.parts if entry.label else parts
            entry.document_weight = event.weight or entry.document_weight
            if self._same(label, entry.own_label) and not self._same(label, entry.label):
                label = ""
                self.counts["repeats"] += 1
            entry.own_label = event.label or entry.own_label
        learn = unlearn = None
        repeat = False
        if old and old.parts is None and old.label:
            if label:
                self._is_repeat(old, event)
            self._count_delay(event.time, old.time)
            learn, unlearn = self._teach(entry, old.label, old.weight)
        elif label and (repeat := self._is_repeat(entry, event)):
            learn, unlearn = self._repeat(entry)
        elif label:
            if is_known and not entry.ever_labelled:
                self._count_delay(entry.time, event.time)
            learn, unlearn = self._teach(entry, label, event.weight)
        if event.id:
            self._store(entry)
        if not learn or entry.parts == parts:
            return [Operation(self.fed, True, parts, learn, unlearn, entry.served, repeat)]
        return [
            Operation(self.fed, True, parts, None, None, entry.served),
            Operation(self.fed, False, entry.parts, learn, unlearn, entry.served, repeat),
        ]

    def _label(self, event):
        old = self.entries.get(event.id)
        if old and self._is_repeat(old, event):
            return old.parts and Operation(self.fed, False, old.parts, *self._repeat(old), old.served, True)
        if not old or old.parts is None:
            waiting = Entry(event.id, event.time, label=event.label, weight=event.weight)
            return self._store(replace(waiting, source=event.source, place=self.fed))
        entry = replace(old, has_past=True)
        if not entry.ever_labelled:
            self._count_delay(entry.time, event.time)
        learn, unlearn = self._teach(entry, event.label, event.weight)
        self._store(entry)
        return Operation(self.fed, False, entry.parts, learn, unlearn, entry.served)

    def _retraction(self, event):
        old = self.entries.get(event.id)
        if not old:
            return self._give_up(f"{event.source}:{self.fed}", {"id": event.id, "retract": True})
        self.counts["retractions" if old.label else "repeats"] += 1
        retracted = (old.label, old.weight, old.serial) if old.label and old.parts else old.retracted
        if old.label:
            self._store(
                replace(old, label="", source=event.source, has_past=bool(old.parts), retracted=retracted)
            )
        if not retracted:
            return None
        self.serial += 1
        return Operation(self.fed, False, old.parts, None, retracted, old.served)

    def _is_repeat(self, entry, event):
        if not entry.label:
            return False
        same = self._same(entry.label, event.label)
        self.counts["repeats" if same else "corrections"] += 1
        return same

    def _same(self, *labels):
        if not all(labels):
            return False
        one, other = (set(map(spelling_id, json.loads(x) if self.multi_label else [x])) for x in labels)
        return one == other

    def _repeat(self, entry):
        self.serial += 1
        return (entry.label, entry.weight, self.serial), (entry.label, entry.weight, entry.serial)

    def _teach(self, entry, label, weight):
        unlearn = (entry.label, entry.weight, entry.serial) if entry.label else entry.retracted
        self.serial, entry.retracted = self.serial + 1, None
        self.counts["documents_labelled"] += not entry.ever_labelled
        entry.label, entry.weight, entry.serial = label, weight or entry.document_weight or 1.0, self.serial
        entry.ever_labelled = True
        return (entry.label, entry.weight, entry.serial), unlearn

    def _count_delay(self, document_time, label_time):
        if document_time and label_time and label_time - document_time <= 3650 * 86_400_000:
            self.delays.append(max(label_time - document_time, 0))

    def _store(self, entry):
        strings = (
            entry.id,
            entry.retracted[0] if entry.retracted else entry.label,
            *(entry.parts or [entry.source, ""]),
        )
        size = 56 + (8 * self.width if entry.parts else 0) + sum(4 + len(text.encode()) for text in strings)
        self.head += size + -size % 8 + 16 * entry.has_past
        self.entries[entry.id] = entry
        self.queue.append((entry, self.head))

    def _tick(self, event):
        source = self._active_sources().get(event.source) or Source()
        self.sources[event.source] = source
        source.heard = self.ticks = self.ticks + 1
        source.run.append((event.time, self.head))
        earliest, position = min(time for time, _ in source.run), source.run[0][1]
        if len(source.run) < (1000 if 0 < source.clock < earliest - self.max_age else 8):
            return
        source.clock, source.run = earliest, []
        clocks = [each.clock for each in self._active_sources().values()]
        while self.marks and (self.marks[0][1] + self.max_age < min(clocks) or self.marks[0][0] <= self.tail):
            self.too_old = max(self.too_old, self.marks.pop(0)[0])
        mark, step = (position, max(clocks)), self.max_age // 64 + 1
        if len(self.marks) == 256 or (self.marks and self.marks[-1][1] // step == mark[1] // step):
            mark = tuple(map(max, mark, self.marks.pop()))
        self.marks.append(mark)

    def _active_sources(self):
        return {name: s for name, s in self.sources.items() if self.ticks - s.heard < self.idle_events}

    def _expire(self):
        dropped = 0
        while self.head - self.tail > self.budget or (self.tail < self.too_old and dropped < 16):
            self._drop_oldest()
            dropped += 1

    def _drop_oldest(self):
        entry, self.tail = self.queue.popleft()
        if self.entries.get(entry.id) is entry:
            del self.entries[entry.id]
            if entry.parts is None and entry.label:
                label = {"labels": json.loads(entry.label)} if self.multi_label else {"label": entry.label}
                weight = {"weight": entry.weight} if entry.weight else {}
                self._give_up(f"{entry.source}:{entry.place}", {"id": entry.id} | label | weight)

    def _give_up(self, place, payload):
        self.counts["unmatched"] += 1
        self.letters.append((place, payload))
