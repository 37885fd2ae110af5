import pytest

from stream_cls.errors import SettingsError
from stream_cls.settings import load_settings
from tools.generate_settings_page import PAGE, page


def test_flags_override_variables_which_override_the_file(tmp_path):
    config = tmp_path / "settings.toml"
    config.write_bytes(
        b"\xef\xbb\xbf[model]\r\nmemory_mib = 1\r\nmax_classes = 1\r\nhalf_life_labels = 1\r\n"
    )
    variables = {
        "STREAM_CLS_MODEL_MAX_CLASSES": "2",
        "STREAM_CLS_MODEL_HALF_LIFE_LABELS": "2",
        "STREAM_CLS": "other",
    }
    model = load_settings(config, ["model.half_life_labels=3"], variables).model
    assert (model.kind, model.memory_mib, model.max_classes, model.half_life_labels) == ("blend", 1, 2, 3)


@pytest.mark.parametrize(
    ("assignment", "value"),
    [
        ("model.kind = logistic", "logistic"),
        ("model.multi_label=True", True),
        ("model.allowed_labels=a, b", ("a", "b")),
        ('model.allowed_labels=["a,b", "c"]', ("a,b", "c")),
        ("model.allowed_labels=0,1", ("0", "1")),
        ("model.allowed_labels=[0, 1]", ("0", "1")),
        ('model.class_weights={"a.b" = 2}', {"a.b": 2}),
        ("model.class_weights.spam=3", {"spam": 3}),
        ("model.class_weights.comp.graphics=3", {"comp.graphics": 3}),
        ("input.text_field=2024", "2024"),
        ('input.text_field="body "', "body "),
        ('model.kind="logistic"', "logistic"),
        ("features.character_ngrams=3,4", (3, 4)),
    ],
)
def test_a_value_is_read_as_its_setting_asks(assignment, value):
    section, key, *_ = assignment.partition("=")[0].strip().split(".")
    assert getattr(getattr(load_settings(None, [assignment], {}), section), key) == value


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("model.knd=blend", "unknown setting model.knd; did you mean model.kind?"),
        ("modle.kind=blend", "unknown setting modle.kind; did you mean model.kind?"),
        ("model.kind=tree", "bad value for model.kind: .*choose from blend, logistic, naive_bayes"),
        ("naive_bayes.variant=x", "bad value for naive_bayes.variant: .*choose from complement"),
        ("model.memory_mib=0", "bad value for model.memory_mib"),
        ("model.memory_mib=nan", "bad value for model.memory_mib"),
        ("model.kind.x=1", "bad value for model.kind"),
        ("model=3", "bad value for model"),
        ("model.kind", "KEY=VALUE"),
    ],
)
def test_a_bad_setting_is_named(assignment, message):
    with pytest.raises(SettingsError, match=message):
        load_settings(None, [assignment], {})


def test_a_misspelled_variable_is_named():
    with pytest.raises(SettingsError, match="did you mean STREAM_CLS_MODEL_KIND"):
        load_settings(None, [], {"STREAM_CLS_MODEL_KINDS": "blend"})


def test_the_variables_that_kubernetes_makes_for_a_service_of_our_name_are_ignored():
    links = {
        "STREAM_CLS_SERVICE_HOST": "x",
        "STREAM_CLS_PORT": "tcp://x:9640",
        "STREAM_CLS_PORT_9640_TCP": "x",
    }
    assert load_settings(None, [], links) == load_settings(None, [], {})


def test_the_reference_page_is_current():
    assert PAGE.read_text(encoding="utf-8") == page(), "run tools/generate_settings_page.py"
