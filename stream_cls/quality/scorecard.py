"""Everything that is kept about how good the answers were."""

from stream_cls.batch import AUDITED, LEARN, UNLEARN, Answers, Snapshot
from stream_cls.quality.confirmed import ConfirmedWindow
from stream_cls.quality.watch import ErrorWatch
from stream_cls.quality.window import Entries, ScoredLabels, Window
from stream_cls.settings import Settings

MOST_TRUE_LABELS = 64  # Of one document, that the figures take into account.


class Scorecard:
    def __init__(self, settings: Settings, stored: Snapshot | None = None) -> None:
        size, width = settings.quality.window, MOST_TRUE_LABELS if settings.model.multi_label else 1
        self.recent = Window(size, width, stored=stored and stored["recent"])
        self.audited = Window(size, width, needs_flags=AUDITED, stored=stored and stored["audited"])
        self.watch = ErrorWatch(stored and stored["watch"])
        self.due: ConfirmedWindow | None = None
        if settings.quality.confirm_after_seconds:
            self.due = ConfirmedWindow(size, width, stored and stored.get("due"))
        self._audits = settings.review.share > 0

    def served(self) -> Entries:
        """Return the entries that the figures of served answers rest on."""
        return self.due.entries() if self.due else self.recent.entries().only_served()

    def record(self, scored: ScoredLabels, answers: Answers, serving_bit: int) -> list[str]:
        """Return a line for each rise in the serving model's error rate."""
        self.recent.record(scored, answers)
        if self._audits:
            self.audited.record(scored, answers)
        if not self.watch.started:
            return []
        first_labels = scored.actions & (LEARN | UNLEARN) == LEARN
        return self.watch.observe(scored.hits[first_labels] >> serving_bit & 1 == 0)

    def replace_class(self, old: int, new: int) -> None:
        self.recent.replace_class(old, new)
        self.audited.replace_class(old, new)
        if self.due:
            self.due.replace_class(old, new)

    def snapshot(self) -> Snapshot:
        return {
            "recent": self.recent.snapshot(),
            "audited": self.audited.snapshot(),
            "watch": self.watch.snapshot(),
            **({"due": self.due.snapshot()} if self.due else {}),
        }
