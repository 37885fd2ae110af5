import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge

from stream_cls.encoder import neighbours
from stream_cls.encoder.neighbours import NEAREST, NOISE, SHARPNESS, Neighbours

SIZE, CLASSES = 7, 4


def examples(count, seed=0, chance=0.4):
    """Unit vectors, each with any number of classes, and weights."""
    rng = np.random.default_rng(seed)
    xs = rng.normal(size=(count, SIZE))
    xs /= np.linalg.norm(xs, axis=1, keepdims=True)
    return xs, rng.random((count, CLASSES)) < chance, rng.uniform(0.5, 5, count)


def taught(xs, ys, weights):
    model = Neighbours(SIZE)
    for serial, (x, y, weight) in enumerate(zip(xs, ys, weights, strict=True), 1):
        model.learn(serial, x, np.flatnonzero(y).astype(np.int32), weight)
    return model


def assert_is_kernel_ridge(model, xs, ys, weights):
    for probe in examples(3, seed=9)[0]:
        near = np.argsort(np.linalg.norm(xs - probe, axis=1))[:NEAREST]
        batch = KernelRidge(alpha=NOISE, kernel="rbf", gamma=SHARPNESS / 2)  # |x - y|² = 2 - 2·cos
        expected = batch.fit(xs[near], ys[near].astype(float), weights[near]).predict([probe])[0]
        for each in (model, Neighbours(SIZE, model.snapshot())):
            assert each.scores(probe, ys.shape[1]) == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize(("count", "back"), [(1, 0), (20, 5), (80, 0), (80, 30)])
def test_learning_fading_and_taking_back_equal_a_batch_fit_of_the_nearest(count, back):
    xs, ys, weights = examples(count)
    model = taught(xs, ys, weights)
    model.scale(0.5)
    for serial in range(1, back + 1):
        model.unlearn(serial)
    assert_is_kernel_ridge(model, xs[back:], ys[back:], weights[back:] / 2)


def test_it_follows_a_merge_and_the_closing_up_of_columns():
    xs, ys, weights = examples(60)
    model = taught(xs, ys, weights)
    model.merge(1, 3)
    model.rearrange(np.array([3, 0, 2]))
    assert_is_kernel_ridge(model, xs, np.c_[ys[:, 1] | ys[:, 3], ys[:, 0], ys[:, 2]], weights)


@pytest.mark.parametrize("with_documents", [True, False])
def test_a_class_is_forgotten(with_documents):
    xs, ys, weights = examples(60)
    model, left = taught(xs, ys, weights), ~(ys[:, 0] & with_documents)
    model.forget(0, with_documents=with_documents)
    assert_is_kernel_ridge(model, xs[left], ys[left] * [0, 1, 1, 1], weights[left])


def test_nothing_is_left_of_labels_that_have_faded_away():
    model = taught(*examples(10))
    model.scale(0.001)
    assert not model.snapshot()["vectors"].any()
    assert model.scores(np.eye(SIZE)[0], CLASSES).tolist() == [0] * CLASSES


def test_when_it_is_full_the_largest_class_gives_up_its_oldest(monkeypatch):
    monkeypatch.setattr(neighbours, "CAPACITY", 10)
    xs, _, weights = examples(50)
    model = taught(xs, np.eye(CLASSES)[[2] * 3 + [0] * 47], weights)
    assert sorted(model.snapshot()["serials"]) == [1, 2, 3, *range(44, 51)]
