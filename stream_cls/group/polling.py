"""What a group's worker does before each batch: it takes over its tasks, reads, and learns what has come."""

import logging
import time
from collections.abc import Sequence
from functools import partial

from stream_cls.batch import Records
from stream_cls.group.committer import GroupCommitter
from stream_cls.group.examples_topic import HELD_UP_SECONDS
from stream_cls.group.history import HistoryGate
from stream_cls.group.keeper import GroupKeeper
from stream_cls.group.limits import TopicLimits
from stream_cls.group.membership import Membership
from stream_cls.group.replica import Replica
from stream_cls.group.tasks import Tasks
from stream_cls.group.topics import Topics, prepare_topics
from stream_cls.settings import Settings
from stream_cls.streams.kafka.client import Assignment, Client
from stream_cls.streams.kafka.cluster import parse_topic
from stream_cls.streams.kafka.source import KafkaSource
from stream_cls.worker.runtime import READ_SECONDS, Context
from stream_cls.worker.status import Phase

log = logging.getLogger(__name__)

_BRIEFLY_SECONDS = READ_SECONDS / 5


class Poller:
    """It also says in the status whether the worker is ready."""

    def __init__(
        self,
        context: Context,
        client: Client,
        inputs: KafkaSource,
        membership: Membership,
        committer: GroupCommitter,
        tasks: Tasks,
        replica: Replica,
        keeper: GroupKeeper,
    ) -> None:
        assert context.job.group
        self._context, self._status, self._retry = context, context.status, context.retry.call
        self._name, self._topics = context.job.group, Topics.of(context.job.group)
        self._client, self._inputs, self._history = client, inputs, HistoryGate(inputs)
        self._membership, self._committer, self._tasks = membership, committer, tasks
        self._replica, self._keeper = replica, keeper
        self.task_count = 0
        self.limits: TopicLimits
        self.received_bytes = 0  # From other workers, at the last poll.
        self.next_time = 0.0  # Of the input's next record.
        self._restoring_since: float | None = None
        self._failure: str | None = None  # Of the last batch, until another has got through.

    def prepare_topics(self, settings: Settings) -> None:
        """Make any that are missing, and find `task_count` and `limits`."""
        job = self._context.job
        own_dead_letters = parse_topic(job.dead_letter or "").name == self._topics.dead_letters
        self.task_count = prepare_topics(
            self._client, self._name, job.topics, settings.group, dead_letters=own_dead_letters
        )
        self.limits = TopicLimits.of(self._client, self._name)

    def poll(self, settings: Settings) -> Sequence[Records]:
        """Read the input, and then learn, so that the answers come from the latest model."""
        assignment = self._retry(self._membership.current)
        fetched: Sequence[Records] = ()
        if assignment is None:
            self._committer.assignment = None
            time.sleep(_BRIEFLY_SECONDS)
        else:
            if assignment is not self._committer.assignment:
                self._take_over(assignment, settings)
            fetched = self._read()
        self.follow()
        if fetched or self.received_bytes:
            self._context.checkpoints.note_change()
        return fetched

    def follow(self) -> None:
        """Learn what has arrived in the examples topic."""
        if self._replica.follow(lambda: not self._context.retry.stopping):
            self._context.checkpoints.note_change()

    def find_next_time(self) -> None:
        """Call this again if records were put back."""
        self.next_time = self._retry(self._inputs.next_time)

    def note_failure(self, reason: str) -> None:
        self._status.trouble = self._failure = reason

    def note_commit(self, *, had_work: bool) -> None:
        if self._failure and self._restoring_since is None and (had_work or self._is_idle()):
            self._status.trouble = self._failure = None

    def _take_over(self, assignment: Assignment, settings: Settings) -> None:
        self._committer.assignment = None
        if max(assignment.numbers, default=0) >= self.task_count:
            self._retry(partial(self.prepare_topics, settings))
        assert self._replica.position
        before = set(self._tasks.owned)
        self._committer.take_over(assignment, self.task_count, self._replica.position.origin, settings)
        self._replica.catch_up()  # At least as far as any earlier owner, so that no version falls.
        self._context.checkpoints.note_change()
        if self._status.unready or before != assignment.numbers:
            numbers = ", ".join(map(str, sorted(assignment.numbers))) or "none"
            log.info("in the group %s, this worker's tasks are: %s", self._name, numbers)
        self._restoring_since = time.monotonic()

    def _read(self) -> Sequence[Records]:
        """Read from the other workers and from the input, unless there is enough in hand."""
        repartitioner, budget = self._committer.repartitioner, self._context.budget
        left_over = repartitioner.has_due
        self.received_bytes = 0 if left_over else self._committer.receive(budget.bytes)
        self._note_restoring()
        assert self._replica.learner
        self._retry(partial(self._history.look, self._replica.learner.version))
        wait = _BRIEFLY_SECONDS if repartitioner.is_waiting or self.received_bytes else READ_SECONDS
        wait *= not (self._keeper.is_eager or self._replica.is_replacing)
        fetched: Sequence[Records] = ()
        if repartitioner.takes_input(left_over=left_over):
            fetched = self._retry(partial(self._inputs.read, wait, budget.bytes))
        else:  # The watermark must still show what has arrived.
            self._inputs.put_back(self._retry(partial(self._inputs.read, 0, 1)))
            if not (repartitioner.has_due or self.received_bytes):
                time.sleep(_BRIEFLY_SECONDS)
        self.find_next_time()
        return fetched

    def _note_restoring(self) -> None:
        """A rebalance leaves a ready worker ready, unless it is held up for long."""
        if self._restoring_since is None:
            return
        if self._committer.repartitioner.is_restored:
            self._status.phase, self._status.trouble = Phase.RUNNING, self._failure
            self._restoring_since = None
        elif time.monotonic() > self._restoring_since + HELD_UP_SECONDS:
            self._status.trouble = f"reading {self._topics.repartition}"
            self._restoring_since = time.monotonic()
            log.warning(
                "still reading %s; if its lag does not fall, look for an open transaction with "
                "kafka-transactions.sh find-hanging",
                self._topics.repartition,
            )

    def _is_idle(self) -> bool:
        return not self._committer.repartitioner.is_waiting and self._retry(self._inputs.is_drained)
