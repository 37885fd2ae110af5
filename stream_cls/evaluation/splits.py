"""Which examples are learned, which are tested, and in what order. Rows are places in `Dataset`.

A split deals out distinct texts, and all copies of one go with it. Otherwise a test would reward memory.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stream_cls.batch import Ints
from stream_cls.errors import SettingsError
from stream_cls.evaluation.dataset import Dataset


class Split(NamedTuple):
    learned: Ints
    tested: Ints


def order_of(examples: Dataset, *, shuffle: bool, seed: int) -> Ints:
    return np.random.default_rng(seed).permutation(examples.size) if shuffle else np.arange(examples.size)


def hold_out(examples: Dataset, share: float, *, shuffle: bool, seed: int) -> Split:
    """Set aside that share of each class or, without shuffling, the end of the file."""
    order, size = order_of(examples, shuffle=shuffle, seed=seed), examples.distinct_texts
    count = round(share * size)
    if not 0 < count < size:
        raise SettingsError(f"holding out {share:g} of {_counted(examples)} leaves none to learn or to test")
    # Even steps through the texts, sorted by class, meet each class in proportion.
    tested = _ranks(examples, order) * count % size < count if shuffle else examples.texts >= size - count
    return Split(order[~tested], order[tested])


def folds_of(examples: Dataset, count: int, *, shuffle: bool, seed: int) -> Iterator[Split]:
    """Deal each class evenly among the folds or, without shuffling, cut the file into stretches."""
    if count > examples.distinct_texts:
        raise SettingsError(f"{_counted(examples)} cannot make {count:,} folds")
    order = order_of(examples, shuffle=shuffle, seed=seed)
    folds = _ranks(examples, order) % count if shuffle else examples.texts * count // examples.distinct_texts
    return (Split(order[folds != k], order[folds == k]) for k in range(count))


def _ranks(examples: Dataset, order: Ints) -> Ints:
    """Return, for each row in turn, the place of its text among all texts when those are sorted by class."""
    firsts = order[examples.first_copies(order)]
    ranks = np.empty(len(firsts), np.int64)
    ranks[examples.texts[firsts]] = np.argsort(np.argsort(examples.codes[firsts], kind="stable"))
    return ranks[examples.texts[order]]


def _counted(examples: Dataset) -> str:
    if examples.distinct_texts == examples.size:
        return f"{examples.size:,} examples"
    return (
        f"{examples.size:,} examples (distinct texts: {examples.distinct_texts:,}, and copies stay together)"
    )
