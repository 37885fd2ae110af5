"""Tells the log that events are being rejected, since nobody may be watching the dead letters."""

import logging
import math
from collections.abc import Sequence

from stream_cls.events import DeadLetter

log = logging.getLogger(__name__)

_INTERVAL_SECONDS = 60.0


class RejectionWarnings:
    """Warns at the first dead letter, and then at most once a minute, of all since the last warning."""

    def __init__(self) -> None:
        self._count, self._due_at = 0, -math.inf
        self._latest: DeadLetter | None = None

    def note(self, letters: Sequence[DeadLetter], now: float) -> None:
        """Call this without letters too, so that the end of a burst is reported."""
        if letters:
            self._count, self._latest = self._count + len(letters), letters[-1]
        if self._latest and now >= self._due_at:
            log.warning(
                "dead letters: %s more, the latest at %s (%s): %s",
                f"{self._count:,}",
                self._latest.source,
                self._latest.reason,
                self._latest.detail,
            )
            self._count, self._latest, self._due_at = 0, None, now + _INTERVAL_SECONDS
