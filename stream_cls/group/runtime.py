"""The runtime of a worker in a group: it answers for its partitions, and learns from the examples topic."""

import contextlib
import logging
import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from stream_cls.batch import (
    LEARN,
    Records,
)
from stream_cls.decide.decider import Decisions
from stream_cls.decode import Decoder
from stream_cls.engine import Learner, warm_up
from stream_cls.engine.engine import answer
from stream_cls.engine.output import Output
from stream_cls.engine.review_queue import Claim, ReviewQueue
from stream_cls.events import DeadLetter
from stream_cls.examples_log.erased_letters import without_erased
from stream_cls.group import bootstrap
from stream_cls.group.address import Address
from stream_cls.group.committer import GroupCommitter
from stream_cls.group.entries import (
    EXAMPLES_PER_ENTRY,
    FORMAT,
    Entry,
    Erasure,
    Example,
    Examples,
    Reconfiguration,
    Reported,
    first_place,
)
from stream_cls.group.examples import entries_of
from stream_cls.group.examples_topic import HELD_UP_SECONDS, ExamplesTopic
from stream_cls.group.handover import hand_over
from stream_cls.group.history import HistoryGate
from stream_cls.group.keeper import GroupKeeper
from stream_cls.group.limits import TopicLimits
from stream_cls.group.log import TopicLog
from stream_cls.group.membership import Membership
from stream_cls.group.rejected import next_letters
from stream_cls.group.repartition import Run, warm_up_kernels
from stream_cls.group.replica import Entries, Replica
from stream_cls.group.replies import SharedReplies
from stream_cls.group.reviews import SharedReviews
from stream_cls.group.shared import SharedCheckpoints
from stream_cls.group.tasks import Joined, Tasks
from stream_cls.group.topics import Topics, prepare_topics, with_own_topics
from stream_cls.join import JoinReport
from stream_cls.settings import Settings
from stream_cls.settings.reloading import overruling
from stream_cls.settings.section import Scope
from stream_cls.settings.stored import OF_MODEL, Configure, describe, settings_from, with_values
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka.client import Assignment, Partition
from stream_cls.streams.kafka.cluster import client_for, parse_topic
from stream_cls.streams.kafka.merge import by_source, sizes_of
from stream_cls.streams.kafka.sink import ProduceBatch
from stream_cls.streams.kafka.source import KafkaSource
from stream_cls.teacher.recall import with_replies
from stream_cls.wall_clock import now_ms
from stream_cls.worker import Job, Worker
from stream_cls.worker.committer import require_committable
from stream_cls.worker.history import withheld
from stream_cls.worker.publisher import Processed
from stream_cls.worker.retry import Stopped
from stream_cls.worker.runtime import READ_SECONDS, Batch, Context
from stream_cls.worker.status import Phase

if TYPE_CHECKING:
    from stream_cls.worker.teaching import Teaching

log = logging.getLogger(__name__)

_BRIEFLY_SECONDS = READ_SECONDS / 5


@dataclass
class _Work:
    """The batch in hand."""

    answered: list[Processed] = field(default_factory=list)
    joined: list[Joined] = field(default_factory=list)
    letters: list[DeadLetter] = field(default_factory=list)
    size: int = 0  # In bytes, of its largest step.


def group_worker(job: Job, settings: Settings | Configure) -> Worker:
    """Return a worker for a job that has a `group`."""
    assert job.group
    return Worker(with_own_topics(job), settings, GroupRuntime)


class GroupRuntime:
    def __init__(self, context: Context, settings: Settings, stored: Checkpoint | None) -> None:
        job, directory, source = context.job, context.checkpoints.directory, context.streams.source
        assert job.group and directory and isinstance(source, KafkaSource)
        require_committable(job, settings.kafka)
        self._context, self._directory, self._stored = context, directory, stored
        self._status, self._retry, self._budget = context.status, context.retry, context.budget
        self._name, self._topics, self._author = job.group, Topics.of(job.group), secrets.token_hex(8)
        self._servers, self._inputs = parse_topic(job.inputs[0]).servers, source
        kafka = msgspec.structs.replace(settings.kafka_for_reading, name=self._name)
        self._client = client = client_for(self._servers, kafka)
        self._outbox = context.streams.outboxes[self._servers]
        self._outbox.transactional_id, source.group = f"{self._name}-{self._author}", self._name
        self._outbox.topics.add(self._topics.repartition)
        self._shared = SharedCheckpoints(self._name, settings.group) if settings.group.checkpoints else None
        self._task_count, self._saved_offset, self._saved_durably = 0, 0, False
        self._received_bytes, self._next_time = 0, 0.0
        self._restoring_since: float | None = None
        self._failure: str | None = None  # Of the last batch, until another has got through.
        self._work, self._history = _Work(), HistoryGate(source)
        self._remembered: object = None

        self.learner = Learner(settings)  # Blank, until the replica has the group's.
        self._use(settings)
        self.tasks = Tasks(directory.documents_path)
        self._examples = ExamplesTopic(client, self._topics.examples, self._retry)
        self._replica = Replica(self._examples, context.lock)
        self._reviews = SharedReviews(client, self._examples.partition, self._replica)
        self._replica.on_learner, self._replica.on_learned = self._adopt, self._learned
        self.committer = GroupCommitter(client, self._topics, source, self._outbox, self.tasks, self._retry)
        self._membership = Membership(client, self._name, [self._topics.repartition], settings)
        parts = self._examples, self._replica, self.tasks, self.committer, self._shared
        self._keeper = GroupKeeper(client, self._topics, *parts, self._retry, lambda: self.settings)
        for part in (
            self.tasks,
            self._replica,
            self.committer,
            self._membership,
            self._keeper,
            self._reviews,
        ):
            context.resources.callback(part.close)
        self._teaching: Teaching | None = None
        if settings.teacher.url:
            from stream_cls.worker import teaching

            replies = SharedReplies(client, self._examples.partition, self._replica, self._retry)
            context.resources.callback(replies.close)
            self._teaching = teaching.Teaching(context, settings, replies, None)
            self._teaching.meanwhile = self._follow  # Reviewers' claims wait for that.

    @property
    def reviews(self) -> ReviewQueue:
        return self._replica.reviews

    def claim(self, claim: Claim) -> None:
        self._reviews.claim(claim)

    def join_report(self) -> JoinReport:
        return self.tasks.report()

    def recover(self) -> None:
        retry, replica, examples = self._retry.call, self._replica, self._examples
        job, configure = self._context.job, self._context.configure
        retry(self._prepare_topics)
        self._status.phase = Phase.CATCHING_UP
        bootstrap.open_latest(replica, self._stored, self._shared)
        self._stored = None
        replica.catch_up()
        self._context.streams.warn_of_topics(
            blank=not (replica.position or self.settings.group.initial_state)
        )
        if not replica.position:
            send = partial(hand_over, self._client, self._topics.repartition)
            replica.catch_up(
                retry(partial(bootstrap.found, examples, job, configure, self._task_count, send)) + 1
            )
        assert replica.position
        superseded, is_upgrade = self.learner.superseded, replica.position.format < FORMAT
        retry(partial(bootstrap.agree, replica, examples, job, overruling(configure, superseded)))
        if is_upgrade:
            retry(partial(bootstrap.share_model, replica, examples))
        configure = overruling(configure, superseded, quiet=True)
        own = retry(partial(bootstrap.recall_and_share, replica, examples, configure))
        with self._context.lock:
            self._use(with_values(self.settings, own, Scope.STREAM))
        self._limits.require_retention(self.settings)
        Address(self._name, self._servers, self.settings.kafka).write(self._directory.path)
        if self._teaching:
            self._teaching.cascade.read(self.learner, TopicLog(examples, replica))
            replica.on_operations = self._teaching.cascade.observe
        warm_up(self.settings)
        warm_up_kernels()

    def begin(self) -> None:
        self._status.phase = Phase.JOINING
        self._retry.call(self._outbox.connect)

    def poll(self) -> Batch | None:
        try:
            fetched = self._fetch()
        except Stopped:
            if self._replica.midway:
                raise
            return None
        self._follow_mappings()
        for records in fetched:  # Here an outage of the registry holds up no rebalance.
            self._retry.call(partial(self._decoder.fetch_schemas, records))
        return fetched

    def consult(self, batch: Batch) -> Batch:
        """No rebalance waits for this. The partitions' next owner finds the replies in the examples topic."""
        if not (self._teaching and self.committer.assignment):
            return batch
        covered = self._teaching.round_of(self.learner, self._decoder, batch)
        if self._replica.midway:
            raise Stopped
        if batch:
            self._next_time = self._retry.call(self._inputs.next_time)
        return covered

    @contextlib.contextmanager
    def transaction(self, batch: Batch) -> Iterator[None]:
        """A rebalance waits for it. If one has begun, the batch is left to whoever gets its partitions."""
        began, assignment, self._work = time.monotonic(), self.committer.assignment, _Work()
        try:
            with self._membership.holding(assignment) as held:
                if not held:
                    self.committer.assignment = None
                yield
        except Outage as outage:
            self._abandon(outage)
        else:
            if self.committer.assignment:
                self._count(self._work, bool(batch), time.monotonic() - began)
        if assignment:
            self._status.lag = self._inputs.lag() | self.committer.lag() | self._replica.reader.lag()

    def process(self, batch: Batch) -> int:
        if self.committer.assignment is None:
            return 0
        work, runs = self._work, by_source([run for run in batch if isinstance(run, Records)])
        work.size = max(self._received_bytes, sum(int(sizes_of(run).sum()) for run in runs))
        for task in self.tasks.owned.values():
            task.purge(self.learner.removed, self._budget.bytes // len(self.tasks.owned))
        work.answered = [self._answer(run) for run in runs]
        work.joined = self._join(list(map(self._to_join, runs, work.answered)))
        work.letters = [letter for each in work.joined for letter in each.plan.dead_letters]
        work.letters += self._report_rejected()
        self._context.publisher.write_letters(work.letters)
        return sum(each.outcome.predictions.size for each in work.answered)

    def attend(self, batch_seconds: float) -> None:
        self._keeper.attend(batch_seconds)

    def has_last_work(self) -> bool:
        return False

    def reconfigure(self, settings: Settings) -> None:
        """The settings are the group's, so this changes them for every worker."""
        assert self._replica.position
        Learner(settings, self.learner.snapshot())  # Raises here what would otherwise stop every worker.
        entry = Reconfiguration(describe(settings), self._replica.position.last_command)
        self._examples.append(entry)

    def finish(self) -> None:
        self.committer.assignment = None

    def checkpoint(self) -> Checkpoint:
        self._saved_offset, self._saved_durably = self._replica.reader.offset, False
        return self._replica.checkpoint()

    def release(self, *, wait: bool) -> None:
        settled = self._context.checkpoints.settle(wait=wait)
        if self._retry.stopping:
            return
        if settled:
            self._saved_durably = True
            self.committer.trim()
        # Offered at every turn, since a group that falls idle writes no later checkpoint.
        if self._shared and self._saved_durably and 0 in self.tasks.owned:
            self._shared.offer(self._directory.newest_path, self._saved_offset)

    def _fetch(self) -> Sequence[Records]:
        """Read the input, and then learn, so that the answers come from the latest model."""
        assignment = self._retry.call(self._membership.current)
        fetched: Sequence[Records] = ()
        if assignment is None:
            self.committer.assignment = None
            time.sleep(_BRIEFLY_SECONDS)
        else:
            if assignment is not self.committer.assignment:
                self._take_over(assignment)
            fetched = self._exchange()
        self._follow()
        if fetched or self._received_bytes:
            self._context.checkpoints.note_change()
        return fetched

    def _follow(self) -> None:
        if self._replica.follow(lambda: not self._retry.stopping):
            self._context.checkpoints.note_change()

    def _exchange(self) -> Sequence[Records]:
        """Read from the other workers and from the input, unless there is enough in hand."""
        retry, repartitioner = self._retry.call, self.committer.repartitioner
        left_over = repartitioner.has_due
        self._received_bytes = 0 if left_over else self.committer.receive(self._budget.bytes)
        self._note_restoring()
        retry(partial(self._history.look, self.learner.version))
        wait = _BRIEFLY_SECONDS if repartitioner.is_waiting or self._received_bytes else READ_SECONDS
        wait *= not (self._keeper.is_eager or self._replica.is_replacing)
        fetched: Sequence[Records] = ()
        if repartitioner.takes_input(left_over=left_over):
            fetched = retry(partial(self._inputs.read, wait, self._budget.bytes))
        else:  # The watermark must still show what has arrived.
            self._inputs.put_back(retry(partial(self._inputs.read, 0, 1)))
            if not (repartitioner.has_due or self._received_bytes):
                time.sleep(_BRIEFLY_SECONDS)
        self._next_time = retry(self._inputs.next_time)
        return fetched

    def _take_over(self, assignment: Assignment) -> None:
        self.committer.assignment = None
        if max(assignment.numbers, default=0) >= self._task_count:
            self._retry.call(self._prepare_topics)
        assert self._replica.position
        settings, before = self.settings, set(self.tasks.owned)
        self.committer.take_over(assignment, self._task_count, self._replica.position.origin, settings)
        self._replica.catch_up()  # At least as far as any earlier owner, so that no version falls.
        self._context.checkpoints.note_change()
        if self._status.unready or before != assignment.numbers:
            numbers = ", ".join(map(str, sorted(assignment.numbers))) or "none"
            log.info("in the group %s, this worker's tasks are: %s", self._name, numbers)
        self._restoring_since = time.monotonic()

    def _note_restoring(self) -> None:
        """A rebalance leaves a ready worker ready, unless it is held up for long."""
        if self._restoring_since is None:
            return
        if self.committer.repartitioner.is_restored:
            self._status.phase, self._status.trouble, self._restoring_since = (
                Phase.RUNNING,
                self._failure,
                None,
            )
        elif time.monotonic() > self._restoring_since + HELD_UP_SECONDS:
            self._status.trouble, self._restoring_since = (
                f"reading {self._topics.repartition}",
                time.monotonic(),
            )
            log.warning(
                "still reading %s; if its lag does not fall, look for an open transaction with "
                "kafka-transactions.sh find-hanging",
                self._topics.repartition,
            )

    def _count(self, work: _Work, had_input: bool, seconds: float) -> None:
        """Only what was committed counts."""
        publisher = self._context.publisher
        for each in work.answered:
            publisher.count(each)
        publisher.count_letters(work.letters)
        self._budget.succeeded(work.size, seconds)
        if self._failure and self._restoring_since is None and (had_input or work.joined or self._is_idle()):
            self._status.trouble = self._failure = None

    def _abandon(self, outage: Outage) -> None:
        log.warning("a batch was not committed, so its partitions go back to their last commit: %s", outage)
        self._status.failed_commits += 1
        self._status.trouble = self._failure = f"a batch was not committed: {outage}"
        if self._work.size:
            self._budget.failed(self._work.size)
        self.committer.abandon()

    def _is_idle(self) -> bool:
        return not self.committer.repartitioner.is_waiting and self._retry.call(self._inputs.is_drained)

    def _answer(self, records: Records) -> Processed:
        events, invalid, skipped = self._retry.call(partial(self._decoder.decode_counting, records))
        events, invalid = self._limits.admit(records, events, invalid)
        invalid = without_erased(invalid, self.settings, self.learner.removed)
        replies = None
        if self._teaching:
            events, replies = with_replies(events, self._replica.replies, self.settings)
        with self._context.lock:
            outcome = answer(self.learner, self._output, events, replies)
        processed = Processed(
            events, invalid, withheld(outcome) if self._inputs.is_history(records) else outcome, skipped
        )
        self._context.publisher.write(records, processed)
        self.committer.has_read(records)
        return processed

    def _to_join(self, records: Records, processed: Processed) -> Run:
        """What is known to be erased goes no further."""
        events, answers = processed.events, processed.outcome.decisions.answers
        if (erased := self.learner.removed.has_erased(events.ids)).any():
            erased &= True if events.erasures is None else ~events.erasures
            events, answers = events.take(rows := np.flatnonzero(~erased)), answers.take(rows)
        return records.partition, events, answers

    def _join(self, served: Sequence[Run]) -> list[Joined]:
        """Send events to their tasks, and join those whose turn has come in this worker's."""
        repartitioner, topic = self.committer.repartitioner, self._topics.repartition
        for task, value in repartitioner.route(served, self._next_time, now_ms()):
            self._outbox.add(ProduceBatch(topic, task, [None], [value]))
        taken, size = repartitioner.take(self._budget.bytes)
        self._work.size = max(self._work.size, size)
        with self._context.lock:
            joined = [self.tasks.join(events, task, self.learner.removed) for task, events in taken.items()]
        news = self.tasks.teach(joined, self._send)
        self._reviews.send(joined, self._outbox)
        keys = [key for each in joined for key in each.erasures]
        erasures = [
            Erasure(keys[at : at + EXAMPLES_PER_ENTRY]) for at in range(0, len(keys), EXAMPLES_PER_ENTRY)
        ]
        self._append([*(entry for due in news for entry in entries_of(due)), *erasures])
        repartitioner.write_waiting(
            lambda waiting: self._outbox.append([(Partition(topic, n), None, value) for n, value in waiting])
        )
        return joined

    def _report_rejected(self) -> list[DeadLetter]:
        """The owner of task 0 writes these letters, and commits with them how far it has come."""
        if not (task := self.tasks.owned.get(0)):
            return []
        partition, rejected = self._examples.partition, self._replica.rejected
        letters, end = next_letters(
            rejected, task.ahead.reported, self._budget.bytes, self.settings, str(partition)
        )
        if letters:
            task.ahead, task.stale = msgspec.structs.replace(task.ahead, reported=end), True
            self._work.size = max(self._work.size, sum(len(letter.payload) for letter in letters))
            self._append([Reported(end)])
        return letters

    def _send(self, examples: list[Example]) -> int:
        entry = Examples(self._author, list(self.settings.event_fields), examples)
        [offset] = self._outbox.append([(self._examples.partition, None, msgspec.json.encode(entry))])
        return first_place(offset)

    def _append(self, entries: Sequence[Entry]) -> None:
        if entries:
            self._outbox.append(
                [(self._examples.partition, None, msgspec.json.encode(each)) for each in entries]
            )

    def _learned(self, entries: Entries, decisions: Decisions) -> None:
        """Every worker learns every example, and the one that sent it counts it."""
        sizes = [len(entry.examples) for _, entry in entries]
        own = np.repeat([entry.author == self._author for _, entry in entries], sizes)
        if decisions.learned:
            self._status.learned += int(np.count_nonzero(decisions.actions[own] & LEARN))
        if self._status.phase is Phase.RUNNING:
            self._context.publisher.announce(decisions.notices)

    def _adopt(self, learner: Learner) -> None:
        """The log decides the settings that bear on predictions, and the worker has its own for the rest."""
        if learner.removed.purges != self.learner.removed.purges:  # The last checkpoint must not stay.
            self._context.checkpoints.is_hurried = True
        self.learner, settings = learner, with_values(self.settings, learner.settings, *OF_MODEL)
        # The client was made before it was known whether the group has an encoder.
        most = settings.kafka_for_reading.consumer_options.get("max_poll_records")
        self._inputs.most_records = int(most) if most else None
        self._change_to(settings)

    def _follow_mappings(self) -> None:
        """Every worker reads the inputs as the log last said."""
        if self._remembered is not self._replica.remembered:
            self._remembered = self._replica.remembered
            theirs = settings_from(self._remembered)
            with self._context.lock:
                self._change_to(
                    msgspec.structs.replace(self.settings, input=theirs.input, inputs=theirs.inputs)
                )

    def _change_to(self, settings: Settings) -> None:
        if settings != self.settings:
            self._use(settings)
            self.committer.assignment = None
            for task in self.tasks.owned.values():
                task.stale = True

    def _use(self, settings: Settings) -> None:
        self.settings, self._decoder, self._output = settings, Decoder(settings), Output(settings)

    def _prepare_topics(self) -> None:
        job = self._context.job
        own_dead_letters = parse_topic(job.dead_letter or "").name == self._topics.dead_letters
        self._task_count = prepare_topics(
            self._client, self._name, job.topics, self.settings.group, dead_letters=own_dead_letters
        )
        self._limits = TopicLimits.of(self._client, self._name)
