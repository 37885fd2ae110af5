"""A worker's teacher: how the cascade is started, and how it gives way to a stop."""

import contextlib
import math
import time
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING

from stream_cls.batch import Events, Records, Snapshot
from stream_cls.decode import Decoder
from stream_cls.engine import Learner
from stream_cls.events import DeadLetter
from stream_cls.settings import Settings
from stream_cls.streams.kafka.source import KafkaSource
from stream_cls.worker.partial_reads import PartialReads
from stream_cls.worker.retry import Stopped
from stream_cls.worker.runtime import Batch, Context

if TYPE_CHECKING:
    from stream_cls.teacher.labelled import StatesOf
    from stream_cls.teacher.replies import ReplyStore

GRACE_SECONDS = 3.0  # For calls that are under way when a stop is asked for.


def start_teaching(
    context: Context,
    settings: Settings,
    open_store: Callable[[], "ReplyStore"],
    budget: Snapshot | None = None,
    meanwhile: Callable[[], None] = lambda: None,
) -> "Teaching | None":
    """Without a `teacher.url` nothing is loaded. `meanwhile` is called now and then during a wait."""
    return Teaching(context, settings, open_store(), budget, meanwhile) if settings.teacher.url else None


class Teaching:
    """It makes sure of the teacher at once."""

    def __init__(
        self,
        context: Context,
        settings: Settings,
        store: "ReplyStore",
        budget: Snapshot | None,
        meanwhile: Callable[[], None],
    ) -> None:
        from stream_cls.teacher.cascade import Cascade

        self._context, self._meanwhile, self._stopping_since = context, meanwhile, math.inf
        self.cascade = Cascade(settings.teacher, store, context.lock, self._waiting, budget)
        context.resources.enter_context(contextlib.closing(self.cascade.caller))
        context.status.teacher = self.cascade.counts
        self.cascade.caller.verify()

    def round_of(self, learner: Learner, decoder: Decoder, states_of: "StatesOf", batch: Batch) -> Batch:
        """Return what one round covers, and have the source give the rest again, so that commits keep coming.

        A round ends at a dead letter. One that a stop cuts short covers nothing, but its replies are stored.
        """
        source = self._context.streams.source
        letters = list(takewhile(lambda item: isinstance(item, DeadLetter), batch))
        leading = takewhile(lambda item: isinstance(item, Records), batch[len(letters) :])
        runs = [each for each in leading if isinstance(each, Records)]
        covered, left = list[Records](), runs
        with contextlib.suppress(Stopped):
            covered, left = self.cascade.consult(learner, runs, partial(self._decode, decoder), states_of)
        if isinstance(source, KafkaSource):
            source.put_back(left)
        elif batch:
            assert isinstance(source, PartialReads)
            source.put_back([*left, *batch[len(letters) + len(runs) :]])
        return [*letters, *covered]

    def _decode(self, decoder: Decoder, records: Records) -> Events | None:
        if self._context.streams.is_history(records):
            return None
        return self._context.retry.call(partial(decoder.decode_counting, records))[0]

    def _waiting(self) -> None:
        now = self._context.status.active_at = time.monotonic()
        if self._context.retry.stopping:
            self._stopping_since = min(self._stopping_since, now)
        if now > self._stopping_since + GRACE_SECONDS:
            raise Stopped
        self._meanwhile()
