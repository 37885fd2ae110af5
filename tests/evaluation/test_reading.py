import gzip
from collections import Counter

import pytest

from stream_cls.batch import TEXT
from stream_cls.errors import SettingsError, StreamError
from stream_cls.evaluation.reading import read_examples
from stream_cls.evaluation.splits import folds_of, hold_out
from stream_cls.settings import Settings, changed
from tests.evaluation.history import evaluated, made_up, unlabelled, without_copies, write


def read(tmp_path, events, **changes):
    return read_examples(write(tmp_path / "a.jsonl", events), changed(Settings(), changes))


def contents(examples):
    return [
        (int(examples.places[i]), examples.documents.part(i, TEXT), examples.labels.text(i))
        for i in range(examples.size)
    ]


def test_each_document_stands_in_its_own_place_with_its_last_label(tmp_path):
    examples, reading = read(
        tmp_path,
        [
            {"id": "early", "label": "Spam"},
            {"id": "late", "text": "one", "time": "2020-01-01T00:00:00Z"},
            {"id": "corrected", "text": "two", "label": "spam"},
            {"id": "retracted", "text": "three", "label": "gone"},
            {"id": "early", "text": "four"},
            {"id": "never", "text": "five"},
            {"text": "six", "label": "SPAM", "weight": 3},
            {"text": " \u00a0", "label": "blank"},
            "{broken",
            {"id": "corrected", "label": "ham"},
            {"id": "retracted", "retract": True},
            {"id": "late", "label": "ham", "time": "2021-01-01T00:00:00Z"},
            {"id": "late", "label": "ham"},
            {"id": "orphan", "label": "ham"},
        ],
    )
    assert contents(examples) == [
        (2, "one", "ham"),
        (3, "two", "ham"),
        (5, "four", "Spam"),
        (7, "six", "Spam"),
    ]
    assert examples.weights.tolist() == [1, 1, 1, 3]
    assert examples.classes.names == ["ham", "Spam"]
    assert (reading.corrections, reading.retractions, reading.repeats) == (1, 1, 1)
    assert (reading.unlabelled, reading.blank) == (1, 1)
    assert reading.rejected == {"invalid_json": 1, "unmatched_label": 1}
    assert [each.source.rpartition(":")[2] for each in reading.first_rejected] == ["9", "14"]


def test_each_example_has_the_labeller_and_time_of_its_last_label(tmp_path):
    events = [
        {"id": "a", "label": "x", "labeller": "early", "time": "1970-01-02T00:00:00Z"},
        {"id": "b", "text": "one", "label": "x", "labeller": "first"},
        {"id": "a", "text": "two"},
        {"text": "three", "label": "x"},
        {"id": "b", "label": "y", "labeller": "zoë", "time": "1970-01-03T00:00:00Z"},
    ]
    examples, _ = read(tmp_path, events)
    assert [examples.labellers.text(i) for i in range(3)] == ["zoë", "early", ""]
    assert examples.times.tolist() == [2 * 86_400_000, 86_400_000, 0]


def test_labels_that_follow_many_batches_later_keep_the_documents_order(tmp_path):
    events = made_up(30_000)
    late = [{"id": e["id"], "label": e["label"]} for e in sorted(events, key=lambda e: e["label"])]
    assert contents(read(tmp_path, unlabelled(events) + late)[0]) == contents(read(tmp_path, events)[0])


def test_a_gzipped_spreadsheet_gives_the_figures_of_json_lines(tmp_path):
    events = made_up(200)
    table = "\ufefftext,label\r\n" + "".join(f"{e['text']},{e['label']}\r\n" for e in events)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(table.encode()))
    assert (
        evaluated(tmp_path / "a.csv.gz")["figures"]
        == evaluated(write(tmp_path / "a.jsonl", events))["figures"]
    )


def test_classes_past_the_limit_are_rejected(tmp_path):
    events = [{"text": "x", "label": label} for label in "abcadefg"]
    examples, reading = read(tmp_path, events, model={"max_classes": 2})
    assert [label for *_, label in contents(examples)] == ["a", "b", "a"]
    assert (reading.rejected, len(reading.first_rejected)) == ({"too_many_classes": 5}, 3)


@pytest.mark.parametrize("events", [[], ["nonsense"], [{"text": "x", "category": "a"}]])
def test_a_file_without_labels_says_where_they_are_looked_for(tmp_path, events):
    with pytest.raises(StreamError, match=r"no labelled document.*input\.label_field"):
        read(tmp_path, events)


def test_shuffled_splits_are_disjoint_and_keep_each_class_in_proportion(tmp_path):
    examples, _ = read(tmp_path, sorted(without_copies(made_up(503, 9)), key=lambda e: e["label"]))
    folds = list(folds_of(examples, 4, shuffle=True, seed=1))
    assert sorted(row for fold in folds for row in fold.tested) == list(range(503))
    for learned, tested in [*folds, hold_out(examples, 0.25, shuffle=True, seed=1)]:
        assert sorted([*learned, *tested]) == list(range(503))
        counts = Counter(examples.codes[tested])
        assert all(abs(counts[code] - n / 4) < 1.1 for code, n in Counter(examples.codes).items())
        assert len(set(examples.codes[learned[:40]])) > 5


def test_a_split_that_leaves_a_side_empty_is_refused(tmp_path):
    examples, _ = read(tmp_path, made_up(3))
    with pytest.raises(SettingsError, match="leaves none"):
        hold_out(examples, 0.1, shuffle=True, seed=0)
    with pytest.raises(SettingsError, match="cannot make 4 folds"):
        folds_of(examples, 4, shuffle=True, seed=0)
