"""Which labels are one class, which are none, and what a list of them may look like."""

import json
import sys

import numpy as np
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cls import Classifier
from stream_cls.labels import class_id, parse_printed, spelling_id
from tests.decode.decoding import decode, settings_with
from tests.engine.streams import Harness


def classes_of(*labels):
    harness = Harness()
    harness.send([{"text": "some text", "label": label} for label in labels])
    return harness.learner.classes.names


@pytest.mark.parametrize(
    ("labels", "shown"),
    [
        (["billing", "billing\u200b", "\ufeffBILL\xadING", "billing\u200e \u2060"], "billing"),
        (["\u200bbilling\ufeff", "billing"], "billing"),
        (["late  fee", "late\xa0fee", "late \u200b fee"], "late  fee"),
        (["İade", "iade", "IADE", "I\u0307ade"], "İade"),
        (["kapalı", "KAPALI"], "kapalı"),
        (["❤\ufe0f", "❤"], "❤\ufe0f"),
        ([1.0, "1", "1.0", "1.00", 1], "1"),
        (["-2.0", -2, "-2.000"], "-2.0"),
    ],
)
def test_spellings_of_one_class(labels, shown):
    assert classes_of(*labels) == [shown]


def test_labels_that_stay_apart():
    flags = ["🏴" + "".join(chr(0xE0000 + ord(c)) for c in f"gb{part}\x7f") for part in ("eng", "sct")]
    labels = ["1.1", "1.10", "007", "7", "10", "1", "1.0.0", "v1", "v1.0", "NA", "None", "é", "e", *flags]
    assert classes_of(*labels) == labels


def test_every_ignorable_character_of_unicode_is_overlooked():
    everything = "".join(map(chr, range(sys.maxunicode + 1)))
    ignorable = regex.findall(r"(?V1)[\p{Default_Ignorable_Code_Point}--[\U000e0020-\U000e007f]]", everything)
    assert len(ignorable) > 4000 and class_id(f"a{''.join(ignorable)}b") == class_id("ab")


def test_the_id_of_an_ordinary_label_is_the_one_that_format_1_stored():
    assert all(class_id(each) == spelling_id(each) for each in ("Spam", "card arrival", "Straße", "差", "-1"))


def read(fields, **sections):
    (event,), letters = decode([{"text": "x", **fields}], settings_with(**sections))
    return letters[0].detail if letters else event.get("label")


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("label", ["\\N", "NULL", "null", "nan", " NaN ", "\u200b", ["nan"], float("nan")])
def test_spellings_of_no_label(label, multi_label):
    for allowed in ([], ["a"]):
        assert read({"label": label}, model={"multi_label": multi_label, "allowed_labels": allowed}) is None


def test_a_setting_or_an_allowed_label_changes_what_is_no_label():
    assert read({"label": "nan"}, input={"missing_labels": ["?"]}) == "nan"
    assert read({"label": "?"}, input={"missing_labels": ["?"]}) is None
    for label in ("nan", "[1, 5]"):
        assert read({"label": label}, model={"allowed_labels": [label]}) == label


@pytest.mark.parametrize("field", ["label", "labels"])
@pytest.mark.parametrize(
    ("value", "label"),
    [
        *((each, "a") for each in (["a"], ["a", "A", None], "['a']", '["a"]', {"choices": ["a"]})),
        ("{'choices': ['a']}", "a"),
        ("[3]", "3"),
        ([], None),
        ("[]", None),
        *((each, each) for each in ("[bug]", "(0, 5]", "(1, 2)", "{name}", "[a] or [b]", "(")),
    ],
)
def test_one_label_in_a_list(field, value, label):
    assert read({field: value}) == label


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (["a", "b"], "model.multi_label"),
        ("['a' 'b']", "model.multi_label"),
        ('{"name": "a"}', "cannot be an object"),
        ([["a"]], "string or a number"),
        ("['a', 'b", "begins like a list"),
        (r"['\ud83d']", "begins like a list"),
        ("[" * 5000 + "'a'", "begins like a list"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_what_is_no_single_label_is_refused(value, cause):
    assert cause in read({"label": value})


@settings(deadline=None, derandomize=True)
@given(st.lists(st.text("a '\",\\]é\n", max_size=5), min_size=1, max_size=4))
def test_a_list_comes_back_however_it_was_printed(labels):
    array = np.array(labels)
    for printed in (json.dumps(labels), str(labels), str(tuple(labels)), str(array), str(list(array))):
        assert parse_printed(printed) == labels


def test_in_python_a_string_is_always_a_label():
    model = Classifier({"model.memory_mib": 1})
    model.learn_many(["one", "two"], ["nan", "['a']"])
    assert model.predict_many(["one", "two"]) == ["nan", "['a']"]
