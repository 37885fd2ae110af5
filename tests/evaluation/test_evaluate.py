"""What `evaluate` shows to people."""

import tracemalloc
from html.parser import HTMLParser

import pytest

from stream_cls.errors import StreamError
from stream_cls.evaluation import predictions
from stream_cls.evaluation.metrics import ranking_of
from stream_cls.evaluation.reading import read_examples
from stream_cls.evaluation.summary import Method
from stream_cls.evaluation.validation import predict
from stream_cls.settings import Settings, changed
from tests.evaluation.history import evaluated, flags_for, invoke, made_up, write

ODD = {"c0": "[bold]x[/] :smile:", "c1": '</title><img src="x">', "c2": "a\x1b[2Jb", "c3": "{{ 1 }}"}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.texts.append(data)


def test_labels_and_texts_stay_text_in_the_terminal_and_the_report(tmp_path):
    events = [{"text": e["text"] + " <script>x</script>", "label": ODD[e["label"]]} for e in made_up(300)]
    result = invoke("evaluate", write(tmp_path / "a.jsonl", [*events, "{"]), "--report", tmp_path / "r.html")
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    for label in (ODD["c0"], ODD["c1"], r"a\x1b[2Jb", ODD["c3"]):
        assert label in result.stdout and label in page.texts
    assert "\x1b" not in result.stdout
    assert "events rejected as invalid_json: 1" in result.stdout and "a.jsonl:301" in result.stdout
    assert any(text.endswith("<script>x</script>") for text in page.texts)
    assert not page.tags & {"script", "img", "link"} and not page.attributes & {"src", "href"}


@pytest.mark.parametrize(
    ("events", "flags"),
    [
        (made_up(1), []),
        (made_up(2), ["--folds", 2, "--passes", 2]),
        (made_up(900, 120), ["--holdout", 0.5]),
        (made_up(200, multi_label=True), ["--folds", 3, "--set", "model.multi_label=true"]),
        (
            [{"text": text, "labels": []} for text in "wxyz"],
            ["--folds", 2, "--set", "model.multi_label=true"],
        ),
    ],
)
def test_small_and_odd_files_give_a_whole_report(tmp_path, events, flags):
    result = invoke("evaluate", write(tmp_path / "a.jsonl", events), "--report", tmp_path / "r.html", *flags)
    texts = Page((tmp_path / "r.html").read_text(encoding="utf-8")).texts
    assert "Macro F1" in result.stdout and "nan" not in result.stdout
    for heading in ("Learning curve", "Precision and recall", "Calibration", "Most confident mistakes"):
        assert heading in texts


def test_the_report_names_its_settings_but_no_secret_and_puts_the_worst_class_first(tmp_path):
    path, report = write(tmp_path / "a.jsonl", made_up(300, 6)), tmp_path / "r.html"
    flags = flags_for(["features.word_ngrams=1", "kafka.consumer_options.client_id=hunter2"])
    terminal, summary = invoke("evaluate", path, "--report", report, *flags).stdout, evaluated(path, *flags)
    page = report.read_text(encoding="utf-8")
    assert summary["settings"] == {"features.word_ngrams": 1}
    for shown in (terminal, page):
        assert "features.word_ngrams=1" in shown and "hunter2" not in shown
        assert summary["targets"][0]["setting"] in shown
    texts = Page(page).texts
    f1 = {each["label"]: each["f1"] for each in summary["classes"]}
    listed = [f1[text] for text in texts[texts.index("Classes") : texts.index("Confusion")] if text in f1]
    assert listed == sorted(f1.values()) != list(f1.values())


def test_a_sorted_file_in_its_own_order_brings_a_warning(tmp_path):
    events = made_up(300)
    path = write(tmp_path / "sorted.jsonl", sorted(events, key=lambda e: e["label"]))
    assert "--shuffle" in evaluated(path)["warnings"][0]
    assert evaluated(path, "--shuffle")["warnings"] == []
    assert evaluated(write(tmp_path / "mixed.jsonl", events))["warnings"] == []


@pytest.mark.parametrize(
    "flags",
    [
        "--holdout 20",
        "--holdout nan",
        "--holdout .2 --folds 3",
        "--passes 2",
        "--folds 3 --delay 5",
        "--withhold 1",
        "--compare --delay 5",
    ],
)
def test_flags_that_make_no_sense_are_refused(tmp_path, flags):
    assert invoke("evaluate", write(tmp_path / "a.jsonl", made_up(50)), *flags.split()).exit_code == 2


def test_a_report_that_cannot_be_written_is_refused_and_the_input_kept(tmp_path):
    path = write(tmp_path / "a.jsonl", made_up(5))
    with pytest.raises(StreamError, match="write over the input"):
        invoke("evaluate", path, "--report", path)
    with pytest.raises(StreamError, match="cannot write"):
        invoke("evaluate", path, "--report", tmp_path / "missing" / "r.html")
    assert evaluated(path)["scored"] == 5


def test_probabilities_are_not_all_held_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(predictions, "_MEMORY_BYTES", 1 << 20)
    monkeypatch.setattr("stream_cls.evaluation.trials._BATCH_SCORES", 1 << 16)
    settings, size, classes = changed(Settings(), {"model.memory_mib": 1}), 10_000, 300
    examples, _ = read_examples(write(tmp_path / "a.jsonl", made_up(size, classes)), settings)
    with predictions.Shelf() as shelf:
        _, (scored,) = predict(examples, settings, Method(), [], shelf)
        tracemalloc.start()
        ranking_of(scored, multi_label=False)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 4 * size * classes / 3
