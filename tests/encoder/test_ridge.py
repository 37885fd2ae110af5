import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import linear_model

from stream_cls.encoder.ridge import RIDGE, Ridge

SIZE, CLASSES = 7, 3


def examples(seed, count=40):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(count, SIZE)), rng.integers(CLASSES, size=count), rng.uniform(0.1, 5, count)


def taught(xs, ys, weights, head=None):
    head = head or Ridge(SIZE, CLASSES)
    for x, y, weight in zip(xs, ys, weights, strict=True):
        head.learn(x, np.array([y], np.int32), weight)
    return head


def assert_is_batch_ridge(head, xs, ys, weights):
    probe = np.linspace(-1, 1, SIZE)
    batch = linear_model.Ridge(RIDGE, fit_intercept=False)
    batch.fit(np.c_[xs, np.ones(len(xs))], np.eye(CLASSES)[ys], weights)
    assert head.scores(probe) == pytest.approx(batch.predict([[*probe, 1]])[0], abs=1e-8)


@settings(deadline=None, derandomize=True, max_examples=25)
@given(seed=st.integers(0, 1000), back=st.integers(0, 39), factor=st.floats(0.1, 1))
def test_learning_fading_and_taking_back_equal_a_batch_fit(seed, back, factor):
    xs, ys, weights = examples(seed)
    head = taught(xs, ys, weights)
    head.scale(factor)
    taught(xs[:back], ys[:back], -factor * weights[:back], head)
    assert_is_batch_ridge(head, xs[back:], ys[back:], factor * weights[back:])


def test_merging_equals_having_had_one_label():
    xs, ys, weights = examples(1)
    head = taught(xs, ys, weights)
    head.merge(2, 0)
    assert_is_batch_ridge(head, xs, ys % 2, weights)


def test_a_forgotten_class_does_not_hold_down_its_successor():
    here, there = np.eye(SIZE)[:2]
    head = taught([here, there] * 200, [0, 1] * 200, [1.0] * 400)
    head.forget(0, with_documents=True)
    assert_is_batch_ridge(taught([here], [2], [1.0], head), [there, here], [1, 2], [200, 1])


def test_what_was_never_learned_is_not_taken_back():
    xs, ys, weights = examples(2, count=3)
    head = taught([np.ones(SIZE)], [0], [-50.0], taught(xs, ys, weights))
    assert_is_batch_ridge(head, xs, ys, weights)


def test_cosines_are_to_the_weighted_centroids():
    xs, ys, weights = examples(3)
    head, probe = taught(xs, ys % 2, weights), np.eye(SIZE)[0]
    centroids = [np.average(xs[ys % 2 == c], axis=0, weights=weights[ys % 2 == c]) for c in range(2)]
    assert head.cosines(probe) == pytest.approx([*(each[0] / np.linalg.norm(each) for each in centroids), 0])
