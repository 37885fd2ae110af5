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

from stream_cls.batch import LEARN, DueAnswers, Events, Records, Snapshot
from stream_cls.decide.decisions import Decisions
from stream_cls.decode import Decoder
from stream_cls.engine import Learner, Outcome, warm_up
from stream_cls.engine.compatibility import describe
from stream_cls.errors import SettingsError
from stream_cls.events import DeadLetter
from stream_cls.group import joining
from stream_cls.group.due import entries_of
from stream_cls.group.engine import GroupEngine
from stream_cls.group.entries import Example, Examples, first_place
from stream_cls.group.lanes import Lanes
from stream_cls.group.ledger import GroupLedger
from stream_cls.group.log import ExamplesLog
from stream_cls.group.membership import Membership
from stream_cls.group.orders import Address
from stream_cls.group.replica import Lessons, Replica
from stream_cls.group.rounds import rounds_of
from stream_cls.group.shared import SharedCheckpoints
from stream_cls.group.topics import Topics, prepare_topics
from stream_cls.settings import Settings
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka.address import parse_topic
from stream_cls.streams.kafka.budget import count_within
from stream_cls.streams.kafka.client import Assignment, client_for
from stream_cls.streams.kafka.merge import sizes_of
from stream_cls.streams.kafka.source import KafkaSource
from stream_cls.worker import Job, Worker
from stream_cls.worker.loop import READ_SECONDS
from stream_cls.worker.patience import Stopped

log = logging.getLogger(__name__)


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
        for topic in (self._topics.examples, self._topics.documents):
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
        self._client = client = client_for(self._input.servers, settings.kafka_for_reading)
        self._outbox = self._streams.outboxes[self._input.servers]
        self._outbox.transactional_id, source.group = f"{self._name}-{self._author}", self._name
        self._own_checkpoint = self._stored | {"engine": learned} if learned else None
        self._shared = SharedCheckpoints(self._name, settings.group) if settings.group.checkpoints else None
        self._partitions, self._saved_offset, self._saved_durably = 0, 0, False
        self._refused: list[DeadLetter] = []
        self._batch_bytes = 0  # Of the batch in hand, with the documents that it brings back.
        self._failure: str | None = None  # Of the last batch, until another has got through.

        lanes = Lanes(directory.documents_path)
        self.engine, self._decoder = GroupEngine(settings, lanes), Decoder(settings)
        self._examples = ExamplesLog(client, self._topics.examples, self._patience)
        self._replica = Replica(self._examples, self.lock)
        self._replica.on_learner, self._replica.on_lessons = self._adopt, self._learned
        self._committer = GroupLedger(
            client, self._topics.documents, source, self._outbox, lanes, self._patience
        )
        self._membership = Membership(client, self._name, self.job.topics, settings)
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
            replica.catch_up(persist(partial(joining.found, self._examples, self.job, self._configure)) + 1)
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
        self.status.lag = self._inputs.lag() | self._replica.reader.lag()

    def _fetch(self) -> Sequence[Records]:
        """Read the input, and then learn, so that the answers come from the latest model."""
        assignment = self._patience.persist(self._membership.current)
        fetched: Sequence[Records] = ()
        if assignment is None:
            self._committer.assignment = None
            time.sleep(READ_SECONDS / 5)
        else:
            if assignment is not self._committer.assignment:
                self._take_over(assignment)
            fetched = self._patience.persist(partial(self._inputs.read, READ_SECONDS, self._budget.bytes))
        if self._replica.follow(lambda: not self._patience.stopping) or fetched:
            self._checkpoints.note_change()
        return fetched

    def _take_over(self, assignment: Assignment) -> None:
        self._committer.assignment = None
        if max(assignment.numbers, default=0) >= self._partitions:
            self._patience.persist(self._prepare_topics)
        assert self._replica.place
        settings, before = self.settings, set(self.engine.join.owned)
        self._committer.take_over(assignment, self._partitions, self._replica.place.origin, settings)
        self._replica.catch_up()  # At least as far as any earlier owner, so that no version falls.
        self._checkpoints.note_change()
        if self.status.unready or before != assignment.numbers:
            numbers = ", ".join(map(str, sorted(assignment.numbers))) or "none"
            log.info("in the group %s, this worker's partitions are: %s", self._name, numbers)
        self.status.unready = self._failure

    def _serve(self, fetched: Sequence[Records], read_at: float) -> None:
        done: list[tuple[Events, list[DeadLetter], Outcome]] = []
        left: list[Records] = []
        self._batch_bytes = 0
        for runs in rounds_of(fetched):
            answered = []
            for run in runs:
                if left or self._batch_bytes >= self._budget.bytes:
                    left.append(run)
                    continue
                records, events, invalid = self._admit(run)
                if records is not run:
                    left.append(run.take(slice(len(records.places), None)))
                with self.lock:
                    outcome = self.engine.answer(events, records.partition)
                self._publish(records, invalid, outcome)
                self._committer.has_read(records)
                answered.append((records.partition, events, outcome))
                done.append((events, invalid, outcome))
            self._send_due(self.engine.teach(answered, self._send))
        self._inputs.put_back(left)
        refused, self._refused = self._refused, []
        self._write_letters(refused)
        self._commit(read_at, sum(outcome.predictions.size for _, _, outcome in done))
        self._count_letters(refused)
        for batch in done:
            self._count(*batch)
        self._budget.succeeded(self._batch_bytes, time.monotonic() - read_at)
        if self._failure and (fetched or self._patience.persist(self._inputs.is_drained)):
            self.status.unready = self._failure = None

    def _admit(self, run: Records) -> tuple[Records, Events, list[DeadLetter]]:
        """Decode as much as the budget has room for. A label's document goes into the transaction too."""
        events, invalid = self._decoder.decode(run)
        sizes = sizes_of(run)
        sizes[events.records] += self.engine.join.owned[run.partition].join.recalled_bytes(events)
        count = count_within(sizes, self._budget.bytes - self._batch_bytes)
        self._batch_bytes += int(sizes[:count].sum())
        if count == len(sizes):
            return run, events, invalid
        records = run.take(slice(count))
        return records, *self._decoder.decode(records)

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
        for row, label in decisions.refused:
            if own[row]:
                n = int(np.searchsorted(np.cumsum(sizes), row, "right"))
                (offset, entry), source = lessons[n], str(self._examples.partition)
                self._refused.append(self.engine.refuse(entry, row - sum(sizes[:n]), label, source, offset))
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
        self._partitions = prepare_topics(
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
