"""A model whose stored settings are older than a feature keeps the features that it was trained with."""

import tarfile
import threading
from pathlib import Path

import msgspec
import pytest

from stream_cls import Classifier
from stream_cls.errors import SettingsError
from stream_cls.group import entries
from stream_cls.group.replica import Replica
from stream_cls.settings.stored import FEATURES_BEFORE
from stream_cls.state.models import learner_in, read_state
from tests.evaluation.history import flags_for, invoke, served
from tests.features.helpers import one
from tests.group.test_formats import ENTRIES, StoredLog

TEXT = "<b>rеfund</b> λάθος"
BEFORE, NOW = ["<", "b", ">", "rеfund", "/", "λάθοσ"], ["refund", "λαθοσ"]


@pytest.fixture
def released(tmp_path):
    with tarfile.open(Path(__file__).parents[1] / "compatibility" / "format-1.tar.xz") as files:
        files.extractall(tmp_path, filter="data")
    return tmp_path


def words_by_model(learner):
    described = (each.featuriser.describe(one(TEXT), 0) for each in learner.candidates.values())
    return [[each.form for each in features if each.kind == "word"] for features in described]


def test_a_worker_and_its_shadow_keep_them_through_restarts(released):
    for _ in range(2):
        served(released, [{"text": TEXT, "label": "k1"}], state=released / "state")
        assert words_by_model(learner_in(read_state(released / "state"))) == [BEFORE, BEFORE]
    with pytest.raises(SettingsError, match=r"features\.html is true but was false.*rebuild"):
        served(released, [], ["features.html=true"], state=released / "state")


def test_a_new_state_gets_the_new_ones(tmp_path):
    served(tmp_path, [{"text": TEXT, "label": "k1"}], ["model.memory_mib=1"], state=tmp_path / "state")
    assert words_by_model(learner_in(read_state(tmp_path / "state"))) == [NOW]


def test_a_rebuild_turns_them_on(tmp_path):
    state, events = tmp_path / "state", [{"text": TEXT, "label": "k1"}]
    served(tmp_path, events, ["model.memory_mib=1", *(f"features.{k}=false" for k in FEATURES_BEFORE)], state)
    assert words_by_model(learner_in(read_state(state))) == [BEFORE]
    invoke("rebuild", "--state", state, *flags_for(f"features.{k}=true" for k in FEATURES_BEFORE))
    learner = learner_in(read_state(state))
    assert (words_by_model(learner), learner.classes.names) == ([NOW], ["k1"])


@pytest.mark.parametrize("name", ["classifier.bin", "state"])
def test_a_classifier_keeps_them_when_saved_again(released, name):
    Classifier.load(released / name).save(released / "again.bin")
    old, new = Classifier.load(released / "again.bin"), Classifier()
    for model in (old, new):
        model.learn_many(["refund", "other"] * 5, ["k1", "k2"] * 5)
    assert old.predict_proba_one("<b>refund</b>") != old.predict_proba_one("refund")
    assert new.predict_proba_one("<b>refund</b>") == new.predict_proba_one("refund")


def test_a_group_keeps_them_from_its_first_model_and_through_a_change_of_settings(released):
    stored = read_state(released / "state").learner
    assert not FEATURES_BEFORE.keys() & stored["settings"]["features"].keys()
    change = entries.Reconfiguration(stored["settings"] | {"prediction": {"top": 7}}, after=-1, format=1)

    class Log(StoredLog):
        def download(self, upload):
            yield
            return stored

    log = Log()
    log._values = {1: ENTRIES[0], 2: msgspec.json.encode(change)}
    replica = Replica(log, threading.Lock())
    replica.catch_up()
    assert replica.learner.settings.prediction.top == 7
    assert words_by_model(replica.learner) == [BEFORE, BEFORE]
