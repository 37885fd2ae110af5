"""Each figure equals scikit-learn's on the predictions that a worker writes for the same events."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.calibration import calibration_curve

from stream_cls.evaluation import predictions, trials
from stream_cls.evaluation.reading import read_examples
from stream_cls.evaluation.summary import Method
from stream_cls.evaluation.validation import evaluate
from stream_cls.settings import Settings
from tests.evaluation.history import evaluated, flags_for, made_up, served, unlabelled, without_copies, write

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
EVERY_CLASS = "prediction.top=100"


def close(expected):
    return pytest.approx(expected, abs=2e-3)  # A worker writes six decimals, which makes a few more ties.


def matrices(summary, events, answers):
    names = [each["label"] for each in summary["classes"]]
    true, said = (
        np.array([[name in each.get("labels", [each.get("label")]) for name in names] for each in side])
        for side in (events, answers)
    )
    scores = np.array(
        [[each["probabilities"].get(name, 0) for name in names] for each in answers], np.float32
    )
    return names, true, said, scores


def check(summary, events, answers):
    names, true, said, scores = matrices(summary, events, answers)
    figures, classes = summary["figures"], summary["classes"]
    assert summary["scored"] == len(events)
    assert set(names) == {x for e in events + answers for x in e.get("labels", [e.get("label")]) if x}
    assert figures["accuracy"] == pytest.approx(metrics.accuracy_score(true, said))
    for mean in ("macro", "micro"):
        expected = metrics.precision_recall_fscore_support(true, said, average=mean, zero_division=0)[:3]
        assert [figures[f"{mean}_{x}"] for x in ("precision", "recall", "f1")] == pytest.approx(expected)
    by_class = metrics.precision_recall_fscore_support(true, said, zero_division=np.nan)
    for name, expected in zip(("precision", "recall", "f1", "support"), by_class, strict=True):
        assert [each[name] for each in classes] == pytest.approx(
            [None if np.isnan(x) else x for x in expected]
        )
    seen = true.any(axis=0)
    areas = metrics.average_precision_score(true[:, seen], scores[:, seen], average=None)
    assert [each["average_precision"] for each in classes] == close([*areas] + [None] * sum(~seen))
    assert figures["macro_average_precision"] == close(areas.mean())
    assert figures["micro_average_precision"] == close(
        metrics.average_precision_score(true, scores, average="micro")
    )
    if summary["multi_label"]:
        loss = sum(
            metrics.log_loss(y, p, labels=[False, True]) for y, p in zip(true.T, scores.T, strict=True)
        )
        assert figures["log_loss"] == pytest.approx(loss, rel=5e-3)
        return
    assert figures["log_loss"] == pytest.approx(metrics.log_loss(true, scores), rel=5e-3)
    order = [*names, "-"]
    matrix = metrics.confusion_matrix(
        [e["label"] for e in events], [a["label"] or "-" for a in answers], labels=order
    )
    assert {(c["true"], c["predicted"] or "-"): c["count"] for c in summary["confusion"]} == {
        (order[t], order[s]): n for (t, s), n in np.ndenumerate(matrix) if n
    }
    assert figures["coverage"] == pytest.approx(said.any(axis=1).mean())


def test_without_any_answer_the_figures_of_answers_are_missing(tmp_path):
    path, report = write(tmp_path / "a.jsonl", made_up(40)), tmp_path / "report.html"
    summary = evaluated(path, "--delay", 100, "--report", report)
    missing = {name for name, value in summary["figures"].items() if value is None}
    assert missing == {"macro_precision", "micro_precision", "calibration_error"}
    assert {(each["precision"], each["recall"], each["f1"]) for each in summary["classes"]} == {(None, 0, 0)}
    assert "<td>–</td><td>0.0%</td><td>0.0%</td>" in report.read_text()


@pytest.mark.parametrize("multi_label", [False, True])
def test_progressive_validation_scores_what_a_worker_serves(tmp_path, multi_label):
    events, settings = made_up(600, multi_label=multi_label), [f"model.multi_label={multi_label}"]
    summary = evaluated(write(tmp_path / "a.jsonl", events), *flags_for(settings))
    check(summary, events, served(tmp_path, events, [*settings, EVERY_CLASS]))


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_held_out_end_with_ties_and_classes_never_true_or_never_predicted(tmp_path, multi_label):
    def event(i, text, label):
        return {"id": f"x{i}", "text": text} | ({"labels": [label]} if multi_label else {"label": label})

    learned = made_up(390, multi_label=multi_label) + [event(i, "zebra", "never true") for i in range(10)]
    tested = made_up(98, multi_label=multi_label, seed=1)
    tested += [event(10, "zebra", "c0"), event(11, "w0x1", "never predicted")]
    learned, tested = without_copies(learned), without_copies(tested)
    settings = [f"model.multi_label={multi_label}"]
    path = write(tmp_path / "a.jsonl", learned + tested)
    summary = evaluated(path, "--holdout", 0.2, "--no-shuffle", *flags_for(settings))
    counts = {each["label"]: (each["support"], each["predicted"]) for each in summary["classes"]}
    assert (counts["never true"], counts["never predicted"]) == ((0, 1), (1, 0))
    check(summary, tested, served(tmp_path, learned + unlabelled(tested), [*settings, EVERY_CLASS])[400:])


@pytest.mark.parametrize("delay", [1, 70, 1000])
def test_delayed_labels_abstention_and_rules_act_as_in_a_worker(tmp_path, monkeypatch, delay):
    monkeypatch.setattr(trials, "_BATCH_SCORES", 128 * 50)
    monkeypatch.setattr(predictions, "_MEMORY_BYTES", 100)
    events, stream = made_up(900), []
    for i, document in enumerate(unlabelled(events)):
        stream.append(document)
        if i >= delay:
            stream.append({"id": events[i - delay]["id"], "label": events[i - delay]["label"]})
    settings = ["abstain.target_precision=0.9", """rules=[{name="r", when='"w1x1"', label="Forced"}]"""]
    summary = evaluated(write(tmp_path / "a.jsonl", events), "--delay", delay, *flags_for(settings))
    check(summary, events, served(tmp_path, stream, [*settings, EVERY_CLASS]))
    assert summary["figures"]["coverage"] < 0.95


def test_withheld_labels_are_scored_but_not_learned(tmp_path):
    path = write(tmp_path / "a.jsonl", made_up(600))
    summaries = [evaluated(path, "--withhold", share) for share in (0, 0.9, 0.999999)]
    full, few, none = (each["figures"]["accuracy"] for each in summaries)
    assert full - 0.05 > few > none == 0
    assert {each["scored"] for each in summaries} == {600}


def test_calibration_baseline_mistakes_and_learning_curve(tmp_path):
    events = made_up(620)
    summary = evaluated(write(tmp_path / "a.jsonl", events))
    answers = served(tmp_path, events)
    right = np.array([e["label"] == a["label"] for e, a in zip(events, answers, strict=True)])
    confidences = np.array([a["confidence"] for a in answers[1:]])
    accuracy, confidence = calibration_curve(right[1:], confidences + 1e-9 * (confidences < 1), n_bins=10)
    assert [each["accuracy"] for each in summary["calibration"]] == close(accuracy)
    assert [each["confidence"] for each in summary["calibration"]] == close(confidence)
    sizes = [each["answers"] for each in summary["calibration"]]
    assert summary["figures"]["calibration_error"] == close(
        np.average(abs(accuracy - confidence), weights=sizes)
    )

    true, always = [e["label"] for e in events], ["c0"] * len(events)
    assert summary["baseline"]["labels"] == ["c0"]
    assert summary["baseline"]["figures"]["accuracy"] == pytest.approx(metrics.accuracy_score(true, always))
    assert summary["baseline"]["figures"]["macro_f1"] == pytest.approx(
        metrics.f1_score(true, always, average="macro")
    )

    surest = sorted(confidences[~right[1:]], reverse=True)[:25]
    assert [each["confidence"] for each in summary["mistakes"]] == close(surest)
    for each in summary["mistakes"]:
        event, answer = events[each["line"] - 1], answers[each["line"] - 1]
        assert (each["id"], each["text"], each["true"]) == (event["id"], event["text"], [event["label"]])
        assert each["predicted"] == answer["label"]

    ends = [0] + [each["examples"] for each in summary["learning_curve"]]
    assert ends[-1] == 620
    for start, each in zip(ends, summary["learning_curve"], strict=False):
        assert each["accuracy"] == pytest.approx(right[start : each["examples"]].mean())


def test_folds_pool_their_predictions_and_give_t_intervals(tmp_path):
    events = without_copies(made_up(300))
    summary = evaluated(write(tmp_path / "a.jsonl", events), "--folds", 3, "--no-shuffle")
    answers, accuracies = [], []
    for start in (0, 100, 200):
        tested = events[start : start + 100]
        answers += served(
            tmp_path, events[:start] + events[start + 100 :] + unlabelled(tested), [EVERY_CLASS]
        )[200:]
        accuracies.append(
            np.mean([e["label"] == a["label"] for e, a in zip(tested, answers[start:], strict=True)])
        )
    check(summary, events, answers)
    interval = summary["intervals"]["accuracy"]
    assert interval["folds"] == pytest.approx(accuracies)
    expected = stats.ttest_1samp(accuracies, 0).confidence_interval(0.95)
    assert (interval["low"], interval["high"]) == pytest.approx(tuple(expected))


def test_the_curve_passes_through_scikit_learns_points(tmp_path):
    events = without_copies(made_up(200))
    examples, reading = read_examples(write(tmp_path / "a.jsonl", events), Settings())
    curve = evaluate(examples, reading, Settings(), Method(holdout=0.5)).curves["c1"]
    answers = served(tmp_path, events[:100] + unlabelled(events[100:]), [EVERY_CLASS])[100:]
    true, scores = [e["label"] == "c1" for e in events[100:]], [a["probabilities"]["c1"] for a in answers]
    precision, recall, _ = metrics.precision_recall_curve(true, scores)
    bends = np.flatnonzero(np.diff(recall))[::-1]
    assert np.array([curve.precision, curve.recall]) == pytest.approx(
        np.array([precision[bends], recall[bends]])
    )
