"""A warning stands for as long as its cause does."""

from stream_cls.batch import Documents
from stream_cls.engine import explain
from stream_cls.engine.reporting import report_of
from tests.engine.feedback import relabelled, with_ids
from tests.engine.streams import Harness, labelled


def warnings(harness):
    return {each.kind: each.message for each in report_of(harness.learner).warnings}


def test_a_sound_stream_has_none_and_each_mishap_has_its_own_until_it_is_over(tmp_path):
    harness = Harness()
    harness.send(sound := labelled(1000, clarity=0.6))
    assert warnings(harness) == {}

    harness.send([{"id": "slip", "text": "odd", "label": "k9"}, sound[0] | {"id": "heavy", "weight": 1e5}])
    harness.restart(tmp_path)
    assert warnings(harness)["new_class"].endswith(": 'k9'.")
    heavy = f"1 of the last 1,000 labels had an unusual weight ('{sound[0]['label']}')"
    assert warnings(harness)["excess_weight"].startswith(heavy)
    harness.send([{"id": id_, "retract": True} for id_ in ("slip", "heavy")])
    assert warnings(harness) == {}

    harness.send(with_ids(relabelled([e for e in sound if e["label"] == "k0"][:8], {"k0": "k1"})))
    assert f"held back, {report_of(harness.learner).held_back} now" in warnings(harness)["disputed"]

    campaign = " ".join(f"word{n}" for n in range(20))
    harness.send([{"text": f"{campaign} {n}", "label": "k2"} for n in range(150)])
    copies = harness.learner.notices.counts["near_copy"]
    assert warnings(harness)["near_copy"].startswith(f"{copies} of the last 998 labels")
    harness.send([e for e in labelled(600, seed=1, clarity=0.6) if e["label"] == "k3"])
    assert "('k3'" in warnings(harness)["lopsided"]
    harness.send(labelled(1500, seed=2, clarity=0.6))
    assert warnings(harness) == {}


def test_an_explanation_counts_known_words_but_not_punctuation_or_prefixes():
    harness = Harness()
    harness.send([{"text": "Lunchtime at noon! 🎉 午饭", "label": "a"}, {"text": "prize.", "label": "b"}])
    texts = {"zzz!.": 0, "lunchbox": 0, "NOON noon prize zzz": 2, "🎉": 1, "饭": 1, "": 0}
    assert {x: explain(harness.learner, Documents.of([None], [x]), 0).known_words for x in texts} == texts
