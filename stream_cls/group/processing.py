"""What a group's worker does with a batch, in one transaction: answer, repartition, join, send examples."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import msgspec
import numpy as np

from stream_cls.batch import LEARN, Records
from stream_cls.decide.decider import Decisions
from stream_cls.decode import Decoder
from stream_cls.engine import Learner
from stream_cls.engine.engine import answer
from stream_cls.engine.output import Output
from stream_cls.events import DeadLetter
from stream_cls.examples_log.erased_letters import without_erased
from stream_cls.group.committer import GroupCommitter
from stream_cls.group.entries import (
    EXAMPLES_PER_ENTRY,
    Entry,
    Erasure,
    Example,
    ExamplesEntry,
    Reported,
    first_place,
)
from stream_cls.group.examples import entries_of
from stream_cls.group.limits import TopicLimits
from stream_cls.group.rejected import next_letters
from stream_cls.group.repartition import Run
from stream_cls.group.replica import Entries, Replica
from stream_cls.group.reviews import SharedReviews
from stream_cls.group.tasks import Joined, Tasks
from stream_cls.group.topics import Topics
from stream_cls.settings import Settings
from stream_cls.streams.kafka.client import Partition
from stream_cls.streams.kafka.merge import by_source, sizes_of
from stream_cls.streams.kafka.sink import Outbox, ProduceBatch
from stream_cls.teacher.recall import with_replies
from stream_cls.wall_clock import now_ms
from stream_cls.worker.history import withheld
from stream_cls.worker.publisher import Processed
from stream_cls.worker.runtime import Batch, Context
from stream_cls.worker.status import Phase


@dataclass
class Transaction:
    """What has been done since the last commit."""

    answered: list[Processed] = field(default_factory=list)
    joined: list[Joined] = field(default_factory=list)
    letters: list[DeadLetter] = field(default_factory=list)
    size: int = 0  # In bytes, of its largest step.


class Processor:
    """Give it settings with `use` first. All that it writes goes into the outbox's transaction."""

    def __init__(
        self,
        context: Context,
        outbox: Outbox,
        examples: Partition,
        committer: GroupCommitter,
        tasks: Tasks,
        replica: Replica,
        reviews: SharedReviews,
    ) -> None:
        assert context.job.group
        self._context, self._budget, self._outbox = context, context.budget, outbox
        self._examples, self._repartition = examples, Topics.of(context.job.group).repartition
        self._committer, self._tasks, self._replica, self._reviews = committer, tasks, replica, reviews
        self.author, self.in_hand = secrets.token_hex(8), Transaction()

    def use(self, settings: Settings) -> None:
        self._settings, self.decoder, self._output = settings, Decoder(settings), Output(settings)

    def process(self, batch: Batch, limits: TopicLimits, next_time: float, received_bytes: int) -> int:
        """Return the number of predictions. The last three arguments are the `Poller`'s."""
        done, runs = self.in_hand, by_source([run for run in batch if isinstance(run, Records)])
        done.size = max(received_bytes, sum(int(sizes_of(run).sum()) for run in runs))
        for task in self._tasks.owned.values():
            task.purge(self._learner.removed, self._budget.bytes // len(self._tasks.owned))
        done.answered = [self._answer(run, limits) for run in runs]
        done.joined = self._join(list(map(self._to_join, runs, done.answered)), next_time)
        done.letters = [letter for each in done.joined for letter in each.plan.dead_letters]
        done.letters += self._report_rejected()
        self._context.publisher.write_letters(done.letters)
        return sum(each.outcome.predictions.size for each in done.answered)

    def count_committed(self) -> None:
        for each in self.in_hand.answered:
            self._context.publisher.count(each)
        self._context.publisher.count_letters(self.in_hand.letters)

    def count_learned(self, entries: Entries, decisions: Decisions) -> None:
        """Every worker learns every example, and the one that sent it counts it."""
        sizes, status = [len(entry.examples) for _, entry in entries], self._context.status
        own = np.repeat([entry.author == self.author for _, entry in entries], sizes)
        if decisions.learned:
            status.learned += int(np.count_nonzero(decisions.actions[own] & LEARN))
        if status.phase is Phase.RUNNING:
            self._context.publisher.announce(decisions.notices)

    @property
    def _learner(self) -> Learner:
        assert self._replica.learner
        return self._replica.learner

    def _answer(self, records: Records, limits: TopicLimits) -> Processed:
        events, invalid, skipped = self._context.retry.call(partial(self.decoder.decode_counting, records))
        events, invalid = limits.admit(records, events, invalid)
        invalid = without_erased(invalid, self._settings, self._learner.removed)
        replies = None
        if self._settings.teacher.url:
            events, replies = with_replies(events, self._replica.replies, self._settings)
        with self._context.lock:
            outcome = answer(self._learner, self._output, events, replies)
        if self._context.streams.is_history(records):
            outcome = withheld(outcome)
        processed = Processed(events, invalid, outcome, skipped)
        self._context.publisher.write(records, processed)
        self._committer.has_read(records)
        return processed

    def _to_join(self, records: Records, processed: Processed) -> Run:
        """What is known to be erased goes no further."""
        events, answers = processed.events, processed.outcome.decisions.answers
        if (erased := self._learner.removed.has_erased(events.ids)).any():
            erased &= True if events.erasures is None else ~events.erasures
            events, answers = events.take(rows := np.flatnonzero(~erased)), answers.take(rows)
        return records.partition, events, answers

    def _join(self, served: Sequence[Run], next_time: float) -> list[Joined]:
        """Send events to their tasks, and join those whose turn has come in this worker's."""
        repartitioner, topic = self._committer.repartitioner, self._repartition
        for task, value in repartitioner.route(served, next_time, now_ms()):
            self._outbox.add(ProduceBatch(topic, task, [None], [value]))
        taken, size = repartitioner.take(self._budget.bytes)
        self.in_hand.size = max(self.in_hand.size, size)
        with self._context.lock:
            joined = [self._tasks.join(events, task, self._learner.removed) for task, events in taken.items()]
        news = self._tasks.teach(joined, self._send)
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
        if not (task := self._tasks.owned.get(0)):
            return []
        rejected, reported = self._replica.rejected, task.ahead.reported
        letters, end = next_letters(
            rejected, reported, self._budget.bytes, self._settings, str(self._examples)
        )
        if letters:
            task.ahead, task.stale = msgspec.structs.replace(task.ahead, reported=end), True
            self.in_hand.size = max(self.in_hand.size, sum(len(letter.payload) for letter in letters))
            self._append([Reported(end)])
        return letters

    def _send(self, examples: list[Example]) -> int:
        [offset] = self._append([ExamplesEntry(self.author, list(self._settings.event_fields), examples)])
        return first_place(offset)

    def _append(self, entries: Sequence[Entry]) -> list[int]:
        """Return their offsets in the examples topic."""
        records = [(self._examples, None, msgspec.json.encode(each)) for each in entries]
        return self._outbox.append(records) if records else []
