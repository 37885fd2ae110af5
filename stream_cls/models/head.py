"""What the learner needs of anything that scores documents and learns from their labels."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from stream_cls.batch import Bytes, Documents, Doubles, Features, Int32s, Ints, Snapshot
from stream_cls.models.arrays import Scores, Steps
from stream_cls.models.drift import Verdict


class Decayed(NamedTuple):
    """Everything that was learned now counts this much less."""

    factor: float


class Released(NamedTuple):
    """A label that was held back has now been learned."""

    serial: int
    targets: Int32s
    weight: float


Change = Verdict | Decayed | Released
"""What a fold did between two documents. A head that wraps another must follow these, in order."""


class Attribution(NamedTuple):
    """A document's score for class `classes[k]` is biases[k] + Σ_j contributions[j, k]."""

    classes: Ints
    biases: Doubles
    contributions: Doubles  # A row for each feature, and then one for each of `others`.
    others: tuple[tuple[str, str], ...] = ()  # The form and the kind of whatever else has a say.


class Head(Protocol):
    """Classes are columns. `WordModel` is the first head, and any other wraps one.

    The word model also screens the labels and keeps those that are held back, for whatever wraps it.
    """

    def score(self, documents: Documents, features: Features, actions: Bytes, *, spend: bool) -> Scores:
        """Score the documents whose action is PREDICT. Unless `spend`, not even a budget changes."""

    def fold(
        self, documents: Documents, features: Features, steps: Steps, serials: Ints, mode: int
    ) -> tuple[Scores, list[Change]]:
        """Score each document, then unlearn and learn what its step says, before the next is scored."""

    def admit(self, serial: int, before: list[int], after: list[int]) -> list[Change]:
        """Learn a document on probation with the classes `after`. It was learned with those `before`."""

    def attribute(self, document: Documents, features: Features) -> Attribution:
        """Split up the scores that `score` would give one document."""

    def add_class(self, serial: int) -> None:
        """Append a column, for the labels from this serial on."""

    def merge_class(self, column: int, into: int) -> None:
        """Add what one class knows to another, and close up the columns."""

    def drop_class(self, column: int) -> None:
        """Forget a class's labels, and close up the columns."""

    def resolve_labels(self, column_of: Callable[[str], int]) -> None:
        """Apply the settings that name classes. It is called after any change to those."""

    def snapshot(self) -> Snapshot: ...
