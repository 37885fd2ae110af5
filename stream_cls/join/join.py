"""The join: owns the log, its index and the clocks, and serves the planner's requests."""

import math
from collections.abc import Sequence

import numpy as np

from stream_cls.batch import (
    FIRST_FIELD,
    Answers,
    Bytes,
    DueAnswers,
    Events,
    Ints,
    Snapshot,
    Strings,
)
from stream_cls.distinct import distinct
from stream_cls.errors import StateError
from stream_cls.events import DeadLetter
from stream_cls.join import counters, erasure, planner, records, report
from stream_cls.join.clock import CONFIRMATION, Timekeeper, horizon
from stream_cls.join.counters import (
    HEAD,
    NOT_YET_DUE,
    OPERATIONS,
    SERIAL,
    SUBJECT,
    TAIL,
    BatchProgress,
    JoinCounters,
)
from stream_cls.join.dead_letters import DeadLetterWriter
from stream_cls.join.due import DueFinder
from stream_cls.join.fields import FieldOrder
from stream_cls.join.gather import Gatherer, recalled_bytes
from stream_cls.join.index import Index, index_of, latest_in_state, look_up, prefetch_records
from stream_cls.join.plan import Plan, Planned, Unsealed, count_answered, plan_in_place
from stream_cls.join.records import Buffer
from stream_cls.join.report import JoinReport
from stream_cls.join.revisions import MARKS
from stream_cls.join.rules import UNKNOWN, WAITING
from stream_cls.join.store import DocumentStore, read_scattered, read_window, read_windows
from stream_cls.join.taught import with_teacher
from stream_cls.join.transfer import ABSENT, adopted
from stream_cls.settings import Settings

_NO_RECORDS = Buffer.over(np.empty(0, np.uint8))
PROVISIONAL = 1 << 62  # Above every real serial.


class Join:
    """Turns events into operations. Follow each `plan` with its `remember`.

    The result depends on the order of the events alone, and not on how they are cut into batches.
    Unless `restore` is called first, the first record replaces whatever the store held.
    With `provisional`, serials count from `PROVISIONAL`, and `remember` is told what to store in their place.
    """

    def __init__(self, settings: Settings, store: DocumentStore, *, provisional: bool = False) -> None:
        self.store = store
        self._multi_label, self._width = settings.model.multi_label, settings.answer_width
        self._event_fields = settings.event_fields
        self._fields = FieldOrder(self._event_fields)
        self._gatherer = Gatherer(store, multi_label=self._multi_label, width=self._width)
        self._letters = DeadLetterWriter(settings)
        self._index, self._marks = Index.empty(), np.empty(MARKS, np.uint8)
        max_age = round(settings.join.age_limit_days * 86_400_000)
        confirm_after = math.ceil(settings.quality.confirm_after_seconds * 1000)
        self._time = Timekeeper(max_age, confirm_after, settings.join.idle_events)
        self._due = DueFinder(settings, store) if confirm_after else None
        budget = int(settings.join.max_mib * 2**20)
        self._counters = JoinCounters(
            np.zeros(4, np.int64), np.zeros(report.COUNTS, np.int64), budget, confirm_after > 0
        )
        self._counters.log[SERIAL] = PROVISIONAL if provisional else 0
        self._window, self._window_position = _NO_RECORDS, 0  # The oldest records, next to expire.
        self._written = 0  # Behind the head of the log between `plan` and `remember`.
        self._answered = 0  # Documents since the last label, which tell a model how rare its labels are.
        self._kept_from: int | None = None  # The tail of the oldest snapshot that may be restored.
        self._to_void = erasure.NO_RECORDS

    def plan(self, events: Events, sources: Strings | None = None) -> Plan:
        """Decide what the model must do, in order. `sources` gives each event's, if they are of several.

        An event gives one operation at most, or two if it is predicted and labels a remembered version.
        One more comes first if a label of the teacher's gives way.
        """
        size, ids, labels = len(events.kinds), events.ids, events.labels
        log, counts = self._counters.log, self._counters.counts
        results = np.empty(size, np.uint8), np.empty(size, np.float32), np.empty(size, np.int64)
        if planner.plan_without_ids(
            ids.starts, ids.ends, labels.starts, labels.ends, events.weights, log, counts, *results
        ):
            plan = plan_in_place(events, *results)
        else:
            plan = self._plan_with_ids(events, sources)
        plan.labellers = with_teacher(plan.labellers, plan.operations.actions)
        answered = plan.operations.answered = np.zeros(len(plan.events), np.int64)
        self._answered = count_answered(plan.operations.actions, self._answered, answered)
        return plan

    def recalled_bytes(self, events: Events) -> Ints:
        """Return for each event about how large a document it can bring back, without reading any."""
        return recalled_bytes(events, self._index)

    def states_of(self, ids: Strings) -> Bytes:
        """Return the state of each id, as `rules.py` numbers them."""
        keys, locators = np.empty((2, ids.size), np.int64)
        states = np.full(ids.size, UNKNOWN, np.uint8)
        if look_up(self._index.slots, *ids, keys, locators):
            data, offsets = read_scattered(self.store, locators[locators != 0], self._written)
            states[locators != 0] = data[offsets + records.STATE]
        return states

    def remember(self, plan: Plan, answers: Answers, serials: Ints | None = None) -> DueAnswers | None:
        """Store the plan's documents with what was served. Return any news for confirming answers.

        `answers` has a row for each operation, and `serials` a number for each that learns or unlearns.
        """
        if plan.unsealed is None:
            return None
        if answers.classes.shape != (len(plan.events), self._width):
            raise ValueError(f"expected {len(plan.events)} answers of width {self._width}")
        buffer, start, end = plan.unsealed
        if serials is not None:
            records.renumber(buffer, start, end, int(self._counters.log[SERIAL]) - len(serials) + 1, serials)
        records.seal(buffer, start, end, answers)
        if self._written == 0:
            self.store.truncate(0)
        self.store.append(buffer.data[start:end].data)
        self._written += end - start
        due = self._due.collect(plan.unsealed, self._written) if self._due else None
        plan.unsealed = None
        self._free_space()
        return due

    def drain(self) -> list[DeadLetter]:
        """Give up every waiting label, and forget all documents. For the end of a run that keeps no state."""
        self._require_remembered()
        log, letters = self._counters.log, list[DeadLetter]()
        if self._index.held[WAITING]:
            for position, window in read_windows(self.store, int(log[TAIL]), self._written):
                found = np.empty(len(window.data) // records.HEADER_BYTES, np.int64)
                count = latest_in_state(self._index.slots, window, position, WAITING, found)
                letters += (
                    self._give_up(window, at, "before the input ended") for at in found[:count].tolist()
                )
        self.clear()
        return letters

    def clear(self) -> None:
        """Forget all documents and waiting labels."""
        self._counters.log[TAIL], self._index = self._counters.log[HEAD], Index.empty()
        self._free_space()

    def adopt(self, data: bytes, fields: Sequence[str], serial_shift: int) -> None:
        """Remember documents from another join's log, which has these fields. A known id stays as it is."""
        self._require_remembered()
        self._fields = FieldOrder(self._event_fields, FieldOrder(fields, self._fields.stored).stored)
        columns = [FIRST_FIELD + fields.index(f) if f in fields else ABSENT for f in self._fields.stored]
        self._index = self._index.with_room_for(len(data) // records.HEADER_BYTES)
        parts = np.array([*range(FIRST_FIELD), *columns], np.int64)
        new = adopted(data, parts, serial_shift, self._index, self._written)
        if self._written == 0:
            self.store.truncate(0)
        self.store.append(new.data)
        self._counters.log[HEAD] = self._written = self._written + len(new)

    @property
    def extent(self) -> tuple[int, int]:
        """The positions between which its records lie."""
        return int(self._counters.log[TAIL]), self._written

    def records_from(self, position: int) -> tuple[Ints, int]:
        """Describe some records from a position on, as `erasure.records_in` does. Return where they end."""
        window = read_window(self.store, position, self._written)
        return erasure.records_in(window, position), position + len(window.data)

    def forget(self, described: Ints) -> None:
        """Forget the ids of some records, which must come with all the earlier ones of those ids.

        The records stay until `void` is called, so that an earlier snapshot can still be restored.
        """
        self._require_remembered()
        erasure.forget_records(self._index, described)
        self._to_void = np.concatenate((self._to_void, described))

    def void(self) -> None:
        """Write over the records that were forgotten."""
        for position, size, *_ in self._to_void.tolist():
            self.store.overwrite(position, erasure.void_record(size))
        self._to_void, self._window, self._window_position = erasure.NO_RECORDS, _NO_RECORDS, 0

    def report(self) -> JoinReport:
        tail, head, *_ = self._counters.log.tolist()
        return JoinReport.of(self._index.held.tolist(), head - tail, self._counters.counts.tolist())

    def snapshot(self) -> Snapshot:
        """Return positions, clocks and counts as plain values. Call `store.sync` before saving them.

        The store keeps what this snapshot needs until `release` is given a later one.
        """
        self._require_remembered()
        tail, head, serial, not_yet_due = self._counters.log.tolist()
        if self._kept_from is None:
            self._kept_from = tail
        return {
            "format": records.FORMAT,
            "multi_label": self._multi_label,
            "fields": list(self._fields.stored),
            "tail": tail,
            "head": head,
            "serial": serial,
            "answered": self._answered,
            "held": self._index.held.tolist(),
            "counts": self._counters.counts.tolist(),
            "time": self._time.snapshot(),
            **({"not_yet_due": not_yet_due} if self._due else {}),
            **({"to_void": self._to_void.tolist()} if len(self._to_void) else {}),
        }

    def restore(self, snapshot: Snapshot) -> None:
        """Rebuild the index from the snapshot's part of the log, then cut off what was written later."""
        if snapshot["format"] > records.FORMAT:
            raise StateError(
                f"the remembered documents are in format {snapshot['format']}, "
                f"but this version reads up to format {records.FORMAT}"
            )
        if snapshot["multi_label"] != self._multi_label:
            raise StateError("the documents were remembered with another value of model.multi_label")
        tail, head = snapshot["tail"], snapshot["head"]
        self._to_void = np.array(snapshot.get("to_void", ()), np.int64).reshape(-1, 4)
        self.void()
        index = index_of(read_windows(self.store, tail, head), snapshot["held"])
        self.store.truncate(head)
        self._index, self._written, self._kept_from = index, head, 0
        self._window, self._window_position = _NO_RECORDS, 0
        self._fields = FieldOrder(self._event_fields, snapshot["fields"])
        self._counters.log[[TAIL, HEAD, SERIAL]] = tail, head, snapshot["serial"]
        # Answers from before confirming was turned on never fall due.
        self._counters.log[NOT_YET_DUE] = snapshot.get("not_yet_due", int(head))
        self._counters.counts[:] = snapshot["counts"]
        self._time.restore(snapshot["time"])
        self._answered = snapshot.get("answered", 0)

    def release(self, oldest: Snapshot | None) -> None:
        """Free the space that only snapshots before `oldest` need. None says that no snapshot is kept."""
        self._kept_from = None if oldest is None else oldest["tail"]
        self._free_space()

    def _plan_with_ids(self, events: Events, sources: Strings | None) -> Plan:
        self._require_remembered()
        documents = self._fields.to_stored(events.documents)
        size, parts = documents.starts.shape
        self._index = self._index.with_room_for(size)
        if sources is None:
            names, codes = [events.source], np.zeros(size, np.int64)
            sources = Strings.of([events.source.encode(errors="replace").decode()]).take(codes)
        else:
            names, codes = distinct(sources)
        incoming, buffer, start = self._gatherer.gather(
            events, documents, sources, self._index, self._written, self._time.rows_of(names)[codes]
        )
        cursor = np.zeros(counters.CURSOR_SIZE, np.int64)
        spans = np.empty((records.FIRST_PART + parts, 2), np.int64)
        progress = BatchProgress(cursor, spans, self._marks, self._written, start)
        planned, letters, refused = Planned.blank(3 * size, parts, self._width), [], {}
        while True:
            state = self._window, self._window_position, self._index, self._time.clocks, self._counters
            pause = planner.plan_events(incoming, buffer, *state, progress, planned)
            subject = int(cursor[SUBJECT])
            unsealed = Unsealed(buffer, start, start + int(self._counters.log[HEAD]) - self._written)
            match pause:
                case counters.NEEDS_ROOM:
                    buffer = Buffer.over(np.empty(2 * (unsealed.end + subject), np.uint8))
                    buffer.data[: unsealed.end] = unsealed.buffer.data[: unsealed.end]
                case counters.NEEDS_WINDOW:
                    self._move_window(unsealed)
                case counters.ANSWERS_DUE:
                    self._note_due(unsealed)
                case counters.LABEL_EXPIRED:
                    letters.append(self._give_up(self._window, subject, "before the label expired"))
                case counters.LABEL_DISPLACED:
                    letters.append(self._give_up(buffer, subject, "before another id took its place"))
                case counters.NOTHING_TO_RETRACT if events.erasures is not None and events.erasures[subject]:
                    pass  # It is not there, as was asked.
                case counters.NOTHING_TO_RETRACT:
                    self._counters.counts[report.UNMATCHED] += 1
                    letters.append(self._letters.for_retraction(events, subject, names[codes[subject]]))
                case counters.FORGOTTEN | counters.LABEL_STANDS:  # Nothing is lost with these.
                    refused[subject] = pause
                case counters.TEXT_CHANGED | counters.LABEL_CHANGED:
                    why = "was edited" if pause == counters.TEXT_CHANGED else "was given another label"
                    letters.append(self._letters.for_stale(events, subject, names[codes[subject]], why))
                    refused[subject] = pause
                case _:
                    break
        plan = planned.plan(buffer.data, cursor[OPERATIONS])
        plan.operations.documents = self._fields.from_stored(plan.operations.documents)
        plan.refused, plan.dead_letters, plan.unsealed = refused, letters, unsealed
        return plan

    def _move_window(self, unsealed: Unsealed) -> None:
        tail = self._window_position = int(self._counters.log[TAIL])
        if tail < self._written:
            self._window = read_window(self.store, tail, self._written)
        else:
            buffer, start, end = unsealed
            self._window = Buffer.over(buffer.data[start + tail - self._written : end].copy())
        prefetch_records(self._index.slots, self._window)

    def _note_due(self, unsealed: Unsealed) -> None:
        """Documents that were forgotten before their time are left out, with a label or without."""
        assert self._due
        log, written = self._counters.log, self._written
        start, end = int(max(log[NOT_YET_DUE], log[TAIL])), horizon(self._time.clocks, CONFIRMATION)
        for position, window in read_windows(self.store, start, min(end, written)):
            self._due.note(self._index, window, position)
        if (start := max(start, written)) < end:
            new = unsealed.buffer.data[unsealed.start :]
            self._due.note(self._index, Buffer.over(new[start - written : end - written]), start)
        log[NOT_YET_DUE] = end

    def _give_up(self, buffer: Buffer, record: int, why: str) -> DeadLetter:
        self._counters.counts[report.UNMATCHED] += 1
        return self._letters.for_label(buffer, record, why)

    def _free_space(self) -> None:
        tail = min(int(self._counters.log[TAIL]), self._written)
        self.store.release(tail if self._kept_from is None else min(tail, self._kept_from))

    def _require_remembered(self) -> None:
        if self._written != self._counters.log[HEAD]:
            raise RuntimeError("the last plan was not remembered, so the join must be restored")
