"""scikit-learn's batch classifiers on TF-IDF, untuned, to compare with. Like ours, they use one thread."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import regex
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from stream_cls.batch import Doubles, Flags, Floats

MOST_FEATURES = 200_000
TREES, _TREES_AT_ONCE = 100, 10  # Each node holds a number for each class, so few trees are kept at a time.
# The default pattern drops one-letter words and punctuation, and takes a Chinese sentence for one word.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{lb=SA}"
_TOKEN = regex.compile(rf"[^\W{_UNSPACED}]+|\S")


class Task(NamedTuple):
    learned: Any  # Sparse TF-IDF vectors.
    labels: Flags  # (learned examples, classes)
    weights: Floats
    tested: Any
    multi_label: bool
    seed: int


def vectorise(learned: list[str], tested: list[str]) -> tuple[Any, Any]:
    """Words and bigrams. The vocabulary and its weights come from the learned side alone."""
    vectoriser = TfidfVectorizer(
        tokenizer=lambda text: _TOKEN.findall(text) or [""],
        token_pattern=None,
        ngram_range=(1, 2),
        sublinear_tf=True,
        max_features=MOST_FEATURES,
    )
    return vectoriser.fit_transform(learned), vectoriser.transform(tested)


def _one_against_the_rest(make: Callable[..., Any], task: Task) -> Doubles:
    scores = np.empty((task.tested.shape[0], task.labels.shape[1]))
    with threadpool_limits(1), warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        for c, column in enumerate(task.labels.T):
            if column.all() or not column.any():
                scores[:, c] = np.inf if column[0] else -np.inf
            else:
                model = make(random_state=task.seed).fit(task.learned, column, sample_weight=task.weights)
                scores[:, c] = model.decision_function(task.tested)
    return scores


def _forest(task: Task) -> Doubles:
    shares, random = np.zeros((task.tested.shape[0], task.labels.shape[1])), np.random.RandomState(task.seed)
    learned = task.learned.astype(np.float32).tocsc()
    # On labels of 0 and 1, a regressor's squared error chooses the same splits as Gini impurity.
    kind = RandomForestRegressor if task.multi_label else RandomForestClassifier
    labels = task.labels.astype(float) if task.multi_label else task.labels.argmax(axis=1)
    for _ in range(TREES // _TREES_AT_ONCE):
        forest = kind(_TREES_AT_ONCE, max_features="sqrt", random_state=random)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of one class, or of very many.
            forest.fit(learned, labels, sample_weight=task.weights)
        if task.multi_label:
            shares += forest.predict(task.tested).reshape(shares.shape)
        else:
            shares[:, forest.classes_] += forest.predict_proba(task.tested)
    return shares / (TREES // _TREES_AT_ONCE) - 0.5


MODELS: dict[str, Callable[[Task], Doubles]] = {
    "linear SVM": partial(_one_against_the_rest, LinearSVC),
    # Vectors of length 1 need a weaker penalty than the default's.
    "logistic regression": partial(
        _one_against_the_rest, partial(LogisticRegression, C=20, solver="liblinear")
    ),
    "random forest": _forest,
}
"""Each returns a score for each tested example and class. Above 0 means yes."""
