import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cls.batch import Documents
from stream_cls.errors import SettingsError
from stream_cls.settings import Settings, changed
from tests.features.helpers import featuriser, one


def forcing(*conditions):
    return [{"name": f"r{i}", "when": when, "label": "x"} for i, when in enumerate(conditions)]


@pytest.mark.parametrize(
    ("when", "document", "holds"),
    [
        ('"have been selected"', one("You HAVE\nbeen  sélected!"), True),
        ('"have been selected"', one("have been, selected"), False),
        ('"dollar"', one("dollars"), False),
        ('"a b"', one("b", "a"), False),
        ('"a"', one("", "a"), True),
        ('text has "a"', one("", "a"), False),
        ('title has "a"', one("", "a"), True),
        ('"a b c" and "b" and "A B" and "a b" and "b c d"', one("a b c d"), True),
        ("'免费' AND NOT '\"'", one("全部免费了"), True),
        ('user.name = "Ann@x.org"', one("", "", " ann@X.org"), True),
        ('user.name == "ann@x.org"', one("", "", "ann@x.org.evil"), False),
        ('user.name = ""', one("", "", ""), True),
        ('text = "stop"', one("STOP"), True),
    ],
)
def test_checks(when, document, holds):
    assert featuriser(forcing(when)).transform(document).forced.tolist() == [0 if holds else -1]


CONDITIONS = st.recursive(
    st.sampled_from(['"a"', '"b"', '"c"']),
    lambda inner: (
        st.builds("not {}".format, inner)
        | st.builds("({})".format, inner)
        | st.builds("{} {} {}".format, inner, st.sampled_from(["and", "or"]), inner)
    ),
    max_leaves=8,
)


@settings(deadline=None, derandomize=True)
@given(CONDITIONS)
def test_and_or_and_not_mean_what_they_do_in_python(when):
    texts = [" ".join(each) for each in itertools.product("a-", "b-", "c-")]
    expected = [eval(re.sub('"."', r"(\g<0> in text)", when), {"text": text}) for text in texts]
    forced = featuriser(forcing(when)).transform(Documents.of([""] * 8, texts)).forced
    assert (forced == 0).tolist() == expected


def test_a_field_is_looked_up_in_a_list(tmp_path):
    (path := tmp_path / "blocked.txt").write_text("a@x.org\n\u200b\nB@y.org\n", encoding="utf-8")
    documents = Documents.of([""] * 4, ["t"] * 4, ["b@y.org", "a@y.org", "", "a@x.org"])
    assert featuriser(forcing(f"sender in file '{path}'")).transform(documents).forced.tolist() == [
        0,
        -1,
        -1,
        0,
    ]


def test_the_first_forcing_rule_wins_in_every_chunk():
    rules = [{"name": "feature", "when": '"a"'}, *forcing('"b"', '"a"')]
    documents = Documents.of([""] * 1500, ["a b", "a", "c"] * 500)
    assert featuriser(rules).transform(documents).forced.tolist() == [1, 2, -1] * 500


def test_a_rule_without_a_label_is_a_feature_whatever_its_position():
    rule = {"name": "money", "when": '"the dollars"'}

    def features_of(rules, text):
        subject = featuriser(rules, rule_scale=3, stop_language="english", stemmer="english")
        return [each for each in subject.describe(one(text), 0) if each.kind == "rule"]

    (found,) = features_of([rule], "the dollars, the dollars")
    assert (found.form, found.count, found.scale) == ("money", 1, 3)
    assert features_of([*forcing('"dollars"'), rule], "the dollars") == [found]
    assert features_of([rule], "dollars") == []


def test_rules_name_the_fields_that_they_read():
    rules = forcing('b.c = "1" or not (a in file "f" and title = "x" and "y")')
    assert changed(Settings(), {"rules": rules}).event_fields == ("a", "b.c")


@pytest.mark.parametrize(
    ("when", "place", "problem"),
    [
        ("", 1, "found the end"),
        ('"a" and', 8, "found the end"),
        ('"a" "b"', 5, "expected `and` or `or`"),
        ('("a"', 5, "`)`"),
        ('"a" or "b', 8, "never closed"),
        ("dollars", 8, "a phrase needs quotes"),
        ("“a”", 1, "expected a phrase in quotes"),
        ("sender = bob", 10, "in quotes"),
        ('sender in "f"', 11, "`file`"),
        ('sender has "x"', 1, "title or text"),
        ('"a" or " "', 8, "blank"),
        ("(" * 5000, 52, "nested"),
        ("not " * 5000, 205, "nested"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_condition_names_its_rule_and_place(when, place, problem):
    with pytest.raises(SettingsError, match=rf"rule 'r1': at character {place} .*{re.escape(problem)}"):
        featuriser(forcing('"fine"', when))


def test_rules_need_distinct_names_and_real_labels():
    with pytest.raises(SettingsError, match="two rules are named 'r0'"):
        featuriser(forcing('"a"') * 2)
    with pytest.raises(SettingsError, match="label is blank"):
        featuriser([{"name": "r", "when": '"a"', "label": " "}])
