"""The runtime of a worker in a group: it answers for its partitions, and learns from the examples topic.

It starts by `bootstrap.py`. Each turn then goes through `polling.py`, `processing.py` and `committer.py`.
"""

import contextlib
import logging
import time
from collections.abc import Iterator
from functools import partial

import msgspec

from stream_cls.engine import Learner, warm_up
from stream_cls.engine.review_queue import Claim, ReviewQueue
from stream_cls.group import bootstrap
from stream_cls.group.address import Address
from stream_cls.group.committer import GroupCommitter
from stream_cls.group.entries import Reconfiguration
from stream_cls.group.examples_topic import ExamplesTopic
from stream_cls.group.handover import hand_over
from stream_cls.group.keeper import GroupKeeper
from stream_cls.group.log import TopicLog
from stream_cls.group.membership import Membership
from stream_cls.group.polling import Poller
from stream_cls.group.processing import Processor, Transaction
from stream_cls.group.repartition import warm_up_kernels
from stream_cls.group.replica import Replica
from stream_cls.group.replies import SharedReplies
from stream_cls.group.reviews import SharedReviews
from stream_cls.group.shared import SharedCheckpoints
from stream_cls.group.tasks import Tasks
from stream_cls.group.topics import Topics, with_own_topics
from stream_cls.join import JoinReport
from stream_cls.settings import Settings
from stream_cls.settings.section import Scope
from stream_cls.settings.stored import OF_MODEL, Configure, describe, settings_from, with_values
from stream_cls.state.checkpoint import Checkpoint
from stream_cls.streams.interface import Outage
from stream_cls.streams.kafka.cluster import client_for, parse_topic
from stream_cls.streams.kafka.source import KafkaSource
from stream_cls.worker import Job, Worker
from stream_cls.worker.committer import require_committable
from stream_cls.worker.retry import Stopped
from stream_cls.worker.runtime import Batch, Context
from stream_cls.worker.status import Phase
from stream_cls.worker.teaching import start_teaching

log = logging.getLogger(__name__)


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
        self._name, self._topics = job.group, Topics.of(job.group)
        self._servers, self._inputs = parse_topic(job.inputs[0]).servers, source
        kafka = msgspec.structs.replace(settings.kafka_for_reading, name=self._name)
        self._client = client = client_for(self._servers, kafka)
        self._outbox = outbox = context.streams.outboxes[self._servers]
        self._shared = SharedCheckpoints(self._name, settings.group) if settings.group.checkpoints else None
        self._saved_offset, self._saved_durably = 0, False
        self._remembered: object = None

        self.learner = Learner(settings)  # Blank, until the replica has the group's.
        self.tasks = tasks = Tasks(directory.documents_path)
        self._examples = examples = ExamplesTopic(client, self._topics.examples, self._retry)
        self._replica = replica = Replica(examples, context.lock)
        self._reviews = reviews = SharedReviews(client, examples.partition, replica)
        self.committer = committer = GroupCommitter(client, self._topics, source, outbox, tasks, self._retry)
        self._membership = membership = Membership(client, self._name, [self._topics.repartition], settings)
        parts = examples, replica, tasks, committer, self._shared
        self._keeper = keeper = GroupKeeper(client, self._topics, *parts, self._retry, lambda: self.settings)
        for part in tasks, replica, committer, membership, keeper, reviews:
            context.resources.callback(part.close)

        self._poller = Poller(context, client, source, membership, committer, tasks, replica, keeper)
        self._processor = Processor(context, outbox, examples.partition, committer, tasks, replica, reviews)
        self._use(settings)
        replica.on_learner, replica.on_learned = self._adopt, self._processor.count_learned
        outbox.transactional_id, source.group = f"{self._name}-{self._processor.author}", self._name
        outbox.topics.add(self._topics.repartition)
        # It goes on following while it waits for the teacher, since reviewers' claims wait for that.
        self._teaching = start_teaching(context, settings, self._open_replies, meanwhile=self._poller.follow)

    @property
    def reviews(self) -> ReviewQueue:
        return self._replica.reviews

    def claim(self, claim: Claim) -> None:
        self._reviews.claim(claim)

    def join_report(self) -> JoinReport:
        return self.tasks.report()

    def recover(self) -> None:
        replica, examples = self._replica, self._examples
        self._retry.call(partial(self._poller.prepare_topics, self.settings))
        self._status.phase = Phase.CATCHING_UP
        bootstrap.open_latest(replica, self._stored, self._shared)
        self._stored = None
        replica.catch_up()
        self._context.streams.warn_of_topics(
            blank=not (replica.position or self.settings.group.initial_state)
        )
        send = partial(hand_over, self._client, self._topics.repartition)
        own = bootstrap.enter(replica, examples, self._context, self._poller.task_count, send)
        with self._context.lock:
            self._use(with_values(self.settings, own, Scope.STREAM))
        self._poller.limits.require_retention(self.settings)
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
            fetched = self._poller.poll(self.settings)
        except Stopped:
            if self._replica.midway:
                raise
            return None
        self._follow_mappings()
        for records in fetched:  # Here an outage of the registry holds up no rebalance.
            self._retry.call(partial(self._processor.decoder.fetch_schemas, records))
        return fetched

    def consult(self, batch: Batch) -> Batch:
        """No rebalance waits for this. The partitions' next owner finds the replies in the examples topic."""
        if not (self._teaching and self.committer.assignment):
            return batch
        states_of = partial(self.tasks.states_of, tasks=self.committer.task_count)
        covered = self._teaching.round_of(self.learner, self._processor.decoder, states_of, batch)
        if self._replica.midway:
            raise Stopped
        if batch:
            self._poller.find_next_time()
        return covered

    @contextlib.contextmanager
    def transaction(self, batch: Batch) -> Iterator[None]:
        """A rebalance waits for it. If one has begun, the batch is left to whoever gets its partitions."""
        began, assignment = time.monotonic(), self.committer.assignment
        done = self._processor.in_hand = Transaction()
        try:
            with self._membership.holding(assignment) as held:
                if not held:
                    self.committer.assignment = None
                yield
        except Outage as outage:
            self._abandon(outage, done)
        else:
            if self.committer.assignment:
                seconds = time.monotonic() - began
                self._processor.count_committed()
                self._budget.succeeded(done.size, seconds)
                self._poller.note_commit(had_work=bool(batch or done.joined))
        if assignment:
            self._status.lag = self._inputs.lag() | self.committer.lag() | self._replica.reader.lag()

    def process(self, batch: Batch) -> int:
        if self.committer.assignment is None:
            return 0
        poller = self._poller
        return self._processor.process(batch, poller.limits, poller.next_time, poller.received_bytes)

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

    def _open_replies(self) -> SharedReplies:
        replies = SharedReplies(self._client, self._examples.partition, self._replica, self._retry)
        return self._context.resources.enter_context(contextlib.closing(replies))

    def _abandon(self, outage: Outage, done: Transaction) -> None:
        log.warning("a batch was not committed, so its partitions go back to their last commit: %s", outage)
        self._status.failed_commits += 1
        self._poller.note_failure(f"a batch was not committed: {outage}")
        if done.size:
            self._budget.failed(done.size)
        self.committer.abandon()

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
        self.settings = settings
        self._processor.use(settings)
