"""What a model said of some examples, kept for scoring."""

import tempfile
from dataclasses import dataclass
from typing import Self

import numpy as np

from stream_cls.batch import ABSTAINED, NO_CLASS, Answers, Flags, Floats, Ints
from stream_cls.decide.decider import Decisions
from stream_cls.errors import StreamError
from stream_cls.evaluation.dataset import Dataset, Pairs
from stream_cls.labels import class_id

_MEMORY_BYTES = 64 << 20


class Shelf:
    """Holds blocks of probabilities, which move to a temporary file when there are many."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MEMORY_BYTES)  # noqa: SIM115 (closed by __exit__)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def put(self, block: Floats) -> int:
        try:
            place = self._file.seek(0, 2)
            self._file.write(block.tobytes())
            self._file.flush()
        except OSError as error:
            folder = tempfile.gettempdir()
            raise StreamError(f"cannot keep probabilities in {folder} (TMPDIR): {error.strerror}") from error
        return place

    def get(self, place: int, shape: tuple[int, int]) -> Floats:
        self._file.seek(place)
        return np.frombuffer(self._file.read(4 * shape[0] * shape[1]), np.float32).reshape(shape)


@dataclass(frozen=True)
class Block:
    """The predictions for a few examples, in terms of the file's classes."""

    rows: Ints
    answers: Ints  # (rows, answer width), padded with NO_CLASS. Filled in even on abstaining.
    confidences: Floats
    abstained: Flags
    place: int | None  # Of the probabilities on the shelf.


class Predictions:
    """With a shelf, the probability of every class is kept too. One that the model lacked has 0."""

    def __init__(self, examples: Dataset, shelf: Shelf | None = None) -> None:
        self.examples, self.shelf = examples, shelf
        self.blocks: list[Block] = []
        self._ids = np.array([0, *map(class_id, examples.classes.names)], np.int64)
        self._by_id = np.argsort(self._ids)

    @property
    def top(self) -> int:
        """How many classes a prediction must rank."""
        return len(self.examples.classes.names) if self.shelf else 0

    def add(self, rows: Ints, decisions: Decisions, predicting: Flags, class_ids: Ints) -> None:
        """Keep the decisions that predict, which are of these rows. `class_ids` are those of the columns."""
        answers = Answers._make(each[predicting] for each in decisions.answers)
        place = None
        if self.shelf:
            # A ranking is padded with NO_CLASS, which leads to a spare last column.
            classes = np.append(self._classes_of(class_ids), NO_CLASS)[decisions.ranked[predicting]]
            probabilities = np.zeros((len(rows), self.top + 1), np.float32)
            np.put_along_axis(probabilities, classes, decisions.ranked_probabilities[predicting], axis=1)
            place = self.shelf.put(probabilities[:, :-1])
        abstained = answers.flags & ABSTAINED > 0
        self.blocks.append(
            Block(rows, self._classes_of(answers.classes), answers.confidences, abstained, place)
        )

    def probabilities(self, block: Block) -> Floats:
        assert self.shelf and block.place is not None
        return self.shelf.get(block.place, (len(block.rows), self.top))

    def truths(self, rows: Ints) -> Pairs:
        return self.examples.classes.pairs(self.examples.codes[rows])

    def whole(self) -> Block:
        names = ("rows", "answers", "confidences", "abstained")
        rows, answers, confidences, abstained = (
            np.concatenate([getattr(block, name) for block in self.blocks]) for name in names
        )
        return Block(rows, answers, confidences, abstained, None)

    def _classes_of(self, ids: Ints) -> Ints:
        return self._by_id[np.searchsorted(self._ids, ids, sorter=self._by_id)] - 1
