import pytest

from stream_cls.errors import SettingsError
from stream_cls.state.checkpoint_file import read_checkpoint, write_checkpoint
from tests.features.helpers import counts, featuriser, one, rows, words


@pytest.fixture
def path(tmp_path):
    return tmp_path / "praise.txt"


def test_a_stop_file_drops_words_and_phrases(path):
    path.write_text("# Not an entry\nCafé\nkind regards\n#tag\n", encoding="utf-8")
    text = "cafe kind words, Kind Regards #tag entry"
    assert words(text, stop_file=str(path)) == ["kind", "words", ",", "entry"]


@pytest.mark.parametrize("line", ["car, motor car,Auto", "car;motor car;auto;;", '"car"\t"motor car"\tauto'])
def test_synonyms_become_one_token(path, line):
    path.write_text(f"{line}\nengine, motor, auto\n")
    assert words("Motor car, motor auto", synonyms_file=str(path)) == ["<car>", ",", "<engine>", "<car>"]


def test_each_word_list_counts_its_matches(path):
    path.write_text("good\nwell done\nwell\n")
    (other := path.with_name("blame.txt")).write_text("bad\ngood grief\n")
    found = counts("word_list", "Good grief, well done", "good", word_lists=[str(path), str(other)])
    assert found == {"praise": 3, "blame": 1}


USES = {
    "features.stop_file": lambda path: {"stop_file": path},
    "features.synonyms_file": lambda path: {"synonyms_file": path},
    r"features.word_lists\[0\]": lambda path: {"word_lists": [path]},
    "rule 'r'": lambda path: {"rules": [{"name": "r", "when": f"text in file '{path}'"}]},
}


def outcome(subject):
    return [rows(subject.transform(one(text))) for text in ("café", "good", "other")]


@pytest.mark.parametrize("use", USES.values())
def test_a_stored_model_works_without_its_files(path, use):
    path.write_text("café\ngood\n", encoding="utf-8")
    first = featuriser(**use(str(path)))
    write_checkpoint(path.with_name("checkpoint"), first.snapshot())
    path.unlink()
    second = featuriser(stored=read_checkpoint(path.with_name("checkpoint")), **use(str(path)))
    third = featuriser(stored=second.snapshot(), **use(str(path)))
    assert outcome(first) == outcome(second) == outcome(third) != outcome(featuriser())


@pytest.mark.parametrize(("setting", "use"), USES.items())
def test_a_changed_file_is_refused(path, setting, use):
    path.write_text("good\n")
    stored = featuriser(**use(str(path))).snapshot()
    path.write_text("good\nfine\n")
    with pytest.raises(SettingsError, match=f"{setting}.*differs.*'fine'"):
        featuriser(stored=stored, **use(str(path)))


@pytest.mark.parametrize("saved", ["\ufeffcafé\r\ngood\r\n", "\n cafe\u0301 \t\n\n\ngood", "café\rgood\r"])
@pytest.mark.parametrize("use", USES.values())
def test_a_file_saved_another_way_is_the_same_list(path, saved, use):
    path.write_text("café\ngood\n", encoding="utf-8")
    clean = featuriser(**use(str(path)))
    path.write_bytes(saved.encode())
    assert outcome(featuriser(stored=clean.snapshot(), **use(str(path)))) == outcome(clean)


def test_the_list_of_a_forcing_rule_may_change(path):
    rules = [{"name": "r", "when": f"text in file '{path}'", "label": "spam"}]
    path.write_text("old\n")
    stored = featuriser(rules).snapshot()
    path.write_text("new\n")
    subject = featuriser(rules, stored)
    assert [subject.transform(one(text)).forced.item() for text in ("old", "new")] == [-1, 0]


def test_a_stored_stop_list_outlasts_a_change_in_the_library(monkeypatch):
    stored = featuriser(stop_language="english").snapshot()
    monkeypatch.setattr("stop_words.get_stop_words", lambda _: ["zebra"])
    assert words("the zebra", stop_language="english") == ["the"]
    assert words("the zebra", stop_language="english", stored=stored) == ["zebra"]


def test_a_file_that_cannot_be_read_is_named(path):
    with pytest.raises(SettingsError, match=r"features\.stop_file: cannot read .*praise\.txt"):
        featuriser(stop_file=str(path))
    path.write_bytes("café".encode("utf-16"))
    with pytest.raises(SettingsError, match=r"praise\.txt is not UTF-8"):
        featuriser(stop_file=str(path))
