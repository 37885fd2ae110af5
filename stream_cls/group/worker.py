"""A worker of a group: it answers for its own partitions, and learns from the examples topic alone."""

import contextlib
import dataclasses
import logging
import secrets
import time
from collections.abc import Callable, Sequence
from functools import partial

import msgspec
import numpy as np

from stream_cls.batch import LABEL_ACTIONS, LEARN, DueAnswers, Events, Records, Snapshot
from stream_cls.decide.decisions import Decisions
from stream_cls.decode import Decoder
from stream_cls.engine import Learner, Outcome, warm_up
from stream_cls.errors import SettingsError
from stream_cls.events import DeadLetter
from stream_cls.group import joining
from stream_cls.group.due import entries_of
from stream_cls.group.engine import GroupEngine, Matched
from stream_cls.group.entries import Example, Examples, Reported, first_place
from stream_cls.group.handover import hand_over
from stream_cls.group.lanes import Lanes
from stream_cls.group.ledger import GroupLedger
from stream_cls.group.log import HELD_UP_SECONDS, ExamplesLog
from stream_cls.group.membership import Membership
from stream_cls.group.orders import Address
from stream_cls.group.rejected import next_letters
from stream_cls.group.repartition import Run
from stream_cls.group.replica import Lessons, Replica
from stream_cls.group.shared import SharedCheckpoints
from stream_cls.group.topics import Topics, prepare_topics
from stream_cls.settings import Settings
from stream_cls.settings.stored import describe
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka.address import parse_topic
from stream_cls.streams.kafka.client import Assignment, Partition, client_for
from stream_cls.streams.kafka.merge import by_source, sizes_of
from stream_cls.streams.kafka.sink import Parcel
from stream_cls.streams.kafka.source import KafkaSource
from stream_cls.worker import Job, Worker
from stream_cls.worker.loop import READ_SECONDS
from stream_cls.worker.patience import Stopped

log = logging.getLogger(__name__)

_BRIEFLY_SECONDS = READ_SECONDS / 5


class GroupWorker(Worker):
    """Runs a job that has a `group`, and is used like a `Worker`."""

    engine: GroupEngine
    _committer: GroupLedger

    def __init__(self, job: Job, settings: Settings | Callable[[Settings], Settings]) -> None:
        assert job.group
        self._name, self._topics, self._input = job.group, Topics.of(job.group), parse_topic(job.inputs[0])
        own_dead_letters = str(self._input._replace(name=self._topics.dead_letters))
        job = dataclasses.replace(job, dead_letter=job.dead_letter or own_dead_letters)
        self._makes_dead_letters = job.dead_letter == own_dead_letters
        for topic in (self._topics.examples, self._topics.documents, self._topics.repartition):
            if topic in (
                parse_topic(a).name for a in (*job.inputs, job.output, job.dead_letter, job.review) if a
            ):
                raise SettingsError(f"the topic {topic} is the group's own, and cannot be an input or a sink")
        super().__init__(job, settings)

    def _assemble(self, learned: Snapshot | None, resources: contextlib.ExitStack) -> None:
        settings, directory, source = self.settings, self._checkpoints.directory, self.source
        assert directory and isinstance(source, KafkaSource)
        if settings.kafka.guarantee != "exactly_once" or settings.kafka.name not in ("", self._name):
            raise SettingsError("kafka.guarantee and kafka.name cannot be set with --group")
        self._author, self._inputs = secrets.token_hex(8), source
        kafka = msgspec.structs.replace(settings.kafka_for_reading, name=self._name)
        self._client = client = client_for(self._input.servers, kafka)
        self._outbox = self._streams.outboxes[self._input.servers]
        self._outbox.transactional_id, source.group = f"{self._name}-{self._author}", self._name
        self._own_checkpoint = self._stored | {"engine": learned} if learned else None
        self._shared = SharedCheckpoints(self._name, settings.group) if settings.group.checkpoints else None
        self._lane_count, self._saved_offset, self._saved_durably = 0, 0, False
        self._outbox.topics.add(self._topics.repartition)
        self._received_bytes, self._next_time = 0, 0.0
        self._restoring_since: float | None = None
        self._batch_bytes = 0  # Of the largest step of the batch in hand.
        self._failure: str | None = None  # Of the last batch, until another has got through.

        lanes = Lanes(directory.documents_path)
        self.engine, self._decoder = GroupEngine(settings, lanes), Decoder(settings)
        self._examples = ExamplesLog(client, self._topics.examples, self._patience)
        self._replica = Replica(self._examples, self.lock)
        self._replica.on_learner, self._replica.on_lessons = self._adopt, self._learned
        self._committer = GroupLedger(client, self._topics, source, self._outbox, lanes, self._patience)
        self._membership = Membership(client, self._name, [self._topics.repartition], settings)
        for part in (lanes, self._replica, self._committer, self._membership):
            resources.callback(part.close)

    def _start(self) -> None:
        persist, replica = self._patience.persist, self._replica
        persist(self._prepare_topics)
        self.status.unready = "catching up"
        joining.open_latest(replica, self._own_checkpoint, self._shared)
        self._own_checkpoint = None
        replica.catch_up()
        self._streams.warn_of_topics(blank=not (replica.place or self.settings.group.initial_state))
        if not replica.place:
            send = partial(hand_over, self._client, self._topics.repartition)
            found = partial(joining.found, self._examples, self.job, self._configure, self._lane_count, send)
            replica.catch_up(persist(found) + 1)
        persist(partial(joining.agree, replica, self._examples, self.job, self._configure))
        own = persist(partial(joining.recall_and_share, replica, self._examples, self._configure))
        with self.lock:
            self.settings = msgspec.structs.replace(self.settings, input=own.input, join=own.join)
            self._decoder = Decoder(self.settings)
            self.engine.adopt(self.engine.learner, self.settings)
        assert self._checkpoints.directory
        Address(self._name, self._input.servers, self.settings.kafka).write(self._checkpoints.directory.path)
        warm_up(self.settings)
        self._caught_up()
        self._save(clean=False)
        self._release(wait=True)
        persist(self._outbox.connect)
        self.status.unready = "joining the group"

    def _turn(self) -> None:
        try:
            fetched = self._fetch()
        except Stopped:
            if self._replica.midway:
                raise
            return  # Nothing is in hand, so this can still be a clean stop.
        read_at, assignment = time.monotonic(), self._committer.assignment
        if assignment is None:
            self._commit(read_at, 0)
            return
        try:
            with self._membership.holding(assignment) as held:
                if held:
                    self._serve(fetched, read_at)
        except Outage as outage:
            log.warning(
                "a batch was not committed, so its partitions go back to their last commit: %s", outage
            )
            self.status.failed_commits += 1
            self.status.unready = self._failure = f"a batch was not committed: {outage}"
            if self._batch_bytes:
                self._budget.failed(self._batch_bytes)
            self._committer.abandon()
        self.status.lag = self._inputs.lag() | self._committer.lag() | self._replica.reader.lag()

    def _fetch(self) -> Sequence[Records]:
        """Read the input, and then learn, so that the answers come from the latest model."""
        assignment = self._patience.persist(self._membership.current)
        fetched: Sequence[Records] = ()
        if assignment is None:
            self._committer.assignment = None
            time.sleep(_BRIEFLY_SECONDS)
        else:
            if assignment is not self._committer.assignment:
                self._take_over(assignment)
            fetched = self._exchange()
        if self._replica.follow(lambda: not self._patience.stopping) or fetched or self._received_bytes:
            self._checkpoints.note_change()
        return fetched

    def _exchange(self) -> Sequence[Records]:
        """Read from the other workers and from the input, unless there is enough in hand."""
        persist, repartitioner = self._patience.persist, self._committer.repartitioner
        self._received_bytes = 0 if repartitioner.has_due else self._committer.receive(self._budget.bytes)
        self._note_restoring()
        wait = _BRIEFLY_SECONDS if repartitioner.is_waiting or self._received_bytes else READ_SECONDS
        fetched: Sequence[Records] = ()
        if repartitioner.takes_input():
            fetched = persist(partial(self._inputs.read, wait, self._budget.bytes))
        else:  # The watermark must still show what has arrived.
            self._inputs.put_back(persist(partial(self._inputs.read, 0, 1)))
            if not (repartitioner.has_due or self._received_bytes):
                time.sleep(_BRIEFLY_SECONDS)
        self._next_time = persist(self._inputs.next_time)
        return fetched

    def _take_over(self, assignment: Assignment) -> None:
        self._committer.assignment = None
        if max(assignment.numbers, default=0) >= self._lane_count:
            self._patience.persist(self._prepare_topics)
        assert self._replica.place
        settings, before = self.settings, set(self.engine.join.owned)
        self._committer.take_over(assignment, self._lane_count, self._replica.place.origin, settings)
        self._replica.catch_up()  # At least as far as any earlier owner, so that no version falls.
        self._checkpoints.note_change()
        if self.status.unready or before != assignment.numbers:
            numbers = ", ".join(map(str, sorted(assignment.numbers))) or "none"
            log.info("in the group %s, this worker's partitions are: %s", self._name, numbers)
        self._restoring_since = time.monotonic()

    def _note_restoring(self) -> None:
        """A rebalance leaves a ready worker ready, unless it is held up for long."""
        if self._restoring_since is None:
            return
        if self._committer.repartitioner.is_restored:
            self.status.unready, self._restoring_since = self._failure, None
        elif time.monotonic() > self._restoring_since + HELD_UP_SECONDS:
            self.status.unready, self._restoring_since = (
                f"reading {self._topics.repartition}",
                time.monotonic(),
            )
            log.warning(
                "still reading %s; if its lag does not fall, look for an open transaction with "
                "kafka-transactions.sh find-hanging",
                self._topics.repartition,
            )

    def _serve(self, fetched: Sequence[Records], read_at: float) -> None:
        self._batch_bytes = max(self._received_bytes, sum(int(sizes_of(run).sum()) for run in fetched))
        runs = by_source(fetched)
        answered = [self._answer(run) for run in runs]
        served = [
            (run.partition, events, outcome.decisions.answers)
            for run, (events, _, outcome) in zip(runs, answered, strict=True)
        ]
        matched = self._join(served)
        letters = [
            *(letter for each in matched for letter in each.plan.dead_letters),
            *self._report_rejected(),
        ]
        self._write_letters(letters)
        self._commit(read_at, sum(outcome.predictions.size for _, _, outcome in answered))
        for batch in answered:
            self._count(*batch)
        self._count_letters(letters)
        self._show(matched)
        self._budget.succeeded(self._batch_bytes, time.monotonic() - read_at)
        if self._failure and self._restoring_since is None and (fetched or matched or self._is_idle()):
            self.status.unready = self._failure = None

    def _is_idle(self) -> bool:
        return not self._committer.repartitioner.is_waiting and self._patience.persist(
            self._inputs.is_drained
        )

    def _answer(self, records: Records) -> tuple[Events, list[DeadLetter], Outcome]:
        events, invalid = self._decoder.decode(records)
        with self.lock:
            outcome = self.engine.answer(events)
        self._publish(records, invalid, outcome)
        self._committer.has_read(records)
        return events, invalid, outcome

    def _join(self, served: Sequence[Run]) -> list[Matched]:
        """Send events to their lanes, and join those whose turn has come in this worker's."""
        repartitioner, topic = self._committer.repartitioner, self._topics.repartition
        for lane, value in repartitioner.route(served, self._next_time, time.time_ns() // 10**6):
            self._outbox.add(Parcel(topic, lane, [None], [value]))
        taken, size = repartitioner.take(self._budget.bytes)
        self._batch_bytes = max(self._batch_bytes, size)
        with self.lock:
            matched = [self.engine.match(events, lane) for lane, events in taken.items()]
        self._send_due(self.engine.teach(matched, self._send))
        repartitioner.write_waiting(
            lambda waiting: self._outbox.append([(Partition(topic, n), None, value) for n, value in waiting])
        )
        return matched

    def _show(self, matched: Sequence[Matched]) -> None:
        for each in matched:
            if (each.plan.operations.actions & LABEL_ACTIONS).any():
                with self.lock:
                    outcome = self.engine.outcome_of(each)
                for observer in self.observers:
                    observer(each.events, outcome)

    def _report_rejected(self) -> list[DeadLetter]:
        """The owner of lane 0 writes these letters, and commits with them how far it has come."""
        if not (lane := self.engine.join.owned.get(0)):
            return []
        partition, rejected = self._examples.partition, self._replica.rejected
        letters, end = next_letters(
            rejected, lane.reported, self._budget.bytes, self.settings, str(partition)
        )
        if letters:
            lane.reported, lane.stale = end, True
            self._batch_bytes = max(self._batch_bytes, sum(len(letter.payload) for letter in letters))
            self._outbox.append([(partition, None, msgspec.json.encode(Reported(end)))])
        return letters

    def _finish(self) -> None:
        self._committer.assignment = None
        super()._finish()

    def _send(self, examples: list[Example]) -> int:
        entry = Examples(self._author, list(self.settings.event_fields), examples)
        [offset] = self._outbox.append([(self._examples.partition, None, msgspec.json.encode(entry))])
        return first_place(offset)

    def _send_due(self, news: Sequence[DueAnswers]) -> None:
        if values := [msgspec.json.encode(entry) for due in news for entry in entries_of(due)]:
            self._outbox.append([(self._examples.partition, None, value) for value in values])

    def _learned(self, lessons: Lessons, decisions: Decisions) -> None:
        """Every worker learns every example, and the one that sent it counts it."""
        sizes = [len(entry.examples) for _, entry in lessons]
        own = np.repeat([entry.author == self._author for _, entry in lessons], sizes)
        if decisions.learned:
            self.status.learned += int(np.count_nonzero(decisions.actions[own] & LEARN))
        for notice in decisions.notices if self.status.unready is None else ():
            log.warning("%s", notice)

    def _adopt(self, learner: Learner) -> None:
        """The log decides the settings that bear on predictions, and the worker has its own for the rest."""
        sections = {name: getattr(learner.settings, name) for name in describe(learner.settings)}
        settings = msgspec.structs.replace(self.settings, **sections)
        self.engine.adopt(learner, settings)
        # The client was made before it was known whether the group has an encoder.
        most = settings.kafka_for_reading.consumer_options.get("max_poll_records")
        self._inputs.most_records = int(most) if most else None
        if settings != self.settings:
            self.settings, self._decoder, self._committer.assignment = settings, Decoder(settings), None
            for lane in self.engine.join.owned.values():
                lane.stale = True

    def _prepare_topics(self) -> None:
        self._lane_count = prepare_topics(
            self._client,
            self._name,
            self.job.topics,
            self.settings.group,
            dead_letters=self._makes_dead_letters,
        )

    def _checkpoint(self) -> Snapshot:
        self._saved_offset, self._saved_durably = self._replica.reader.offset, False
        return self._replica.snapshot()

    def _release(self, *, wait: bool) -> None:
        directory, settled = self._checkpoints.directory, self._checkpoints.settle(wait=wait)
        if self._patience.stopping:
            return
        if settled:
            self._saved_durably = True
            self._committer.trim()
        # Offered at every turn, since a group that falls idle writes no later checkpoint.
        if self._shared and directory and self._saved_durably and 0 in self.engine.join.owned:
            self._shared.offer(directory.newest_path, self._saved_offset)
