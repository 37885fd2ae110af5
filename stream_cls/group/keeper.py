"""What a group's worker does beside its batches: erasures, the log's limits, and teaching a new shadow.

All that says how far these have come is in Kafka, so whoever owns a task next takes them up. An erasure:

1. `Erasure` entries gather ids, until the owner of task 0 or an operator appends a `Purge`.
2. Each task writes its documents again without them, has the old records deleted, and appends `Purged`.
3. The owner of task 0 then compacts the examples topic, as `group/compaction.py` describes.
"""

import contextlib
import logging
import time
from collections.abc import Callable
from typing import TypeVar

from stream_cls.errors import StateError, StreamError
from stream_cls.examples_log.erased_letters import ErasedLetters
from stream_cls.examples_log.erasure import copy_of, say_erased
from stream_cls.examples_log.shadows import late_shadow, taught_shadow
from stream_cls.examples_log.standing import missing_labels
from stream_cls.examples_log.work import WAIT, Work
from stream_cls.group.committer import GroupCommitter
from stream_cls.group.compaction import compacted, erase_letters, is_past_limits
from stream_cls.group.entries import Base, Entry, Purge, Purged
from stream_cls.group.examples_topic import ExamplesTopic
from stream_cls.group.log import TopicLog
from stream_cls.group.replica import Replica
from stream_cls.group.shared import SharedCheckpoints
from stream_cls.group.tasks import Tasks
from stream_cls.group.topics import Topics
from stream_cls.settings import Settings
from stream_cls.streams.kafka.client import Client
from stream_cls.worker.retry import Retry
from stream_cls.worker.upkeep import Deadline, Upkeep, while_unchanged

log = logging.getLogger(__name__)
T = TypeVar("T")

_FIRST_PAUSE, _LONGEST_PAUSE = 1.0, 300.0  # After a failure.


class GroupKeeper:
    def __init__(
        self,
        client: Client,
        topics: Topics,
        examples: ExamplesTopic,
        replica: Replica,
        tasks: Tasks,
        committer: GroupCommitter,
        shared: SharedCheckpoints | None,
        retry: Retry,
        settings: Callable[[], Settings],
    ) -> None:
        self._client, self._topics, self._examples, self._replica = client, topics, examples, replica
        self._tasks, self._committer, self._shared = tasks, committer, shared
        self._retry, self._settings, self._log = retry, settings, TopicLog(examples, replica)
        self._deadline, self._upkeep = Deadline(), Upkeep(self._find_work)
        self._truncated_to = 0
        self._no_earlier_labels: object = None  # The learner for whose late shadows the log has nothing.
        self._pause, self._paused_until = _FIRST_PAUSE, 0.0

    @property
    def is_eager(self) -> bool:
        return self._upkeep.is_eager

    def attend(self, batch_seconds: float) -> None:
        """A failure stops no stream, and the work is begun again after a pause."""
        if time.monotonic() < self._paused_until or self._replica.is_replacing:
            return
        try:
            self._upkeep.run(batch_seconds)
        except (StateError, StreamError) as error:
            log.warning("cannot erase from or trim the group's stores; trying again later: %s", error)
            self._paused_until, self._pause = (
                time.monotonic() + self._pause,
                min(2 * self._pause, _LONGEST_PAUSE),
            )

    def close(self) -> None:
        self._upkeep.drop()

    def _find_work(self) -> Work[None] | None:
        replica, learner, position = self._replica, self._replica.learner, self._replica.position
        assert learner and position
        removed, number, owned = learner.removed, learner.removed.purges + 1, self._tasks.owned
        done = {n for n, task in owned.items() if task.last_commit.purged >= number} - {*position.purged}
        if removed.purging and done:
            return self._report_purged(sorted(done), number)
        is_due = self._erasures_are_due()
        if 0 not in owned or self._committer.assignment is None:
            return None
        if replica.extent.offset > self._truncated_to:
            return self._truncate()
        if removed.purging:
            return self._compact() if len(position.purged) == self._committer.task_count else None
        if is_due:
            return self._append(Purge())
        if is_past_limits(replica.extent, self._settings()):
            return self._compact()
        if learner is not self._no_earlier_labels and any(
            each.is_late for each in learner.candidates.values()
        ):
            if name := late_shadow(learner, self._log):
                return self._teach(name)
            self._no_earlier_labels = learner
        return None

    def _erasures_are_due(self) -> bool:
        assert self._replica.learner
        pending = bool(self._replica.learner.removed.pending)
        return self._deadline.is_due(pending, self._settings().examples.erase_within_seconds)

    def _report_purged(self, tasks: list[int], number: int) -> Work[None]:
        self._committer.delete_done_with()
        yield from self._append(Purged(tasks, number))

    def _compact(self) -> Work[None]:
        learner = self._replica.learner
        assert learner
        erased, missing = len(learner.removed.purging), missing_labels(learner, self._log)
        work = compacted(self._examples, self._replica, self._settings())
        yield from self._append((yield from self._unless_overtaken(work)))
        if erased and not self._replica.refusal:
            say_erased(erased, missing)

    def _truncate(self) -> Work[None]:
        replica, extent = self._replica, self._replica.extent
        assert replica.learner and replica.position and replica.position.base
        if not replica.is_truncated():
            base, erased = replica.position.base, replica.learner.removed.erased
            if erased:
                letters = ErasedLetters(self._settings(), erased)
                yield from erase_letters(self._client, self._topics.dead_letters, letters, self._retry)
            self._examples.append(Base(extent.offset, base.model))
            while self._shared and self._shared.is_busy:
                yield WAIT
            if self._shared:
                self._shared.delete_through(base.offset)
            with contextlib.closing(self._client.admin()) as admin:
                admin.delete_before({self._examples.partition: extent.offset})
        self._truncated_to, self._pause = extent.offset, _FIRST_PAUSE

    def _teach(self, name: str) -> Work[None]:
        """An erasure does not wait for it."""
        present = self._replica.learner
        assert present
        log.info("teaching the shadow %s from the examples log", name)
        work = self._unless_overtaken(taught_shadow(present, self._log, name))
        shadow = yield from while_unchanged(
            work, lambda: self._erasures_are_due() or bool(present.removed.purging)
        )
        successor = copy_of(present)
        successor.candidates[name] = shadow
        yield from self._append((yield from self._unless_overtaken(self._replica.proposal(successor))))

    def _append(self, entry: Entry) -> Work[None]:
        """Wait until the replica has come past it, or it would be sent again."""
        offset = self._examples.append(entry)
        while self._replica.reader.offset <= offset:
            yield WAIT

    def _unless_overtaken(self, work: Work[T]) -> Work[T]:
        replica, tasks = self._replica, self._tasks
        return while_unchanged(
            work,
            lambda: (replica.learner, replica.position and replica.position.last_command, 0 in tasks.owned),
        )
