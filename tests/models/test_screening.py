"""The kernels that screen labels, against plain definitions."""

import random
import statistics

import numpy as np
import pytest

from stream_cls.batch import LEARN, Features
from stream_cls.models import copies, examples, importance, replay
from stream_cls.models.arrays import Columns
from stream_cls.models.examples import ExampleStore
from stream_cls.models.vocabulary import Vocabulary


def features_of(*documents):
    keys = np.array([key for document in documents for key in document], np.uint64)
    offsets, ones = np.cumsum([0, *map(len, documents)]), np.ones(len(keys), np.float32)
    return Features(
        offsets, keys, ones, ones, np.zeros(len(documents), bool), np.zeros(len(documents), np.int32)
    )


@pytest.mark.parametrize("size", [20, 60, 500])
@pytest.mark.parametrize(
    ("shared", "least", "most"), [(0.9, 0.98, 1), (0.8, 0.9, 1), (0.3, 0, 0.02), (0, 0, 0)]
)
def test_near_copies_are_those_that_share_most_features(size, shared, least, most):
    rng, met = random.Random(size), []
    own = round(size * (1 - shared) / (1 + shared))  # So that the Jaccard index is `shared`.
    for _ in range(100):
        common, table = [rng.getrandbits(64) for _ in range(size - own)], copies.Copies.opened(None)
        pair = features_of(*(common + [rng.getrandbits(64) for _ in range(own)] for _ in range(2)))
        assert copies.count(table, pair, 0, 3) == 1
        met.append(copies.count(table, pair, 1, 3) == 2)
        assert copies.count(table, pair, 0, 4) == 1
    assert least <= np.mean(met) <= most


@pytest.mark.parametrize("seed", range(5))
def test_the_usual_weight_follows_the_median(seed):
    rng, state, weights = random.Random(seed), importance.Importance.opened(None), []
    for _ in range(6):
        level = 10 ** rng.uniform(-5, 5)
        for _ in range(len(weights) + 20):
            weights.append(level * rng.uniform(0.8, 1.25))
            importance.observe(state, weights[-1])
        assert 1 / 3 < state.usual[0] / statistics.median(weights) < 3


@pytest.mark.filterwarnings("ignore:overflow")  # Its hash runs uncompiled here, and wraps on purpose.
def test_a_thinned_sample_is_even_over_time_and_keeps_the_rare_class():
    rng, sample, columns = random.Random(0), ExampleStore.opened(1 << 14, False, None), Columns.blank(2)
    document = features_of([rng.getrandbits(64) for _ in range(20)])
    for serial in range(1, 5001):
        targets = np.array([serial % 100 == 0], np.int32)
        if replay.offer(sample, columns, document, 0, targets, 1.0, serial):
            replay.thin(sample, columns)
    serials, groups = sample.serials[: sample.size], sample.groups[: sample.size]
    assert serials[groups == 1].tolist() == list(range(100, 5001, 100))
    fifths = np.histogram(serials[groups == 0], 5, (0, 5000))[0]
    assert fifths.min() > 0.7 * fifths.max() and not examples.is_full(sample)


@pytest.mark.parametrize("seed", range(5))
def test_taking_rows_back_leaves_the_index_as_it_was(seed):
    rng = random.Random(seed)
    words = [rng.getrandbits(40) << 20 for _ in range(450)]  # Crowded into few buckets.
    features, actions = features_of(*(rng.sample(words, 20) for _ in range(30))), np.full(30, LEARN, np.uint8)
    ahead, exact, rows = Vocabulary(), Vocabulary(), np.zeros(600, np.int32)
    exact.assign(features, actions, 0, 7, 10_000, rows)
    assert ahead.assign(features, actions, 0, 30, 10_000, rows) == 30
    ahead.unassign(features.keys[140:], rows[140:], exact.rows)
    assert ahead.rows == exact.rows and np.array_equal(ahead.slots, exact.slots)
