"""The rolling figures against scikit-learn's, on what the engine published."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from stream_cls.engine.reporting import report_of
from tests.engine.streams import Harness, labelled


def test_single_label_figures_cover_the_last_thousand_labels():
    events = labelled(1500, classes=6, clarity=0.15, shares=[40, 20, 10, 5, 1, 1])
    harness = Harness(prediction__top=6, drift__forget=False)
    said, report = harness.send(events)[-1000:], report_of(harness.learner)
    true, chosen = [e["label"] for e in events[-1000:]], [p["label"] for p in said]
    names = [each.label for each in report.classes]
    precision, recall, _, support = metrics.precision_recall_fscore_support(
        true, chosen, labels=names, zero_division=np.nan
    )
    figures = np.array([(c.precision, c.recall, c.support) for c in report.classes], float)
    np.testing.assert_array_equal(figures.T, [precision, recall, support])
    assert report.accuracy["served"] == report.accuracy["blend"] == metrics.accuracy_score(true, chosen)
    assert report.macro_f1 == pytest.approx(metrics.f1_score(true, chosen, average="macro"))
    chances = [p["probabilities"][y] for p, y in zip(said, true, strict=True)]
    assert report.log_loss == pytest.approx(-np.log(chances).mean(), rel=1e-3)
    excess = np.zeros(10)
    for p, y in zip(said, true, strict=True):
        excess[min(int(p["confidence"] * 10), 9)] += p["confidence"] - (p["label"] == y)
    assert report.calibration_error == pytest.approx(np.abs(excess).sum() / 1000, abs=1e-4)


def test_the_logistic_part_is_scored_as_it_would_be_alone():
    blend, alone = Harness(drift__forget=False), Harness(drift__forget=False, model__kind="logistic")
    for harness in (blend, alone):
        harness.send(labelled(800, clarity=0.2))
    accuracy = report_of(blend.learner).accuracy
    assert list(accuracy) == ["served", "blend", "logistic", "naive_bayes"]
    assert accuracy["logistic"] == report_of(alone.learner).accuracy["served"]


def test_multi_label_figures():
    events = labelled(1200, clarity=0.3)
    true = [[e["label"]] * (i % 9 > 0) + ["extra"] * ("c1" in e["text"]) for i, e in enumerate(events)]
    harness = Harness(model__multi_label=True)
    said = harness.send([{"text": e["text"], "labels": own} for e, own in zip(events, true, strict=True)])
    binary = MultiLabelBinarizer().fit(true)
    y, chosen = binary.transform(true[-1000:]), binary.transform(p["labels"] for p in said[-1000:])
    report = report_of(harness.learner)
    assert report.accuracy == dict.fromkeys(["served", "blend"], metrics.accuracy_score(y, chosen))
    assert report.micro_f1 == pytest.approx(metrics.f1_score(y, chosen, average="micro"))
    assert report.macro_f1 == pytest.approx(metrics.f1_score(y, chosen, average="macro"))
