"""Makes the calls of one round, within the hourly cap, and stores each reply as it comes."""

import logging
import math
import secrets
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, NamedTuple

from msgspec.structs import replace

from stream_cls.errors import SettingsError
from stream_cls.settings.teacher import TeacherSettings
from stream_cls.teacher.breaker import Breaker
from stream_cls.teacher.client import Client, Read, Result, Unanswered
from stream_cls.teacher.counts import Failure, TeacherCounts
from stream_cls.teacher.replies import Reply, ReplyStore, Reservation
from stream_cls.wall_clock import now_ms

log = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_WARNING_SECONDS = 60.0


class Call(NamedTuple):
    blank: Reply  # To be stored with the labels.
    request: dict[str, Any]
    answer: set[str]  # The model's own.


class Caller:
    """`waiting` is called ten times a second while it waits. If that raises, the calls in flight are lost."""

    def __init__(
        self, settings: TeacherSettings, store: ReplyStore, counts: TeacherCounts, waiting: Callable[[], None]
    ) -> None:
        self._settings, self._store, self._counts, self._waiting = settings, store, counts, waiting
        self._client, self._breaker = Client(settings), Breaker()
        self._trial: tuple[Future[Result], Call] | None = None
        self._reserved_documents, self._warned_at, self._is_first = 0, -math.inf, True

    def verify(self) -> None:
        try:
            self._client.verify()
        except Unanswered as error:
            self._breaker.open(str(error), time.monotonic())
            self._is_first = False

    def share(self) -> float:
        """A stream that would pass the cap gets a smaller share, so that calls go to the most doubtful."""
        documents = self._store.cache.hour_before(now_ms()).documents
        return min(self._settings.most_share, self._settings.calls_per_hour / max(documents, 1))

    def room(self) -> int:
        """Return how many calls the next round may make."""
        if self._trial and self._trial[0].done():
            (future, call), self._trial = self._trial, None
            self._note([self._keep(future.result(), call)])
        cap, breaker = self._settings.calls_per_hour, self._breaker
        left = max(cap - self._store.cache.hour_before(now_ms()).calls, 0)
        capped = None if left else f"teacher.calls_per_hour ({cap:,}) is used up"
        if capped and not self._counts.paused:
            self._warn(f"{capped}; the model answers alone")
        self._counts.paused = breaker.reason or capped
        if breaker.reason:
            return min(left, not self._trial and time.monotonic() >= breaker.until)
        return min(left, self._settings.concurrency)

    def ask(self, wanted: Sequence[Call], read: Read) -> int:
        """Return how many were asked."""
        self._waiting()
        while not self._breaker.reason and time.monotonic() < self._breaker.until:
            time.sleep(_TICK_SECONDS)
            self._waiting()
        granted, cache = self._reserve(len(wanted)), self._store.cache
        # In a group, a partition's last owner may have stored its replies just before that reservation.
        open_ones = [each for each in wanted if not cache.for_record(each.blank.record)]
        calls = {self._client.ask(each.request, read): each for each in open_ones[:granted]}
        self._counts.calls += len(calls)
        if calls and self._breaker.reason:  # No document waits for this one.
            [(future, call)] = calls.items()
            self._trial = future, call._replace(blank=replace(call.blank, record=0, is_label=False))
            return 1
        results, pending = list[Result](), set(calls)
        while pending:
            done, pending = wait(pending, _TICK_SECONDS, FIRST_COMPLETED)
            results += (self._keep(future.result(), calls[future]) for future in done)
            if pending:
                self._waiting()
        self._note(results)
        self._is_first &= not calls
        return len(calls)

    def close(self) -> None:
        self._client.close()

    def _reserve(self, calls: int) -> int:
        before, self._reserved_documents = self._reserved_documents, self._counts.documents
        cap, documents = self._settings.calls_per_hour, self._counts.documents - before
        return self._store.reserve(Reservation(secrets.randbits(63), now_ms(), calls, cap, documents))

    def _keep(self, result: Result, call: Call) -> Result:
        counts, blank = self._counts, call.blank
        if result.is_of_settings and self._is_first:  # Some servers list their models to anyone, or to none.
            raise SettingsError(result.detail)
        counts.prompt_tokens += result.prompt_tokens
        counts.completion_tokens += result.completion_tokens
        if result.failure:
            counts.failures[result.failure] += 1
        else:
            counts.replies, self._is_first = counts.replies + 1, False
            counts.agreed += set(result.labels or ()) == call.answer
        is_retried = result.failure not in (None, Failure.REFUSED, Failure.INVALID)
        self._store.record([replace(blank, labels=result.labels, is_retried=is_retried)])
        return result

    def _note(self, results: Sequence[Result]) -> None:
        self._breaker.note(results, time.monotonic())
        self._counts.paused = self._breaker.reason
        if details := [each.detail for each in results if each.failure and not self._breaker.reason]:
            self._warn(f"{details[-1]}; the model answered alone")

    def _warn(self, message: str) -> None:
        if time.monotonic() > self._warned_at + _WARNING_SECONDS:
            log.warning("%s", message)
            self._warned_at = time.monotonic()
