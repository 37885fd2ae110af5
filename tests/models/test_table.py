"""Rows under a budget, and the record of what is left of a label."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stream_cls.batch import LEARN, Features
from stream_cls.engine.reporting import report_of
from stream_cls.models import naive_bayes
from stream_cls.models.arrays import CLOCK
from stream_cls.models.label_decay import LabelDecay
from stream_cls.models.table import DOCUMENTS, HEADER, Table
from tests.engine.streams import Harness, labelled, settings_with
from tests.models.plain import WORDS_ONLY


def rows_of(table, keys, action):
    ones, rows = np.ones(len(keys), np.float32), np.empty(len(keys), np.int32)
    offsets = np.array([0, len(keys)])
    features = Features(offsets, keys, ones, ones, np.zeros(1, np.bool_), np.zeros(1, np.int32))
    while not table.vocabulary.assign(features, np.array([action], np.uint8), 0, 1, table.capacity, rows):
        assert table.vocabulary.grow(table.capacity)
    return rows


@pytest.mark.parametrize("seed", range(5))
def test_each_key_keeps_its_numbers_through_growth_pruning_and_widening(seed):
    rng, table = np.random.default_rng(seed), Table(1, ("counts", "weights"), clocks=False)
    for _ in range(2):
        table.add_class(now=0)
    # Half of the keys crowd the end of the index, so that probes wrap around.
    keys = rng.integers(0, 2**64, 4000, np.uint64) | np.repeat(np.array([0, 0xFF << 56], np.uint64), 2000)
    assert rows_of(table, keys, LEARN).tolist() == list(range(1, 4001))
    table.rows[1:] = numbers = rng.random((4000, HEADER + 4), np.float32)
    kept = rng.random(4001) < 0.5
    table.keep(kept)
    for _ in range(3):
        table.add_class(now=0)
    rows = rows_of(table, keys, 0)
    assert (rows > 0).tolist() == kept[1:].tolist()
    expected = np.insert(numbers, [6] * 4 + [8] * 4, 0, axis=1) * kept[1:, None]
    assert np.array_equal(table.rows[rows], expected)


@pytest.mark.parametrize("seed", range(3))
def test_a_full_index_finds_what_was_kept_after_each_of_many_prunings(seed):
    rng, table, held = (
        np.random.default_rng(seed),
        Table(1, ("counts",), clocks=False),
        np.zeros(0, np.uint64),
    )
    for _ in range(6):
        for _ in range((table.capacity - table.vocabulary.rows) // 500):
            held = np.append(held, new := rng.integers(0, 2**64, 500, np.uint64))
            rows_of(table, new, LEARN)
        kept = np.append(True, rng.random(len(held)) < rng.uniform(0.2, 0.95))
        table.keep(kept)
        assert rows_of(table, held, 0).tolist() == ((kept.cumsum() - 1) * kept)[1:].tolist()
        held = held[kept[1:]]
        assert np.count_nonzero(table.vocabulary.slots) == len(held)


def with_new_words(events, seed=0):
    rng = random.Random(seed)
    return [
        e | {"text": " ".join([e["text"], *(f"{rng.getrandbits(32):x}" for _ in range(8))])} for e in events
    ]


def test_a_full_table_keeps_the_features_that_recur():
    events = with_new_words(labelled(6000, clarity=0.6))
    tight, roomy = Harness(model__memory_mib=1), Harness(model__memory_mib=64)
    for harness in (tight, roomy):
        harness.send(events)
    assert report_of(tight.learner).table_rows < report_of(roomy.learner).table_rows / 5
    test = labelled(500, seed=1)
    assert tight.test(test) > roomy.test(test) - 0.01 > 0.9


def test_a_full_table_still_takes_in_new_words():
    harness = Harness(model__memory_mib=1)
    harness.send(with_new_words(labelled(3000)))
    renamed = [e | {"text": e["text"].replace("t", "s")} for e in labelled(3200, seed=1, clarity=0.6)]
    harness.send(with_new_words(renamed[:3000], seed=1))
    assert harness.test(renamed[3000:]) > 0.95


def test_a_state_opens_under_a_smaller_budget(tmp_path):
    harness = Harness()
    harness.send(with_new_words(labelled(3000, clarity=0.6)))
    assert harness.model.table.bytes_used > 2**21
    harness.restart(tmp_path, settings_with(model__memory_mib=1))
    assert harness.model.table.bytes_used <= 2**20
    assert harness.test(labelled(200, seed=1, clarity=0.6)) > 0.95


def test_a_thousand_classes_and_one_too_many():
    harness = Harness(model__max_classes=1000, model__memory_mib=64, **WORDS_ONLY)
    events = [{"text": f"about w{c}", "label": f"k{c}"} for c in range(1001)]
    assert len(harness.send(events)) == 1001
    assert harness.test(events[:1000]) == 1
    [letter] = harness.dead_letters
    assert (letter.reason, letter.source) == ("too_many_classes", "test:1001")
    assert letter.payload == '{"text":"about w1000","label":"k1000"}'
    assert harness.learner.version == 1000


@pytest.mark.parametrize("classes", [100, 300])
def test_a_document_larger_than_the_table_is_learned_in_part(classes):
    harness = Harness(model__memory_mib=1)
    harness.send([{"text": f"w{c}", "label": f"k{c}"} for c in range(classes)])
    text = " ".join(f"long{i}" for i in range(3000))
    harness.send([{"text": text, "label": "long"}] * 3)
    assert harness.ask("long1 long2 long3")["label"] == "long"


def test_counts_are_halved_before_float32_stops_counting():
    harness = Harness(**WORDS_ONLY)
    harness.send([{"text": "hello", "label": "a"}])
    harness.model.table.rows[1, DOCUMENTS] = naive_bayes.COUNT_LIMIT
    harness.send([{"id": "x", "text": "hello there", "label": "b"}])
    assert harness.model.table.plane("counts")[1:].tolist() == [[0.5, 0.5], [0, 0.5]]
    harness.send([{"id": "x", "retract": True}])
    assert harness.model.table.plane("counts")[1:].tolist() == [[0.5, 0], [0, 0]]
    assert harness.model.totals[CLOCK] == 2


@settings(derandomize=True)
@given(
    st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20), st.sampled_from([0, 0.5, 0.25])), max_size=8)
)
def test_the_ledger_matches_a_list_of_shares(changes):
    decay, shares = LabelDecay(), np.ones(25)
    for after, through, factor in changes:
        decay.scale(after, through, factor)
        shares[after + 1 : through + 1] *= factor
    assert decay.remaining(np.arange(1, 25)).tolist() == shares[1:].tolist()
